package etcd

import (
	"context"
	"errors"
	"strings"
	"time"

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

// ownStatus asks the unit's member, whatever the flags have come to.
func (m *member) ownStatus(ctx context.Context) (etcdadmin.Status, error) {
	local, err := m.DialLocal()
	if err != nil {
		return etcdadmin.Status{}, err
	}
	defer local.Close()
	return local.Status(ctx)
}

// adoptStaged swaps in what an action has staged. A rebuild first waits for the
// quorum query, and is dropped if that shows any write that it would lose.
func (m *member) adoptStaged(ctx context.Context) error {
	staged, found, err := m.store.StagedOrigin()
	if err != nil {
		return err
	}
	if !found {
		return m.store.Unstage()
	}
	if staged.Rebuilt {
		if objection := m.objectTo(ctx, staged.Generation); objection != nil {
			m.Log(ctx, "the rebuild is called off: %v", objection)
			return m.store.Unstage()
		}
		if m.awaited = m.view().Awaited(m.name); len(m.awaited) > 0 {
			return nil
		}
	}
	if err := m.putAside(ctx, "a restore or a rebuild replaces it"); err != nil {
		return err
	}
	return m.store.Adopt()
}

func (m *member) objectTo(ctx context.Context, rebuild etcdpeers.Generation) error {
	if m.cluster.Generation(m.cluster.Cluster).Number >= rebuild.Number {
		return errors.New("another unit was restored or rebuilt first")
	}
	if status, err := m.ownStatus(ctx); err == nil && (status.HasQuorum() || status.Revision > rebuild.Base()) {
		return errors.New("quorum has come back")
	}
	return m.view().Objection(m.name, rebuild.Base())
}

// defies reports whether the member keeps its data in spite of a later generation. It does when that
// is a rebuild which took it for lost, while it has quorum and writes that the rebuild lacks.
func (m *member) defies(ctx context.Context, origin etcddata.Origin, later etcdpeers.Generation) bool {
	view := m.view()
	if dissenter := view.Dissenter(later); origin.Defies == later || dissenter != "" && view.Peers[dissenter].Generation == origin.Generation {
		return true
	}
	if !view.Rebuilt(later) || !m.Services.Started(etcdunit.Service) {
		return false
	}
	var status etcdadmin.Status
	// A member that is slow, or in an election, is not one without quorum.
	m.Wait.Until(ctx, func() bool {
		status, _ = m.ownStatus(ctx)
		return status.HasQuorum()
	})
	return status.HasQuorum() && status.Revision > later.Base()
}

// checkAgreement tells of a rebuild that waits, and of one that has split the cluster.
func (m *member) checkAgreement(context.Context) error {
	if len(m.awaited) > 0 {
		return reason.Working(CodeRebuilding, "rebuild: asking %s over Juju whether there is quorum; %s of silence means no", join(m.awaited), etcdpeers.Silence)
	}
	view := m.view()
	latest := view.Generation(m.cluster.Cluster)
	if dissenter := view.Dissenter(latest); dissenter != "" {
		return reason.Blocked(CodeSplit, "%s was rebuilt while %s had quorum", latest.Founder, dissenter).WithFix("run rebuild force=true on the one whose data is to stay").
			WithDetail("There are two clusters, and each keeps its data until you choose. The masters use that of %s.", latest.Founder)
	}
	return nil
}

func join(units []juju.UnitName) string {
	names := make([]string, len(units))
	for i, unit := range units {
		names[i] = string(unit)
	}
	return strings.Join(names, ", ")
}

// queryQuorum asks the other members while this one is without quorum, and again for as long as any answers.
func (m *member) queryQuorum(cause *reason.Reason) error {
	now := m.Now().UTC()
	lost := len(m.awaited) > 0 || cause != nil && (cause.Code == CodeQuorumLost || cause.Code == CodeCutOff)
	switch call := m.me.Query; {
	case cause == nil:
		m.me.Query = etcdpeers.QuorumQuery{}
	case lost && (call.Since.IsZero() || now.Before(call.At)):
		m.me.Query = etcdpeers.QuorumQuery{Since: now, At: now}
	case len(m.view().Answers(m.name)) > 0 && now.Sub(call.At) >= etcdpeers.Renewal:
		m.me.Query.At = now
	}
	if m.me.Query.Since.IsZero() || m.me.Query.Closed {
		return disk.Remove(m.busyFile())
	}
	return stored.Save(m.busyFile(), now)
}

// busyFile holds when the last hook ended, while a quorum query is open.
func (m *member) busyFile() string { return m.Paths.State("roll-call.json") }

func (m *member) closeQuery() error {
	busyUntil, _, err := stored.Recall[time.Time](m.busyFile())
	if err == nil {
		m.me.Query.Close(busyUntil, m.Now())
	}
	return err
}

// answerQueries says nothing for a member that does not run, which then counts as off.
func (m *member) answerQueries(ctx context.Context) {
	m.me.Answers = map[juju.UnitName]etcdpeers.Answer{}
	for unit, peer := range m.cluster.Peers {
		if unit != m.name && !peer.Query.At.IsZero() {
			m.me.Answers[unit] = etcdpeers.Answer{To: peer.Query.At}
		}
	}
	if len(m.me.Answers) == 0 {
		return
	}
	status, err := m.ownStatus(ctx)
	if err != nil {
		m.me.Answers = nil
		m.Retry()
	}
	for unit, answer := range m.me.Answers {
		if answer.Quorum = status.HasQuorum(); !answer.Quorum {
			answer.Revision = status.Revision
		}
		m.me.Answers[unit] = answer
	}
}

// servingWithout returns the units that say that they have quorum while this one has none.
func (m *member) servingWithout() (units []juju.UnitName) {
	for _, answer := range m.view().Answers(m.name) {
		if answer.Value.Quorum {
			units = append(units, answer.Unit)
		}
	}
	return units
}
