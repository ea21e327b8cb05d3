package cloudcontroller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"leadline/lib/kube"
)

// A controller manager takes up only the nodes that have its taint. kubelet sets
// none on a Node that the master made, so the master does, and only while the
// controller is ready: one that cannot start keeps no pod off any node.

const (
	uninitialized = "node.cloudprovider.kubernetes.io/uninitialized"
	// handedOver is the annotation that holds when the master set the taint.
	handedOver = kube.Prefix + "handed-to-cloud"
	// initialisation is how long the controller may take over a node.
	initialisation = time.Minute
)

func isUninitialized(taint corev1.Taint) bool { return taint.Key == uninitialized }

func tainted(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, isUninitialized) }

// listNodes returns the masters first.
func listNodes(ctx context.Context, client kubernetes.Interface) ([]corev1.Node, error) {
	list, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot list the Nodes: %w", err)
	}
	rank := func(node corev1.Node) int {
		if _, master := node.Labels[kube.ControlPlaneLabel]; master {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(list.Items, func(a, b corev1.Node) int { return rank(a) - rank(b) })
	return list.Items, nil
}

// handOver gives nodes their provider ID and the taint. Until the controller has
// initialised one, a master, it gets no other. It returns a node that waits, if any.
func handOver(ctx context.Context, client kubernetes.Interface, providerIDs map[string]string, now time.Time) (waiting string, since time.Time, err error) {
	nodes, err := listNodes(ctx, client)
	proven := slices.ContainsFunc(nodes, func(node corev1.Node) bool { return node.Annotations[handedOver] != "" && !tainted(&node) })
	for _, node := range nodes {
		handed := node.Annotations[handedOver]
		// OpenNebula's controller finds a node by what its kubelet reports.
		if handed == "" && providerIDs[node.Name] != "" && kube.Started(&node) && (proven || waiting == "") {
			handed = now.UTC().Format(time.RFC3339)
			err = cmp.Or(err, edit(ctx, client, node.Name, func(node *corev1.Node) {
				metav1.SetMetaDataAnnotation(&node.ObjectMeta, handedOver, handed)
				node.Spec.ProviderID = cmp.Or(node.Spec.ProviderID, providerIDs[node.Name])
				if !tainted(node) {
					node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: uninitialized, Value: "true", Effect: corev1.TaintEffectNoSchedule})
				}
			}))
		} else if !tainted(&node) {
			continue
		}
		if at, _ := time.Parse(time.RFC3339, handed); waiting == "" || at.Before(since) {
			waiting, since = node.Name, at
		}
	}
	return waiting, since, err
}

// takeBack lifts the taints that the master set and no controller is there to lift.
func takeBack(ctx context.Context, client kubernetes.Interface) error {
	nodes, err := listNodes(ctx, client)
	for _, node := range nodes {
		if node.Annotations[handedOver] != "" && tainted(&node) {
			err = cmp.Or(err, edit(ctx, client, node.Name, func(node *corev1.Node) {
				delete(node.Annotations, handedOver)
				node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isUninitialized)
			}))
		}
	}
	return err
}

func edit(ctx context.Context, client kubernetes.Interface, name string, change func(*corev1.Node)) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			change(node)
			_, err = client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot change node %s for the cloud controller: %w", name, err)
	}
	return nil
}
