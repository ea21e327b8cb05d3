package worker

import (
	"context"

	"leadline/lib/base/flags"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/upgrade"
	"leadline/lib/interfaces/control"
	"leadline/lib/node"
	"leadline/lib/release/registry"
)

func (w *worker) upgrader() *upgrade.Upgrader {
	self := node.Upgradable{Unit: w.Unit}
	return &upgrade.Upgrader{
		Unit:      w.Unit,
		Endpoints: unit.Endpoints{Masters: control.Endpoint},
		Program:   node.Kubelet,
		Vital:     flags.Of("runtime.running", "overlay.running", "images.loaded", "cni.available", "worker.started", "node.ready"),
		Confirm:   self.Confirm,
		Node:      self,
		Examine:   self.Examine,
	}
}

// followRegistries takes up the masters' options for images.
func (w *worker) followRegistries(ctx context.Context) error {
	masters, err := w.Relation.RemoteApplication(ctx)
	if err != nil {
		return err
	}
	set, _, err := registry.Key.Read(ctx, w.Relation.Application(masters))
	if err != nil {
		return err
	}
	return w.UseRegistries(ctx, set)
}
