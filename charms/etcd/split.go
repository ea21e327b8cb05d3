package etcd

import (
	"context"
	"errors"
	"slices"

	"leadline/lib/base/disk"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcddata"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/juju"
)

const (
	// CodeCutOff is a member that cannot reach the others, who have quorum without it.
	CodeCutOff reason.Code = "etcd-cut-off"
	// CodeRebuilding is a rebuild that waits to hear from the other members.
	CodeRebuilding reason.Code = "etcd-rebuilding"
	// CodeSplit is a rebuilt cluster beside an old one that still had quorum.
	CodeSplit reason.Code = "etcd-split"
)

// adoptStaged swaps in what an action has staged. A rebuild first waits for the
// quorum query, and is dropped if that shows any write that it would lose.
func (d *data) adoptStaged(ctx context.Context) error {
	staged, found, err := d.store.StagedOrigin()
	if err != nil {
		return err
	}
	if !found {
		return d.store.Unstage()
	}
	if staged.Rebuilt {
		if objection := d.objectTo(ctx, staged.Generation); objection != nil {
			d.Log(ctx, "the rebuild is called off: %v", objection)
			return d.store.Unstage()
		}
		if d.awaited = d.view().Awaited(d.name); len(d.awaited) > 0 {
			return nil
		}
	}
	if err := d.putAside(ctx, "a restore or a rebuild replaces it"); err != nil {
		return err
	}
	return d.store.Adopt()
}

func (p peers) objectTo(ctx context.Context, rebuild etcdpeers.Generation) error {
	if p.cluster.Generation(p.cluster.Cluster).Number >= rebuild.Number {
		return errors.New("another unit was restored or rebuilt first")
	}
	if status, err := p.StatusOf(ctx, p.Self()); err == nil && (status.HasQuorum() || status.Revision > rebuild.Base()) {
		return errors.New("quorum has come back")
	}
	return p.view().Objection(p.name, rebuild.Base())
}

// defies reports whether the member keeps its data in spite of a later generation. It does when that
// is a rebuild which took it for lost, while it has quorum and writes that the rebuild lacks.
func (p peers) defies(ctx context.Context, origin etcddata.Origin, later etcdpeers.Generation) bool {
	view := p.view()
	if dissenter := view.Dissenter(later); origin.Defies == later || dissenter != "" && view.Peers[dissenter].Generation == origin.Generation {
		return true
	}
	if !view.Rebuilt(later) || !p.Services.Started(etcdunit.Service) {
		return false
	}
	var status etcdadmin.Status
	// A member that is slow, or in an election, is not one without quorum.
	p.Wait.Until(ctx, func() bool {
		status, _ = p.StatusOf(ctx, p.Self())
		return status.HasQuorum()
	})
	return status.HasQuorum() && status.Revision > later.Base()
}

// checkAgreement tells of a rebuild that waits, and of one that has split the cluster.
func checkAgreement(_ context.Context, d data) error {
	if len(d.awaited) > 0 {
		return reason.Working(CodeRebuilding, "rebuild: asking %s over Juju whether there is quorum; %s of silence means no", listOf(d.awaited), etcdpeers.Silence)
	}
	view := d.view()
	latest := view.Generation(d.cluster.Cluster)
	if dissenter := view.Dissenter(latest); dissenter != "" {
		return reason.Blocked(CodeSplit, "%s was rebuilt while %s had quorum", latest.Founder, dissenter).WithFix("run rebuild force=true on the one whose data is to stay").
			WithDetail("There are two clusters, and each keeps its data until you choose. The masters use that of %s.", latest.Founder)
	}
	return nil
}

// queryQuorum asks the other members while this one is without quorum, and again for as long as any answers.
func (d *data) queryQuorum(cause *reason.Reason) error {
	now := d.Now().UTC()
	lost := len(d.awaited) > 0 || cause != nil && (cause.Code == CodeQuorumLost || cause.Code == CodeCutOff)
	switch query := d.me.Query; {
	case cause == nil:
		d.me.Query = etcdpeers.QuorumQuery{}
	case lost && (query.Since.IsZero() || now.Before(query.At)):
		d.me.Query = etcdpeers.QuorumQuery{Since: now, At: now}
	case len(d.view().Answers(d.name)) > 0 && now.Sub(query.At) >= etcdpeers.Renewal:
		d.me.Query.At = now
	}
	if d.me.Query.Since.IsZero() || d.me.Query.Closed {
		return disk.Remove(d.busyFile())
	}
	return stored.Save(d.busyFile(), now)
}

// busyFile holds when the last hook ended, while a quorum query is open.
func (m member) busyFile() string { return m.Paths.State("roll-call.json") }

// answerQueries says nothing for a member that does not run, which then counts as off.
func (p peers) answerQueries(ctx context.Context) map[juju.UnitName]etcdpeers.Answer {
	askers := slices.DeleteFunc(p.cluster.Units(), func(unit juju.UnitName) bool { return unit == p.name || p.cluster.Peers[unit].Query.At.IsZero() })
	if len(askers) == 0 {
		return nil
	}
	status, err := p.StatusOf(ctx, p.Self())
	if err != nil {
		p.Retry()
		return nil
	}
	answers := map[juju.UnitName]etcdpeers.Answer{}
	for _, unit := range askers {
		answer := etcdpeers.Answer{To: p.cluster.Peers[unit].Query.At, Quorum: status.HasQuorum()}
		if !answer.Quorum {
			answer.Revision = status.Revision
		}
		answers[unit] = answer
	}
	return answers
}

// servingWithout returns the units that say that they have quorum while this one has none.
func (p peers) servingWithout() (units []juju.UnitName) {
	for _, answer := range p.view().Answers(p.name) {
		if answer.Value.Quorum {
			units = append(units, answer.Unit)
		}
	}
	return units
}
