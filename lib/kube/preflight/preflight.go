// Package preflight finds what in a running cluster speaks against an upgrade.
// Each check returns one line for each finding.
package preflight

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/charm/upgrade"
	"leadline/lib/kube"
	"leadline/lib/kube/drain"
	"leadline/lib/release/catalog"
)

// Nodes finds those that are not ready. A machine that is off cannot say so itself.
func Nodes(ctx context.Context, client kubernetes.Interface) ([]string, error) {
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot list the Nodes: %w", err)
	}
	var found []string
	for i := range nodes.Items {
		if node := &nodes.Items[i]; !kube.Ready(node) {
			found = append(found, fmt.Sprintf("node %s is not ready", node.Name))
		}
	}
	return found, nil
}

// Budgets finds the disruption budgets that would hold a drain.
func Budgets(ctx context.Context, client kubernetes.Interface) ([]string, error) {
	budgets, err := client.PolicyV1().PodDisruptionBudgets("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot list the disruption budgets: %w", err)
	}
	var found []string
	for _, budget := range budgets.Items {
		if budget.Status.CurrentHealthy > 0 && budget.Status.DisruptionsAllowed == 0 {
			found = append(found, fmt.Sprintf("disruption budget %s/%s lets no pod be evicted", budget.Namespace, budget.Name))
		}
	}
	return found, nil
}

// Evicted returns the pods that draining every worker would evict, with no more of each than Drain reads.
func Evicted(ctx context.Context, client kubernetes.Interface) (pods []corev1.Pod, err error) {
	workers, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: "!" + kube.ControlPlaneLabel})
	if err != nil {
		return nil, fmt.Errorf("cannot list the workers: %w", err)
	}
	onWorker := map[string]bool{}
	for _, node := range workers.Items {
		onWorker[node.Name] = true
	}
	err = kube.EachPod(ctx, client, func(pod corev1.Pod) {
		if !drain.Stays(pod) && onWorker[pod.Spec.NodeName] {
			pods = append(pods, corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, OwnerReferences: pod.OwnerReferences, DeletionTimestamp: pod.DeletionTimestamp},
				Spec: corev1.PodSpec{NodeName: pod.Spec.NodeName, Volumes: slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
					return v.EmptyDir == nil && v.PersistentVolumeClaim == nil
				})},
			})
		}
	})
	if err != nil {
		return nil, fmt.Errorf("cannot list the workers' pods: %w", err)
	}
	return pods, nil
}

// Drain finds what evicting these pods would destroy without consent, and which of them could run nowhere else.
func Drain(ctx context.Context, client kubernetes.Interface, pods []corev1.Pod, limits upgrade.Limits) (found upgrade.Findings, err error) {
	for _, loss := range Consent(limits).Losses(pods) {
		found.Doubts = append(found.Doubts, loss.Error())
	}
	pinned, err := drain.Pinned(ctx, client, pods)
	found.Pinned = drain.Names(pinned)
	return found, err
}

// Consent returns what the operator lets an upgrade's drain destroy.
func Consent(limits upgrade.Limits) drain.Consent {
	return drain.Consent{Force: limits.Force, DeleteEmptyDirData: limits.DeleteEmptyDirData}
}

var label = regexp.MustCompile(`(\w+)="([^"]*)"`)

// RemovedAPIs finds those that a version no longer serves, and that this API
// server has been asked for since it started.
func RemovedAPIs(ctx context.Context, client kubernetes.Interface, version catalog.Version) ([]string, error) {
	metrics, err := client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot read which APIs are in use: %w", err)
	}
	var found []string
	for line := range strings.Lines(string(metrics)) {
		if !strings.HasPrefix(line, "apiserver_requested_deprecated_apis{") {
			continue
		}
		labels := map[string]string{}
		for _, pair := range label.FindAllStringSubmatch(line, -1) {
			labels[pair[1]] = pair[2]
		}
		if removed := labels["removed_release"]; removed != "" && version.Ahead(catalog.Version(removed)) >= 0 {
			api := strings.TrimPrefix(labels["group"]+"/"+labels["version"], "/")
			found = append(found, fmt.Sprintf("a client uses %s of %s, which %s removes", labels["resource"], api, removed))
		}
	}
	return slices.Compact(found), nil
}
