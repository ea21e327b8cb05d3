package main

import (
	"cmp"
	"context"
	"fmt"

	"leadline/lib/control"
	"leadline/lib/controlplane"
	"leadline/lib/flags"
	"leadline/lib/options"
	"leadline/lib/pki"
	"leadline/lib/reason"
)

// CodeFounding is a cluster whose keys do not exist yet.
const CodeFounding reason.Code = "founding"

func (m *master) founded() bool { return controlplane.Issued(m.Unit) }

// found reads the cluster's keys, which the first leader makes.
func (m *master) found(ctx context.Context) error {
	keys, exists, err := controlplane.KeysSecret.Read(ctx, m.Hook)
	switch {
	case err != nil:
		return err
	case !exists && m.founded():
		return reason.Blocked(CodeFounding, "Juju's secret %s is gone", controlplane.KeysSecret).WithFix("restore the cluster in a new model")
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
	keys, err := m.newKeys(ctx)
	if err != nil {
		return err
	}
	if _, err := controlplane.KeysSecret.Create(ctx, m.Hook, keys); err != nil {
		return err
	}
	return reason.Working(CodeFounding, "making the cluster's keys")
}

func (m *master) newKeys(ctx context.Context) (controlplane.Keys, error) {
	const option = "restore-keys"
	settings := m.plane.Settings
	if settings.RestoreKeys == "" {
		identity := settings.Identity
		identity.Name = cmp.Or(identity.Name, fmt.Sprintf("%.40s-%.8s", m.Model, m.ModelUUID))
		return controlplane.NewKeys(identity, m.Now())
	}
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
