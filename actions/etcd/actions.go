// Package etcd is what `juju run` does on an etcd unit.
package etcd

import (
	"context"

	"github.com/dustin/go-humanize"

	"leadline/lib/base/flags"
	"leadline/lib/charm/unit"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/juju"
)

// Actions returns the etcd charm's own actions.
func Actions(local etcdunit.Local) map[string]unit.Action {
	o := runner{local}
	return map[string]unit.Action{
		"health":                     {Run: o.withMember(o.health)},
		"snapshot":                   {Run: o.withMember(o.snapshot)},
		"list-snapshots":             {Run: o.listSnapshots},
		"restore":                    {Run: o.restore, Reconcile: true},
		"rebuild":                    {Run: o.rebuild, Reconcile: true},
		"compact":                    {Run: o.withMember(o.compact)},
		"defrag":                     {Run: o.withMember(o.defrag)},
		"alarm-list":                 {Run: o.withMember(o.listAlarms)},
		"alarm-disarm":               {Run: o.withMember(o.disarm), Reconcile: true},
		"package-client-credentials": {Run: o.withMember(o.packageCredentials), Reconcile: true},
		"revoke-client-credentials":  {Run: o.revokeCredentials, Reconcile: true},
		"rotate-ca":                  {Run: o.rotateCA},
		"rotate-certificates":        {Run: o.rotateCertificates, Reconcile: true},
	}
}

// runner runs the actions of the unit on this machine.
type runner struct{ etcdunit.Local }

// withMember gives an action a connection to the unit's own member.
func (o runner) withMember(run func(context.Context, etcdadmin.Client) (juju.Results, error)) func(context.Context, *unit.Unit) (juju.Results, error) {
	return func(ctx context.Context, _ *unit.Unit) (juju.Results, error) {
		return etcdunit.Ask(ctx, o.Local, o.Self(), func(local etcdadmin.Client, ctx context.Context) (juju.Results, error) { return run(ctx, local) })
	}
}

// settings returns the last good ones too, since a bad option must not keep anyone from a backup.
func (o runner) settings(ctx context.Context) (etcdunit.Settings, error) {
	settings, err := o.Settings(ctx)
	if flags.Serves(err) {
		return settings, nil
	}
	return settings, err
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
