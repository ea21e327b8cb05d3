package master

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strconv"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/base/rotation"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/probe"
)

// CodeEtcdUnavailable is an etcd that does not serve this master.
const CodeEtcdUnavailable reason.Code = "etcd-unavailable"

// etcdLink is what etcd offers this master.
type etcdLink struct {
	etcdrel.Access
	relation juju.Relation
	// source is the address from which this master calls etcd.
	source netip.Addr
	tls    pki.Files
}

// etcdReach is etcd with the URLs of the members that answer.
type etcdReach struct {
	etcdLink
	reached []string
}

func (e etcdLink) saveFiles() error {
	if e.Foreign() {
		if err := disk.Write(e.tls.Key, []byte(e.Key), disk.Private); err != nil {
			return err
		}
	}
	return cmp.Or(disk.Write(e.tls.CA, []byte(e.CA), disk.Public), disk.Write(e.tls.Cert, []byte(e.Cert), disk.Public))
}

// readEtcd asks etcd for a client certificate, and learns its members.
func (m master) readEtcd(ctx context.Context, known members) (e etcdLink, err error) {
	relations, err := m.Require(ctx, "etcd", "etcd")
	if err != nil {
		return e, err
	}
	e.relation = relations[0]
	e.tls = pki.Files{CA: m.Paths.Cert(controlplane.EtcdCA), Cert: m.Paths.Cert(controlplane.EtcdClient), Key: m.Paths.Key(controlplane.EtcdClient)}
	request, err := pki.EnsureRequest(e.tls.Key)
	if err != nil {
		return e, err
	}
	binding, err := m.Bind(ctx, "etcd")
	if err != nil {
		return e, err
	}
	e.source = binding.Addr
	err = etcdrel.Ask(ctx, e.relation, etcdrel.Request{CSR: request, Addr: e.source, Epoch: strconv.Itoa(known.shared.Epoch), KeysExported: known.shared.KeysExported})
	if err != nil {
		return e, err
	}
	held, _ := pki.Read(e.tls.Cert) // Any of those on offer serves in its place.
	var badOffer error
	if e.Access, badOffer = etcdrel.Read(ctx, m.Hook, e.relation, held); !flags.Serves(badOffer) {
		return e, badOffer
	}
	if badOffer != nil {
		if err := m.checkOffersInUse(ctx, e.relation); err != nil {
			return e, err
		}
	}
	if e.Foreign() {
		e.tls.Key = m.Paths.Key(controlplane.EtcdGranted)
	}

	pointer := e.troubleOf(e.Members)
	// etcd signs for the name that it knows a unit by, and keeps the keys in secrets that must pass both ways.
	if len(e.Members) > 0 && e.Cert == "" {
		if crosses, _ := e.relation.CrossesModels(ctx); crosses {
			return e, reason.Blocked(juju.CodeOtherModel, "etcd is in another model").WithFix("relate one in this model")
		}
	}
	if len(e.Members) == 0 || e.Cert == "" {
		return e, cmp.Or(reason.Of(badOffer), pointer, reason.Waiting(CodeEtcdUnavailable, "etcd has yet to offer a member and sign this master's certificate"))
	}
	if err := e.saveFiles(); err != nil {
		return e, err
	}
	return e, flags.Usable(cmp.Or(badOffer, pointer.Err(), pki.CheckExpiry("certificate for etcd", e.Cert, m.Now())))
}

// confirmStep tells etcd how far the API server has followed a rotation of its CA.
func (m master) confirmStep(ctx context.Context, e etcdLink) error {
	if e.Step == 0 {
		return nil
	}
	step := m.Services.ReachedEtcd(e.Step, controlplane.APIServer)
	return etcdrel.StepKey.Write(ctx, e.relation.Mine(), rotation.Steps{Etcd: step})
}

// checkOffersInUse fails if a member that this master uses has an offer that cannot be read, and
// no last good one. The agent would else give up a member that may be the last to serve.
func (m master) checkOffersInUse(ctx context.Context, relation juju.Relation) error {
	plan, planErr := m.Plan(ctx)
	units, err := relation.Units(ctx)
	for _, target := range plan.Paths[controlplane.EtcdGroup] {
		if name := juju.UnitName(target.Unit); slices.Contains(units, name) {
			if _, found, err := etcdrel.OfferKey.Read(ctx, relation.Unit(name)); !found && err != nil {
				return err
			}
		}
	}
	return cmp.Or(planErr, err)
}

// troubleOf points at etcd's own cause, unless one of these members serves.
func (e etcdLink) troubleOf(members []etcdrel.Server) *reason.Reason {
	trouble := e.Trouble(members)
	if cause := trouble.Value; cause != nil {
		return reason.PointAt(CodeEtcdUnavailable, string(trouble.Unit), cause)
	}
	return nil
}

func (m master) reachEtcd(ctx context.Context, link etcdLink) (etcdReach, error) {
	e := etcdReach{etcdLink: link}
	targets := make([]probe.Target, len(e.Members))
	for i, member := range e.Members {
		targets[i] = probe.Target{
			Unit: string(member.Unit), Addr: member.Addr, Port: member.Port,
			OtherPorts: []uint16{member.PeerPort}, OtherAddrs: member.Others, TLS: e.tls, Path: "/version",
		}
	}
	paths, err := m.Reach(ctx, controlplane.EtcdGroup, e.relation, targets)
	if err != nil {
		return e, err
	}
	var reached []etcdrel.Server
	for i, member := range e.Members {
		if paths[i].PeerMute = e.Foreign(); paths[i].Seen.Outcome == probe.OK {
			reached, e.reached = append(reached, member), append(e.reached, member.URL())
		}
	}
	err = diagnose.Restarting(m.AnyOf(paths), "etcd", paths...)
	if cause := reason.Of(err); cause == nil || cause.Level == reason.LevelNote {
		return e, cmp.Or(flags.Usable(e.troubleOf(reached).Err()), err)
	}
	return e, err
}

// etcdServers returns the URLs for the API server, which each new list restarts. So it gets the agent's balancer,
// unless etcd is another charm's: that one's certificates need not hold the balancer's address.
func (m master) etcdServers(ctx context.Context, e etcdLink) ([]string, error) {
	urls, balanced := e.urls(), agentapi.EtcdPlan{}
	if !e.Foreign() {
		urls, balanced.TLS = []string{"https://" + agentapi.EtcdBalancer}, e.tls
		for _, member := range e.Members {
			balanced.Members = append(balanced.Members, netip.AddrPortFrom(member.Addr, member.Port))
		}
	}
	_, err := m.UpdatePlan(ctx, func(plan *agentapi.Plan) { plan.Etcd = balanced })
	return urls, err
}

func (e etcdLink) urls() (urls []string) {
	for _, member := range e.Members {
		urls = append(urls, member.URL())
	}
	return urls
}
