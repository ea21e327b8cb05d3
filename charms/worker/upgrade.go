package main

import (
	"context"

	"leadline/lib/control"
	"leadline/lib/flags"
	"leadline/lib/node"
	"leadline/lib/registry"
	"leadline/lib/unit"
	"leadline/lib/upgrade"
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
