package worker

import (
	"cmp"
	"context"

	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/interfaces/control"
	"leadline/lib/interfaces/escrow"
	"leadline/lib/juju"
	"leadline/lib/node"
	"leadline/lib/release/registry"
)

// CodeMasterUnavailable is a cluster in which no master's API is ready.
const CodeMasterUnavailable reason.Code = "master-unavailable"

func (w worker) readOptions(ctx context.Context) (node.Settings, error) {
	return unit.ReadSettings[node.Options](ctx, w.Unit)
}

// readCluster reads the masters' data. What cannot be read blocks, while its last good value and the other masters serve.
func (w worker) readCluster(ctx context.Context) (c node.Cluster, err error) {
	relations, err := w.Require(ctx, control.Endpoint, "kubernetes-master")
	if err != nil {
		return c, err
	}
	relation := relations[0]
	c.Masters.Relation = relation
	masters, err := relation.RemoteApplication(ctx)
	if err != nil {
		return c, err
	}
	servers, serversErr := control.ServerKey.ReadAll(ctx, relation)
	if c.Masters.Servers, err = w.KeepServers(ctx, servers); err != nil {
		return c, err
	}
	c.Masters.Complete = serversErr == nil && len(c.Masters.Servers) > 0
	cluster, found, clusterErr := control.ClusterKey.Read(ctx, relation.Application(masters))
	missing := reason.Waiting(CodeMasterUnavailable, "the leader of %s has yet to describe the cluster", masters)
	if found {
		missing = reason.Waiting(juju.CodeSecretUnavailable, "Juju withholds the secret of %s", masters).WithFix("if this lasts, remove the relation and make it again")
		c.Credentials, found, err = juju.ReadGranted[control.Credentials](ctx, w.Hook, cluster.Secret)
		c.Cluster = cluster
	}
	if err = cmp.Or(err, clusterErr, serversErr); found {
		return c, flags.Usable(err)
	}
	return c, cmp.Or(err, mastersCause(c.Masters).Err(), missing.Err())
}

// checkHost does not wait for the cluster, so that a unit names its machine's faults before it is related.
func (w worker) checkHost(ctx context.Context, self node.Self, known flags.Optional[node.Cluster]) error {
	cluster := known.Value
	return w.CheckHost(ctx, self, cluster.Identity, w.HostPlan(self, cluster.Cluster, cluster.Masters), cluster.Masters)
}

func checkMasters(_ context.Context, cluster node.Cluster) error {
	listening := false
	for _, server := range cluster.Masters.Servers {
		if server.Value.Listening && server.Value.Cause == nil {
			return nil
		}
		listening = listening || server.Value.Listening
	}
	cause := mastersCause(cluster.Masters)
	if cause == nil {
		cause = reason.Waiting(CodeMasterUnavailable, "no master has joined the %s relation yet", control.Endpoint)
	}
	if listening {
		return flags.Usable(cause)
	}
	return cause
}

// mastersCause points at a master's own cause, a blocked one's for choice.
func mastersCause(masters node.Masters) (pointer *reason.Reason) {
	for _, server := range masters.Servers {
		if cause := server.Value.Cause; cause != nil && (pointer == nil || cause.Level == reason.LevelBlocked) {
			pointer = reason.PointAt(CodeMasterUnavailable, string(server.Unit), cause)
		}
	}
	return pointer
}

func (w worker) openPorts(ctx context.Context, cluster node.Cluster) error {
	return w.SetPorts(ctx, node.Exposed(cluster.Cluster)...)
}

// readRegistries reads the masters' options for images.
func readRegistries(ctx context.Context, cluster node.Cluster) (registry.Set, error) {
	masters, err := cluster.Masters.Relation.RemoteApplication(ctx)
	if err != nil {
		return nil, err
	}
	set, _, err := registry.Key.Read(ctx, cluster.Masters.Relation.Application(masters))
	return set, err
}

// holdKeys keeps a sealed copy of the cluster's keys, for the masters that come after these.
func (w worker) holdKeys(ctx context.Context) error {
	relations, err := w.Relations(ctx, control.Endpoint)
	if err != nil {
		return err
	}
	return escrow.Hold(ctx, w.Hook, relations...)
}

func (w worker) offerMetrics(ctx context.Context, self node.Self) error {
	return w.OfferMetrics(ctx, self)
}
