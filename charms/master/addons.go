package master

import (
	"context"

	"leadline/lib/addons"
	"leadline/lib/addons/coredns"
	"leadline/lib/base/flags"
	"leadline/lib/machine/host"
	"leadline/lib/node"
)

func (m master) runDNS(ctx context.Context, a api, kubelet flags.Optional[node.Started]) error {
	if !a.leader {
		return nil
	}
	image, err := a.imageOf(ctx, coredns.System().Name, coredns.System().ImageInUse)
	if err != nil {
		return err
	}
	_, upstream := host.Machine{Root: m.Root}.Resolvers()
	dns := coredns.DNS{Image: image, Service: a.DNSService(), Domain: a.Domain, Nodes: 1 + len(a.others), Upstream: upstream}
	set, err := dns.Set()
	if err != nil {
		return err
	}
	if err := a.sets.Apply(ctx, set); err != nil {
		return err
	}
	if kubelet.Value.JustNow {
		m.Wait.Until(ctx, func() bool { return a.monitor.ServesNow(ctx, coredns.System()) })
	}
	return coredns.Available(ctx, a.monitor)
}

// applyAddons, on the leader, keeps the manifests of the addons resource applied.
func (m master) applyAddons(ctx context.Context, a api) error {
	if !a.leader {
		return nil
	}
	set, attached, err := readAddons(ctx, m.KeptResource)
	// The copy on this machine may be old, or cut short by a power cut, and what it lacks would be deleted.
	if attached && (err != nil || !a.sets.Settled(ctx, set)) {
		set, attached, err = readAddons(ctx, m.Resource)
	}
	if err != nil || !attached {
		return err
	}
	return a.sets.Apply(ctx, set)
}

func readAddons(ctx context.Context, fetch func(context.Context, string) (string, error)) (set addons.Set, attached bool, err error) {
	file, err := fetch(ctx, addons.Resource)
	if err != nil || file == "" {
		return set, false, err
	}
	objects, err := addons.ReadArchive(file)
	return addons.Set{Name: addons.Resource, Objects: objects}, true, err
}

// noteSpared comes after every step that applies a set.
func noteSpared(_ context.Context, a api) error { return a.sets.Spared() }
