package master

import (
	"cmp"
	"context"
	"fmt"

	"leadline/lib/base/flags"
	"leadline/lib/base/options"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/controlplane"
	"leadline/lib/controlplane/ownership"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/node"
)

// CodeFounding is a cluster whose keys do not exist yet.
const CodeFounding reason.Code = "founding"

// cluster is one that has its keys, as this master sees it.
type cluster struct {
	node.Cluster
	members
	self  node.Self
	plane controlplane.Plane
}

func (m master) founded() bool { return controlplane.Issued(m.Unit) }

// found reads the cluster's keys, which the first leader makes or takes over.
func (m master) found(ctx context.Context, self node.Self, settings controlplane.Settings, known members, etcd flags.Optional[etcdReach]) (cluster, error) {
	keys, exists, err := controlplane.KeysSecret.Read(ctx, m.Hook)
	switch {
	case err != nil:
		return cluster{}, err
	case !exists && m.founded():
		return cluster{}, reason.Blocked(CodeFounding, "Juju's secret %s is gone", controlplane.KeysSecret).WithFix("remove this application and deploy it again")
	case !exists && known.leader:
		return cluster{}, m.makeKeys(ctx, settings, known, etcd.Value) // The gate has seen etcd answer.
	case !exists:
		return cluster{}, reason.Waiting(CodeFounding, "the leader has yet to make the cluster's keys")
	}
	tunnels := known.shared.Tunnels
	if known.leader {
		tunnels, known.shared.Tunnels = m.planTunnels(ctx, settings, known)
	}
	described := settings.Cluster(keys.Identity, tunnels)
	current, _ := keys.Rotations.Current()
	described.CA, described.Bridge = keys.CA.Bundle(), keys.CA.Chain
	described.Epoch, described.Step, described.Rolling = known.shared.Epoch, keys.Rotations.Step, current.Running()
	return cluster{
		Cluster: node.Cluster{Cluster: described, Credentials: keys.Credentials, Masters: known.masters},
		members: known, self: self,
		plane: controlplane.Plane{Unit: m.Unit, Payload: self.Payload, Settings: settings, Keys: keys, Shared: known.shared, Addr: self.Addr},
	}, flags.Usable(settings.CheckFixed(keys.Identity))
}

// makeKeys leaves them unused until the next hook, when Juju has committed them.
func (m master) makeKeys(ctx context.Context, settings controlplane.Settings, known members, etcd etcdReach) (err error) {
	var keys controlplane.Keys
	if settings.RestoreKeys != "" {
		keys, err = m.importKeys(ctx, settings)
	} else {
		keys, err = m.keysForData(ctx, settings.Identity, known, etcd)
	}
	if err != nil {
		return err
	}
	if _, err := controlplane.KeysSecret.Create(ctx, m.Hook, keys); err != nil {
		return err
	}
	return reason.Working(CodeFounding, "saving the cluster's keys")
}

// keysForData returns those of the cluster that etcd holds, and founds one only if it holds none.
func (m master) keysForData(ctx context.Context, identity control.Identity, known members, etcd etcdReach) (controlplane.Keys, error) {
	store, err := m.openEtcd(ctx, etcd)
	if err != nil {
		return controlplane.Keys{}, err
	}
	defer store.Close()
	switch inUse, err := ownership.InUse(ctx, store); {
	case err != nil:
		return controlplane.Keys{}, unread(err)
	case inUse:
		return m.reclaimKeys(ctx, store, keepersOf(known, etcd.etcdLink))
	}
	identity.Name = cmp.Or(identity.Name, fmt.Sprintf("%.40s-%.8s", m.Model, m.ModelUUID))
	keys, err := controlplane.NewKeys(identity, m.Now())
	if err != nil {
		return keys, err
	}
	// Should this hook be killed, the next replaces a mark that has neither keys nor data.
	return keys, unread(keys.Mark().Write(ctx, store))
}

func (m master) importKeys(ctx context.Context, settings controlplane.Settings) (controlplane.Keys, error) {
	const option = "restore-keys"
	fields, err := m.grantedSecret(ctx, option, settings.RestoreKeys)
	if err != nil {
		return controlplane.Keys{}, err
	}
	keys, err := controlplane.Import(fields["keys"], fields["passphrase"])
	if err != nil {
		return keys, options.Invalid(option, err)
	}
	return keys, nil
}

// grantedSecret returns the fields of the secret that an option names.
func (m master) grantedSecret(ctx context.Context, option string, id juju.SecretID) (map[string]string, error) {
	fields, err := m.UserSecret(ctx, id)
	if err == nil && fields == nil {
		err = reason.Blocked(options.CodeInvalid, "option %s cannot be read", option).WithFix("juju grant-secret %s %s", id, m.Unit.Unit.Application())
	}
	return fields, err
}

func (m master) issueCertificates(ctx context.Context, c cluster) error {
	public, err := controlplane.PublicHost(ctx, m.Unit)
	if err != nil {
		return err
	}
	// Some providers give a public name that no certificate can hold.
	machine, _ := options.Hosts(public)
	if err := c.plane.Issue(c.plane.Hosts(append(machine, c.self.Name)...), m.Now()); err != nil {
		return err
	}
	return flags.Usable(pki.CheckExpiry("cluster's CA", c.plane.Keys.CA.Cert, m.Now()))
}
