package master

import (
	"cmp"
	"context"

	"leadline/lib/addons"
	"leadline/lib/addons/builtin"
	"leadline/lib/addons/charts"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/controlplane"
	"leadline/lib/node"
)

// runBuiltin returns the step that runs an add-on, on the leader.
func runBuiltin(addon builtin.Addon) func(context.Context, api, node.Started) error {
	return func(ctx context.Context, a api, kubelet node.Started) error {
		if !a.leader {
			return addon.Forget(a.plane.Unit.Paths)
		}
		err := addon.Run(ctx, builtin.Cluster{Plane: a.plane, Others: a.others, Sets: a.sets, Pods: a.monitor}, kubelet.JustNow)
		if err == nil || kubelet.JustNow {
			return err
		}
		return restore(ctx, a, addon.Name, reason.Of(err))
	}
}

// applyAddons, on the leader, keeps the manifests of the addons resource applied.
func (m master) applyAddons(ctx context.Context, a api) error {
	if !a.leader {
		return nil
	}
	if file, err := m.KeptResource(ctx, addons.Resource); err != nil || file == "" {
		return err
	}
	// Reading them takes many times as long as the rest of a hook, so their digest is kept until the next attach.
	memo := m.ResourceRecord(addons.Resource + "-digest")
	digest, known, err := stored.Recall[string](memo)
	if err != nil {
		return err
	}
	if known {
		if held, err := a.sets.Holds(ctx, addons.Resource, digest); held || err != nil {
			return err
		}
	}
	// The copy on this machine may be old, or cut short by a power cut, and what it lacks would be deleted.
	file, err := m.Resource(ctx, addons.Resource)
	if err != nil || file == "" {
		return err
	}
	archive, err := addons.ReadArchive(file)
	if err != nil {
		return err
	}
	set := charts.Set(archive, a.client, charts.Helm(m.Paths))
	if digest, err = set.Digest(); err != nil {
		return err
	}
	return cmp.Or(a.sets.Apply(ctx, set), stored.Save(memo, digest))
}

// noteAddonPods tells, on the leader, of a pod of those add-ons that does not start.
func (m master) noteAddonPods(ctx context.Context, _ api) error {
	report, err := m.Report(ctx)
	if err != nil {
		return err
	}
	return m.Gravest(report.AddonPods.Causes...)
}

// askForwarders has the leader's agent try the name servers of the options.
func (m master) askForwarders(ctx context.Context, c cluster) error {
	var all []agentapi.Forwarders
	if dns := c.plane.Settings.DNS; c.leader {
		if len(dns.Upstream) > 0 {
			all = append(all, agentapi.Forwarders{Option: controlplane.UpstreamOption, Zone: options.Zone{Servers: dns.Upstream}})
		}
		for _, zone := range dns.Zones {
			all = append(all, agentapi.Forwarders{Option: controlplane.ZonesOption, Zone: zone})
		}
	}
	report, err := m.UpdatePlan(ctx, func(plan *agentapi.Plan) { plan.Forwarders = all })
	if err != nil {
		return err
	}
	return m.Gravest(report.Forwarders.Causes...)
}

// noteSpared comes after every step that applies a set.
func noteSpared(_ context.Context, a api) error { return a.sets.Spared() }

// noteReplaced does too.
func noteReplaced(ctx context.Context, a api) error {
	if !a.leader {
		return nil
	}
	return a.sets.Replaced(ctx)
}
