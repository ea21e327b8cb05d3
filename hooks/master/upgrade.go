package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"leadline/lib/control"
	"leadline/lib/controlplane"
	"leadline/lib/enrol"
	"leadline/lib/flags"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/node"
	"leadline/lib/preflight"
	"leadline/lib/unit"
	"leadline/lib/upgrade"
	"leadline/lib/workload"
)

func (m *master) upgrader() *upgrade.Upgrader {
	return &upgrade.Upgrader{
		Unit:      m.Unit,
		Endpoints: unit.Endpoints{Peers: controlplane.PeerEndpoint, Workers: control.Endpoint},
		Program:   controlplane.APIServer,
		Vital:     flags.Of("api.running", "master.available", "controllers.running", "runtime.running", "overlay.running", "images.loaded", "cni.available", "node.started", "node.ready"),
		Confirm:   node.Upgradable{Unit: m.Unit}.Confirm,
		Snapshot: func(ctx context.Context, roll upgrade.RollID) (string, error) {
			if m.etcd.Foreign() {
				return "", upgrade.NoSnapshot("etcd is another charm's").WithFix("take one, then upgrade with snapshot=false")
			}
			return upgrade.AskSnapshot(ctx, m.etcdRelation, roll)
		},
		Tell:   m.tellWorker,
		Doubts: m.doubts,
	}
}

// tellWorker goes through the API, since relation data would wake every worker.
func (m *master) tellWorker(ctx context.Context, worker juju.UnitName, order string) error {
	i := slices.IndexFunc(m.others, func(other enrol.Applicant) bool { return other.Unit == worker })
	if i < 0 {
		return fmt.Errorf("%s has no node to upgrade", worker)
	}
	client, err := kube.Admin(m.Paths, m.Transport)
	if err != nil {
		return err
	}
	return node.Instruct(ctx, client, m.others[i].Node, order)
}

func (m *master) doubts(ctx context.Context, plan upgrade.Plan) ([]string, error) {
	client, err := kube.Admin(m.Paths, m.Transport)
	if err != nil {
		return nil, err
	}
	doubts, err := preflight.Nodes(ctx, client)
	if err != nil {
		return nil, err
	}
	removed, removedErr := preflight.RemovedAPIs(ctx, client, plan.Version)
	var budgets []string
	if plan.Drains() {
		budgets, err = preflight.Budgets(ctx, client)
	}
	return slices.Concat(doubts, removed, budgets), errors.Join(removedErr, err)
}

// imageOf keeps a workload on its image while the nodes run different releases.
// The image comes in the payload, so a node that has yet to upgrade lacks the new one.
func (m *master) imageOf(ctx context.Context, system workload.System) (string, error) {
	if slices.ContainsFunc(m.others, func(other enrol.Applicant) bool { return other.Version != m.Member.Version }) {
		if image, err := system.ImageInUse(ctx, m.client); image != "" || err != nil {
			return image, err
		}
	}
	image, _ := m.Payload.Image(system.Name)
	return image.Ref, nil
}
