package node

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/base/disk"
	"leadline/lib/base/reason"
	"leadline/lib/charm/upgrade"
	"leadline/lib/kube"
	"leadline/lib/kube/drain"
	"leadline/lib/kube/preflight"
	"leadline/lib/release/catalog"
)

// Order implements upgrade.Drainer. The agent watches the Node, and wakes the charm for an order.
func (n Node) Order(ctx context.Context) (string, error) {
	report, err := n.Report(ctx)
	return report.Node.Order, err
}

// Instruct is how a master gives a node its order, or takes it away with "".
func Instruct(ctx context.Context, client *kube.Client, name, order string) error {
	return instruct(ctx, client, name, kube.UpgradeAnnotation, order)
}

func instruct(ctx context.Context, client *kube.Client, name, annotation, order string) error {
	err := kube.Annotate(ctx, client, name, map[string]string{annotation: order})
	if err != nil && (order != "" || !apierrors.IsNotFound(err)) {
		return fmt.Errorf("cannot tell node %s of its turn: %w", name, err)
	}
	return nil
}

// Cordoned implements upgrade.Drainer.
func (n Node) Cordoned(ctx context.Context) (bool, error) {
	_, node, err := n.get(ctx)
	return err == nil && node.Spec.Unschedulable, err
}

// Cordon implements upgrade.Drainer. A node that was paused meanwhile stays cordoned.
func (n Node) Cordon(ctx context.Context, on bool) error {
	return cordon(ctx, n.Unit, on || disk.Exists(pauseMark(n.Unit)))
}

// Evict implements upgrade.Drainer.
func (n Node) Evict(ctx context.Context, limits upgrade.Limits) ([]string, error) {
	client, pods, err := evictable(ctx, n.Unit)
	if err != nil {
		return nil, err
	}
	return drain.Step(ctx, client, pods, preflight.Consent(limits))
}

// Examine says what the drain of a plan would do to this node's pods.
func (n Node) Examine(ctx context.Context, plan upgrade.Plan) (upgrade.Findings, error) {
	if !plan.Drains() || !n.Services.Started(Kubelet) {
		return upgrade.Findings{}, nil
	}
	client, pods, err := evictable(ctx, n.Unit)
	if err != nil {
		return upgrade.Findings{}, err
	}
	return preflight.Drain(ctx, client, pods, plan.Limits)
}

// Confirm returns nil once the new kubelet has reported. Until then the Node is ready by the old one's word.
func (n Node) Confirm(ctx context.Context, version catalog.Version) error {
	_, node, err := n.get(ctx)
	if err != nil {
		return err
	}
	if catalog.Version(strings.TrimPrefix(node.Status.NodeInfo.KubeletVersion, "v")).Compare(version) != 0 || !kube.Ready(node) {
		return reason.Waiting(CodeNodeNotReady, "kubelet %s has yet to report node %s ready", version, node.Name)
	}
	return nil
}

func (n Node) get(ctx context.Context) (*kube.Client, *corev1.Node, error) {
	client, name, err := connect(n.Unit)
	if err != nil {
		return nil, nil, err
	}
	node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read node %s: %w", name, err)
	}
	return client, node, nil
}

// Suits is upgrade.Upgrader's. The agent's plan has what the options last said.
func (n Node) Suits(ctx context.Context, version catalog.Version) error {
	plan, err := n.Plan(ctx)
	if err != nil || plan.Host.OnCgroupV1 {
		return nil //nolint:nilerr // kubelet's dry run would object too, if less plainly.
	}
	return n.machine().CheckCgroups(string(version))
}
