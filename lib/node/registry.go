package node

import (
	"context"

	"leadline/lib/release/registry"
)

// UseRegistries tells containerd of mirrors and private registries, once it is the charm's.
func (n Node) UseRegistries(ctx context.Context, set registry.Set) error {
	if !n.Services.Started(Containerd) {
		return nil
	}
	return set.Install(ctx, n.Hook, n.Paths)
}
