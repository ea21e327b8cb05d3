package master

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/flags"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/upgrade"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/kube/preflight"
	"leadline/lib/node"
	"leadline/lib/node/enrol"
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
		Withdraw: func(ctx context.Context) error { return upgrade.WithdrawRequest(ctx, m.etcdRelation) },
		Tell:     m.tellWorker,
		Examine:  m.examine,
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

func (m *master) examine(ctx context.Context, plan upgrade.Plan) (upgrade.Findings, error) {
	client, err := kube.Admin(m.Paths, m.Transport)
	if err != nil {
		return upgrade.Findings{}, err
	}
	unready, err := preflight.Nodes(ctx, client)
	if err != nil {
		return upgrade.Findings{}, err
	}
	removed, removedErr := preflight.RemovedAPIs(ctx, client, plan.Version)
	if !plan.Drains() {
		return upgrade.Findings{Doubts: append(unready, removed...)}, removedErr
	}
	budgets, budgetsErr := preflight.Budgets(ctx, client)
	pods, podsErr := preflight.Evicted(ctx, client)
	found, drainErr := preflight.Drain(ctx, client, pods, plan.Limits)
	found.Doubts = slices.Concat(unready, removed, budgets, found.Doubts)
	return found, errors.Join(removedErr, budgetsErr, podsErr, drainErr)
}

// imageOf returns the payload's image of this name. While a node that has yet to
// upgrade has another build of it, the workload stays on the one in use.
func (m *master) imageOf(ctx context.Context, name string, inUse func(context.Context, kubernetes.Interface) (string, error)) (string, error) {
	image, _ := m.Payload.Image(name)
	if slices.ContainsFunc(m.others, func(other enrol.Applicant) bool { return other.HasOtherBuild(image.Ref) }) {
		if ref, err := inUse(ctx, m.client); ref != "" || err != nil {
			return ref, err
		}
	}
	return image.Ref, nil
}
