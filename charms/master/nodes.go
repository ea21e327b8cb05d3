package master

import (
	"cmp"
	"context"
	"slices"

	"leadline/lib/addons"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/kube/access"
	"leadline/lib/node/enrol"
)

// registerNodes has the leader settle who is in the cluster, and every master hang up on the nodes that are not.
func (m master) registerNodes(ctx context.Context, a api, etcd etcdLink, volumes flags.Optional[*control.Volumes]) error {
	editor, err := controlplane.OpenAccess(ctx, m.Unit)
	if editor == nil {
		return flags.Usable(err)
	}
	if !a.leader {
		return m.disconnectRemoved(ctx, a, editor.Removals)
	}
	if editor.Settled && m.nodesConcerned(a) != nil && !m.noted() {
		return cmp.Or(m.enrolNodes(ctx, a, volumes.Value, &editor.Ledger), m.applyAccess(ctx, a.plane, editor))
	}
	cluster := a.accessCluster(etcd)
	accounts, reviewErr := editor.Review(ctx, cluster)
	if !editor.Settled {
		return reviewErr // Enrolment would wipe out what the ledger has yet to take over.
	}
	return cmp.Or(m.enrolNodes(ctx, a, volumes.Value, &editor.Ledger), m.applyAccess(ctx, a.plane, editor), editor.SaveCopy(ctx, cluster),
		m.disconnectRemoved(ctx, a, editor.Removals), reviewErr, editor.Advice(accounts))
}

// noted reports whether the last hook had something to say about users, which this one must not drop.
func (m master) noted() bool {
	return slices.ContainsFunc(m.Last.Flags.Notes(), func(note *reason.Reason) bool {
		return note.Code == access.CodeExposed || note.Code == access.CodeSuspended
	})
}

// enrolNodes sets the API up for nodes and enrols every one.
func (m master) enrolNodes(ctx context.Context, a api, volumes *control.Volumes, ledger *access.Ledger) error {
	policy := append(enrol.Policy(a.Credentials.Token), enrol.PolicyReaders(a.NetworkPolicy)...)
	if err := a.sets.Apply(ctx, addons.Set{Name: enrolmentSet, Typed: policy}); err != nil {
		return err
	}
	me := enrol.Applicant{Unit: m.Unit.Unit, Registration: m.Registration(ctx, a.self, volumes, m.Last.Cause), Master: true}
	applicants := append([]enrol.Applicant{me}, a.others...)

	hosts := a.plane.Hosts()
	for _, server := range a.Masters.Servers {
		hosts = append(hosts, server.Value.Addr.String())
	}
	again, err := enrol.Registry{
		Client: a.client, CA: a.plane.Keys.CA.Authority, Cluster: a.Cluster.Cluster, APIHosts: hosts, Now: m.Now(), Only: m.nodesConcerned(a),
		Model: m.ModelUUID, Goal: m.Goal, Ledger: ledger,
	}.Sync(ctx, applicants)
	if again {
		m.Retry()
	}
	return err
}

// nodesConcerned names the Nodes that an evaluation for some workers' hooks need look at: theirs, and this master's.
// It is nil when others may be waiting too: for an earlier hook's work, for a name or an address, or to be removed.
func (m master) nodesConcerned(a api) []string {
	changed := m.ChangedUnits()
	forWorkers := len(changed) > 0 && (m.AboutCachedUnit() || m.Event == agentapi.WakeEvent)
	departed := func(name juju.UnitName) bool { return !slices.Contains(a.workers, name) }
	if !forWorkers || m.Last.Retry || len(m.Last.Flags) == 0 || slices.ContainsFunc(changed, departed) {
		return nil
	}
	nodes := []string{a.self.Name}
	for _, other := range a.others {
		if cause := other.Cause; cause != nil && (cause.Code == enrol.CodeAddressTaken || cause.Code == enrol.CodeNameTaken) {
			return nil
		}
		if slices.Contains(changed, other.Unit) {
			nodes = append(nodes, other.Node)
		}
	}
	return nodes
}
