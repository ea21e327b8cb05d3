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
)

// CodeFounding is a cluster whose keys do not exist yet.
const CodeFounding reason.Code = "founding"

func (m *master) founded() bool { return controlplane.Issued(m.Unit) }

// found reads the cluster's keys, which the first leader makes or takes over.
func (m *master) found(ctx context.Context) error {
	keys, exists, err := controlplane.KeysSecret.Read(ctx, m.Hook)
	switch {
	case err != nil:
		return err
	case !exists && m.founded():
		return reason.Blocked(CodeFounding, "Juju's secret %s is gone", controlplane.KeysSecret).WithFix("remove this application and deploy it again")
	case !exists && m.leader:
		return m.makeKeys(ctx)
	case !exists:
		return reason.Waiting(CodeFounding, "the leader has yet to make the cluster's keys")
	}
	settings := m.plane.Settings
	m.plane.Keys, m.plane.Addr, m.Credentials = keys, m.Member.Addr, keys.Credentials
	m.Cluster = control.Cluster{
		Identity: keys.Identity, CA: keys.CA.Cert, Epoch: m.plane.Shared.Epoch,
		VXLANPort: settings.VXLANPort, MTU: settings.MTU, NetworkPolicy: settings.NetworkPolicy,
	}
	return flags.Usable(settings.CheckFixed(keys.Identity))
}

// makeKeys leaves them unused until the next hook, when Juju has committed them.
func (m *master) makeKeys(ctx context.Context) error {
	source := m.keysForData
	if m.plane.Settings.RestoreKeys != "" {
		source = m.importKeys
	}
	keys, err := source(ctx)
	if err != nil {
		return err
	}
	if _, err := controlplane.KeysSecret.Create(ctx, m.Hook, keys); err != nil {
		return err
	}
	return reason.Working(CodeFounding, "saving the cluster's keys")
}

// keysForData returns those of the cluster that etcd holds, and founds one only if it holds none.
func (m *master) keysForData(ctx context.Context) (controlplane.Keys, error) {
	store, err := m.openEtcd(ctx)
	if err != nil {
		return controlplane.Keys{}, err
	}
	defer store.Close()
	switch inUse, err := ownership.InUse(ctx, store); {
	case err != nil:
		return controlplane.Keys{}, unread(err)
	case inUse:
		return m.reclaimKeys(ctx, store)
	}
	identity := m.plane.Settings.Identity
	identity.Name = cmp.Or(identity.Name, fmt.Sprintf("%.40s-%.8s", m.Model, m.ModelUUID))
	keys, err := controlplane.NewKeys(identity, m.Now())
	if err != nil {
		return keys, err
	}
	// Should this hook be killed, the next replaces a mark that has neither keys nor data.
	return keys, unread(keys.Mark().Write(ctx, store))
}

func (m *master) importKeys(ctx context.Context) (controlplane.Keys, error) {
	const option = "restore-keys"
	settings := m.plane.Settings
	fields, err := m.UserSecret(ctx, settings.RestoreKeys)
	if err != nil {
		return controlplane.Keys{}, err
	}
	if fields == nil {
		return controlplane.Keys{}, reason.Blocked(options.CodeInvalid, "option %s cannot be read", option).
			WithFix("juju grant-secret %s %s", settings.RestoreKeys, m.Unit.Unit.Application())
	}
	keys, err := controlplane.Import(fields["keys"], fields["passphrase"])
	if err != nil {
		return keys, options.Invalid(option, err)
	}
	return keys, nil
}

func (m *master) issueCertificates(ctx context.Context) error {
	public, err := m.PublicAddress(ctx)
	if err != nil {
		return err
	}
	// Some providers give a public name that no certificate can hold.
	machine, _ := options.Hosts(public)
	if err := m.plane.Issue(m.plane.Hosts(append(machine, m.Member.Node)...), m.Now()); err != nil {
		return err
	}
	return flags.Usable(pki.CheckExpiry("cluster's CA", m.plane.Keys.CA.Cert, m.Now()))
}
