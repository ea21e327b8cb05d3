package master

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/upgrade"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/control"
	"leadline/lib/interfaces/etcdrel"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/kube/preflight"
	"leadline/lib/node"
	"leadline/lib/release/catalog"
)

// CodeEndOfLife is a release of Kubernetes that upstream no longer patches.
const CodeEndOfLife reason.Code = "end-of-life"

func (m master) newUpgrader() *upgrade.Upgrader {
	return &upgrade.Upgrader{
		Unit: m.Unit, Endpoints: unit.Endpoints{Peers: controlplane.PeerEndpoint, Workers: control.Endpoint}, Program: controlplane.APIServer,
		Confirm: m.confirm, Suits: m.Suits, Snapshot: m.askSnapshot, Withdraw: m.withdrawSnapshot, Tell: m.tellWorker, Examine: m.examine,
	}
}

// confirm also waits for the restarted controllers to lead again. Until then, a
// drain would stop pods that are still in their Services, and start none in their place.
func (m master) confirm(ctx context.Context, version catalog.Version) error {
	// A lease that is stale for longer belongs to a controller whose election is turned off.
	const longestElection = time.Minute
	client, err := kube.Admin(m.Paths, m.Transport)
	if err != nil {
		return err
	}
	for _, name := range []string{controlplane.ControllerManager, controlplane.Scheduler} {
		lease, err := client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return fmt.Errorf("cannot read the lease of %s: %w", name, err)
		}
		restarted := m.Services.ChangedAt(name)
		if lease.Spec.RenewTime.Before(&metav1.MicroTime{Time: restarted}) && m.Now().Sub(restarted) < longestElection {
			return reason.Waiting(upgrade.CodeUpgrading, "%s has yet to elect its leader", name)
		}
	}
	return m.Confirm(ctx, version)
}

func (m master) askSnapshot(ctx context.Context, roll upgrade.RollID) (string, error) {
	relations, err := m.Require(ctx, "etcd", "etcd")
	if err != nil {
		return "", err
	}
	// What is wrong with etcd's offer is in the status already.
	if etcd, _ := etcdrel.Read(ctx, m.Hook, relations[0], ""); etcd.Foreign() {
		return "", upgrade.NoSnapshot("etcd is another charm's").WithFix("take one, then upgrade with snapshot=false")
	}
	return upgrade.AskSnapshot(ctx, relations[0], roll)
}

func (m master) withdrawSnapshot(ctx context.Context) error {
	relations, err := m.Relations(ctx, "etcd")
	if err != nil || len(relations) == 0 {
		return err
	}
	return upgrade.WithdrawRequest(ctx, relations[0])
}

// tellWorker goes through the API, since relation data would wake every worker.
func (m master) tellWorker(ctx context.Context, worker juju.UnitName, order string) error {
	relations, err := m.Relations(ctx, control.Endpoint)
	if err != nil {
		return err
	}
	workers, _ := control.RegistrationKey.ReadAll(ctx, relations...) // Another worker's bad data is no hindrance.
	i := slices.IndexFunc(workers, func(other juju.From[control.Registration]) bool { return other.Unit == worker })
	if i < 0 {
		return fmt.Errorf("%s has no node to upgrade", worker)
	}
	client, err := kube.Admin(m.Paths, m.Transport)
	if err != nil {
		return err
	}
	return node.Instruct(ctx, client, workers[i].Value.Node, order)
}

func (m master) examine(ctx context.Context, plan upgrade.Plan) (upgrade.Findings, error) {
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

func (m master) noteEndOfLife(_ context.Context, self node.Self) error {
	version := catalog.Version(self.Version())
	if !version.Valid() || m.Now().Before(version.EndOfLife()) {
		return nil
	}
	note := reason.Note(CodeEndOfLife, "Kubernetes %s is past its end of life", version.Series()).
		WithDetail("It has had no patches, for security or otherwise, since %s. Upgrade one minor release at a time.", version.EndOfLife().Format("January 2006"))
	note.Standing = true
	return note
}
