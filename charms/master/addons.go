package master

import (
	"context"

	"leadline/lib/addons"
	"leadline/lib/addons/coredns"
	"leadline/lib/machine/host"
)

func (m *master) runDNS(ctx context.Context) error {
	if !m.leader {
		return nil
	}
	image, err := m.imageOf(ctx, coredns.System().Name, coredns.System().ImageInUse)
	if err != nil {
		return err
	}
	_, upstream := host.Machine{Root: m.Root}.Resolvers()
	dns := coredns.DNS{Image: image, Service: m.Cluster.DNSService(), Domain: m.Cluster.Domain, Nodes: 1 + len(m.others), Upstream: upstream}
	set, err := dns.Set()
	if err != nil {
		return err
	}
	if err := m.sets.Apply(ctx, set); err != nil {
		return err
	}
	if m.Starting {
		m.Wait.Until(ctx, func() bool { return m.census.ServesNow(ctx, coredns.System()) })
	}
	return coredns.Available(ctx, m.census)
}

// applyAddons, on the leader, keeps the manifests of the addons resource applied.
func (m *master) applyAddons(ctx context.Context) error {
	if !m.leader {
		return nil
	}
	set, attached, err := readAddons(ctx, m.KeptResource)
	// The copy on this machine may be old, or cut short by a power cut, and what it lacks would be deleted.
	if attached && (err != nil || !m.sets.Settled(ctx, set)) {
		set, attached, err = readAddons(ctx, m.Resource)
	}
	if err != nil || !attached {
		return err
	}
	return m.sets.Apply(ctx, set)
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
func (m *master) noteSpared(context.Context) error { return m.sets.Spared() }
