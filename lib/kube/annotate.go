package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

// Annotate sets some annotations of a Node, and deletes those whose value is empty. With none it calls nothing.
func Annotate(ctx context.Context, client kubernetes.Interface, node string, values map[string]string) error {
	changes := map[string]*string{}
	for key, value := range values {
		if changes[key] = &value; value == "" {
			changes[key] = nil
		}
	}
	annotations, err := json.Marshal(changes)
	if err != nil || len(changes) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	_, err = client.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":%s}}`, annotations), metav1.PatchOptions{})
	return err
}

// Reannotate is Annotate for the values that a Node does not have yet.
func Reannotate(ctx context.Context, client kubernetes.Interface, node *corev1.Node, values map[string]string) error {
	maps.DeleteFunc(values, func(key, value string) bool { return node.Annotations[key] == value })
	return Annotate(ctx, client, node.Name, values)
}

// PodRanges returns the subnets of a Node's pods, one for each family.
func PodRanges(node *corev1.Node) []string {
	if len(node.Spec.PodCIDRs) == 0 && node.Spec.PodCIDR != "" {
		return []string{node.Spec.PodCIDR}
	}
	return node.Spec.PodCIDRs
}
