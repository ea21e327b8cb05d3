package master

import (
	"context"

	"leadline/lib/addons"
	"leadline/lib/addons/builtin"
	"leadline/lib/base/reason"
	"leadline/lib/node"
)

// runBuiltin returns the step that runs an add-on, on the leader.
func runBuiltin(addon builtin.Addon) func(context.Context, api, node.Started) error {
	return func(ctx context.Context, a api, kubelet node.Started) error {
		if !a.leader {
			return nil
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
