package master

import (
	"cmp"
	"context"
	"slices"

	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/machine/supervisor"
	"leadline/lib/node/enrol"
)

// publish tells the other masters and the workers how this hook came out.
func (m *master) publish(ctx context.Context, report flags.Report, cause *reason.Reason) error {
	server := control.Server{Addr: m.Member.Addr, Others: m.Others, Listening: m.Services.Started(controlplane.APIServer)}
	if down := report.CauseOf("master.available"); down != nil {
		// A running API server is tried whatever etcd does, so its reason may be a symptom.
		server.Cause = cmp.Or(report.CauseOf("etcd.available"), report.CauseOf("etcd.reachable"), down).Brief()
		if !server.Listening {
			server.Cause = cause.Brief()
		}
	}
	var err error
	for _, relation := range m.relations() {
		err = cmp.Or(err, describeServer(ctx, relation, server))
	}
	if m.peers.ID != "" && m.Member.Node != "" {
		m.Member.Cause = cause.Brief()
		err = cmp.Or(err, control.RegistrationKey.Write(ctx, m.peers.Mine(), m.Member))
	}
	if m.leader && m.Cluster.CA != "" {
		err = cmp.Or(err, m.describeCluster(ctx))
	}
	// The leader's own Node shows its verdict from the next hook on.
	if m.leader && cause == nil && m.Last.Flags.Cause() != nil {
		m.Retry()
	}
	controllers := report.CauseOf("controllers.running")
	return cmp.Or(err, m.turn.Settle(ctx, controllers == nil || controllers.Code == supervisor.CodeOptionRejected))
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

func (m *master) describeCluster(ctx context.Context) error {
	if m.peers.ID != "" {
		shared := m.plane.Shared
		shared.Founded = true
		if err := controlplane.SharedKey.Write(ctx, m.peers.Ours(), shared); err != nil {
			return err
		}
	}
	var secret juju.SecretID
	// The leader reads the workers' secret only when one of them says that something is malformed.
	if slices.ContainsFunc(m.others, func(other enrol.Applicant) bool { return stored.Damaged(other.Cause.Err()) }) {
		if _, err := m.workersSecret(ctx); err != nil {
			return err
		}
	}
	for _, relation := range m.workerRelations {
		cluster := m.Cluster
		published, _, err := control.ClusterKey.Recall(ctx, relation.Ours())
		if err != nil {
			return err
		}
		// Juju commits a secret and its grant before relation data, so one that is named there has been granted.
		if cluster.Secret = published.Secret; cluster.Secret == "" {
			if secret == "" {
				if secret, err = m.workersSecret(ctx); err != nil {
					return err
				}
			}
			if err := relation.Grant(ctx, secret); err != nil {
				return err
			}
			cluster.Secret = secret
		}
		if err := control.ClusterKey.Write(ctx, relation.Ours(), cluster); err != nil {
			return err
		}
	}
	return nil
}

// workersSecret returns the secret with the workers' credentials, which it makes if there is none, and mends if it is malformed.
func (m *master) workersSecret(ctx context.Context) (juju.SecretID, error) {
	switch _, exists, err := controlplane.CredentialsSecret.Read(ctx, m.Hook); {
	case stored.Damaged(err):
		if err := controlplane.CredentialsSecret.Update(ctx, m.Hook, m.Credentials); err != nil {
			return "", err
		}
		return controlplane.CredentialsSecret.ID(ctx, m.Hook)
	case err != nil:
		return "", err
	case exists:
		return controlplane.CredentialsSecret.ID(ctx, m.Hook)
	}
	return controlplane.CredentialsSecret.Create(ctx, m.Hook, m.Credentials)
}
