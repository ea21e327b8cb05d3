package main

import (
	"context"

	"leadline/lib/addons"
	"leadline/lib/coredns"
	"leadline/lib/host"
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
		m.Patience.Until(ctx, func() bool { return m.census.ServesNow(ctx, coredns.System()) })
	}
	return coredns.Available(ctx, m.census)
}

// applyAddons, on the leader, keeps the manifests of the addons resource applied.
func (m *master) applyAddons(ctx context.Context) error {
	if !m.leader {
		return nil
	}
	file, err := m.KeptResource(ctx, addons.Resource)
	if err != nil || file == "" {
		return err
	}
	objects, err := addons.ReadArchive(file)
	if err != nil {
		return err
	}
	return m.sets.Apply(ctx, addons.Set{Name: addons.Resource, Objects: objects})
}
