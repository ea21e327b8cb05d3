package master

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/machine/supervisor"
	"leadline/lib/node"
	"leadline/lib/node/enrol"
)

// outcome is a master's flags, once all have been evaluated.
type outcome struct {
	master
	machine machineFlags
	plane   planeFlags
	volumes volumeFlags
	served  serviceFlags
}

// publish tells the other masters and the workers how this hook came out.
func (o outcome) publish(ctx context.Context, cause *reason.Reason) error {
	self, known := o.machine.self.Value(), o.machine.members.Value()
	server := control.Server{Addr: self.Addr, Others: self.Others, Listening: o.Services.Started(controlplane.APIServer), Paused: node.Paused(o.Unit)}
	if down := o.plane.api.Cause(); down != nil {
		// A running API server is tried whatever etcd does, so its reason may be a symptom.
		server.Cause = cmp.Or(o.plane.etcd.Cause(), o.plane.etcdReached.Cause(), down).Brief()
		if !server.Listening {
			server.Cause = cause.Brief()
		}
	}
	var err error
	for _, relation := range known.relations() {
		err = cmp.Or(err, describeServer(ctx, relation, server))
	}
	if known.peers.ID != "" && self.Name != "" {
		registration := o.Registration(ctx, self, o.volumes.placed.Value(), cause.Brief())
		registration.PlaneStep = controlplane.StepReached(o.Unit, o.plane.cluster.Value().Step)
		err = cmp.Or(err, control.RegistrationKey.Write(ctx, known.peers.Mine(), registration))
	}
	err = cmp.Or(err, o.confirmStep(ctx, o.plane.etcd.Value()))
	if c := o.plane.cluster.Value(); c.leader {
		err = cmp.Or(err, o.describeCluster(ctx, c, *cmp.Or(o.served.shared.Value(), &c.shared)))
	}
	// The leader's own Node shows its verdict from the next hook on.
	if known.leader && cause == nil && o.Last.Flags.Cause() != nil {
		o.Retry()
	}
	controllers := o.plane.controllers.Cause()
	return cmp.Or(err, o.turn.Settle(ctx, controllers == nil || controllers.Code == supervisor.CodeOptionRejected))
}

// describeServer keeps to the address that was given before, if this hook could not learn it.
func describeServer(ctx context.Context, relation juju.Relation, server control.Server) error {
	if !server.Addr.IsValid() {
		told, _, err := control.ServerKey.Recall(ctx, relation.Mine())
		if err != nil {
			return err
		}
		server.Addr, server.Others, server.Listening = told.Addr, told.Others, server.Listening && told.Addr.IsValid()
	}
	return control.ServerKey.Write(ctx, relation.Mine(), server)
}

func (m master) describeCluster(ctx context.Context, c cluster, shared controlplane.Shared) error {
	if c.peers.ID != "" {
		if err := controlplane.SharedKey.Write(ctx, c.peers.Ours(), shared.Following(c.plane.Keys)); err != nil {
			return err
		}
	}
	secret := sync.OnceValues(func() (juju.SecretID, error) { return m.workersSecret(ctx, c.Credentials) })
	// The leader reads the workers' secret only when one of them says that something is malformed.
	if slices.ContainsFunc(c.others, func(other enrol.Applicant) bool { return stored.Damaged(other.Cause.Err()) }) {
		if _, err := secret(); err != nil {
			return err
		}
	}
	// One relation's trouble does not keep the news from the others.
	var first error
	for _, relation := range c.workerRelations {
		first = cmp.Or(first, describeTo(ctx, relation, c.Cluster.Cluster, secret))
	}
	return first
}

// describeTo tells one application of workers about the cluster, and grants it the secret if its relation is new.
func describeTo(ctx context.Context, relation juju.Relation, cluster control.Cluster, secret func() (juju.SecretID, error)) error {
	published, _, err := control.ClusterKey.Recall(ctx, relation.Ours())
	if err != nil {
		return err
	}
	if cluster.Secret = published.Secret; cluster.Secret == "" {
		if cluster.Secret, err = secret(); err != nil {
			return err
		}
		if err := relation.Grant(ctx, cluster.Secret); err != nil {
			return err
		}
	}
	return control.ClusterKey.Write(ctx, relation.Ours(), cluster)
}

// workersSecret returns the secret with the workers' credentials, which it makes if there is none, and mends if it is malformed.
func (m master) workersSecret(ctx context.Context, credentials control.Credentials) (juju.SecretID, error) {
	switch _, exists, err := controlplane.CredentialsSecret.Read(ctx, m.Hook); {
	case stored.Damaged(err):
		if err := controlplane.CredentialsSecret.Update(ctx, m.Hook, credentials); err != nil {
			return "", err
		}
		return controlplane.CredentialsSecret.ID(ctx, m.Hook)
	case err != nil:
		return "", err
	case exists:
		return controlplane.CredentialsSecret.ID(ctx, m.Hook)
	}
	return controlplane.CredentialsSecret.Create(ctx, m.Hook, credentials)
}
