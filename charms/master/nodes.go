package master

import (
	"cmp"
	"context"
	"slices"

	"leadline/lib/addons"
	"leadline/lib/base/flags"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/controlplane"
	"leadline/lib/juju"
	"leadline/lib/kube/access"
	"leadline/lib/node/enrol"
)

// registerNodes has the leader settle who is in the cluster, and every master hang up on the nodes that are not.
func (m *master) registerNodes(ctx context.Context) error {
	book, err := controlplane.OpenAccess(ctx, m.Unit)
	if book == nil {
		return flags.Usable(err)
	}
	if !m.leader {
		return m.disconnectRemoved(ctx, book.Removals)
	}
	if book.Settled && m.nodeConcerned() != "" && !m.noted() {
		return cmp.Or(m.enrolNodes(ctx, &book.Ledger), m.applyAccess(ctx, book))
	}
	cluster := m.accessCluster()
	accounts, reviewErr := book.Review(ctx, cluster)
	if !book.Settled {
		return reviewErr // Enrolment would wipe out what the ledger has yet to take over.
	}
	return cmp.Or(m.enrolNodes(ctx, &book.Ledger), m.applyAccess(ctx, book), book.SaveCopy(ctx, cluster),
		m.disconnectRemoved(ctx, book.Removals), reviewErr, book.Advice(accounts))
}

// noted reports whether the last hook had something to say about users, which this one must not drop.
func (m *master) noted() bool {
	return slices.ContainsFunc(m.Last.Flags.Notes(), func(note *reason.Reason) bool {
		return note.Code == access.CodeExposed || note.Code == access.CodeSuspended
	})
}

// enrolNodes sets the API up for nodes and enrols every one.
func (m *master) enrolNodes(ctx context.Context, ledger *access.Ledger) error {
	policy := append(enrol.Policy(m.Credentials.Token), enrol.PolicyReaders(m.Cluster.NetworkPolicy)...)
	if err := m.sets.Apply(ctx, addons.Set{Name: "enrolment", Typed: policy}); err != nil {
		return err
	}
	me := enrol.Applicant{Unit: m.Unit.Unit, Registration: m.Member, Master: true}
	me.Cause = m.Last.Flags.Cause()
	applicants := append([]enrol.Applicant{me}, m.others...)

	hosts := m.plane.Hosts()
	for _, server := range m.Servers {
		hosts = append(hosts, server.Value.Addr.String())
	}
	again, err := enrol.Registry{
		Client: m.client, CA: m.plane.Keys.CA, Cluster: m.Cluster, APIHosts: hosts, Now: m.Now(), Only: m.nodeConcerned(),
		Model: m.ModelUUID, Goal: m.Goal, Ledger: ledger,
		Admitted: func(unit juju.UnitName, cert pki.PEM) {
			if unit == me.Unit {
				m.Signed = cert
			}
		},
	}.Sync(ctx, applicants)
	if again {
		m.Retry()
	}
	return err
}

// nodeConcerned names the one Node that a hook about one worker need look at. It is
// "" when others may be waiting too: for an earlier hook's work, or for a name or an address.
func (m *master) nodeConcerned() (node string) {
	if m.Last.Retry || len(m.Last.Flags) == 0 {
		return ""
	}
	for _, other := range m.others {
		if cause := other.Cause; cause != nil && (cause.Code == enrol.CodeAddressTaken || cause.Code == enrol.CodeNameTaken) {
			return ""
		}
		if other.Unit == m.Remote && !other.Master {
			node = other.Node
		}
	}
	return node
}
