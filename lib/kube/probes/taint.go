package probes

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/kube"
)

// BrokenTaint keeps new pods off a node whose pods do not work. It evicts none.
const BrokenTaint = kube.Prefix + "broken"

// Taint puts BrokenTaint on the nodes that are to have it, and takes it off the others.
func Taint(ctx context.Context, client kubernetes.Interface, nodes []*corev1.Node) error {
	shunned := shun(nodes)
	for _, node := range nodes {
		want := slices.Contains(shunned, node)
		if want == slices.ContainsFunc(node.Spec.Taints, isOurs) {
			continue
		}
		node = node.DeepCopy()
		if node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isOurs); want {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: BrokenTaint, Effect: corev1.TaintEffectNoSchedule})
		}
		if err := update(ctx, client, node); err != nil {
			return fmt.Errorf("cannot change the taints of node %s: %w", node.Name, err)
		}
	}
	return nil
}

// update leaves a Node that has changed meanwhile to the next call.
func update(ctx context.Context, client kubernetes.Interface, node *corev1.Node) error {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	if _, err := client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{}); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func isOurs(t corev1.Taint) bool { return t.Key == BrokenTaint }

// shun returns the broken nodes of each pool in which at least as many others take pods. Where more
// are broken the cause is likely a shared one, and pods that half work are better than none.
func shun(nodes []*corev1.Node) (shunned []*corev1.Node) {
	broken, sound := map[string][]*corev1.Node{}, map[string]int{}
	for _, node := range nodes {
		switch pool := poolOf(node); {
		case !kube.Ready(node) || node.Spec.Unschedulable:
		case kube.Condition(node, Condition).Status == corev1.ConditionFalse:
			broken[pool] = append(broken[pool], node)
		default:
			sound[pool]++
		}
	}
	for pool, members := range broken {
		if len(members) <= sound[pool] {
			shunned = append(shunned, members...)
		}
	}
	return shunned
}

// poolOf names the nodes that can take each other's pods: those with the same taints.
func poolOf(node *corev1.Node) string {
	var taints []string
	for _, taint := range node.Spec.Taints {
		if !isOurs(taint) && taint.Effect != corev1.TaintEffectPreferNoSchedule {
			taints = append(taints, taint.ToString())
		}
	}
	slices.Sort(taints)
	return fmt.Sprint(taints)
}
