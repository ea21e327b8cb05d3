package coredns

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/reason"
	"leadline/lib/kube/workload"
)

const (
	// CodeUnavailable means that no CoreDNS pod is ready yet.
	CodeUnavailable reason.Code = "dns-unavailable"
	// CodeCrashing means that a CoreDNS pod keeps exiting.
	CodeCrashing reason.Code = "dns-crashing"
)

// Available returns nil when a pod answers and none keeps crashing. It does not wait.
func Available(ctx context.Context, census *workload.Monitor) error {
	switch standing, err := census.Examine(ctx, System()); {
	case standing.Trouble == workload.Crashing:
		return reason.Blocked(CodeCrashing, "CoreDNS %s", standing.Text).
			WithFix("kubectl -n kube-system logs %s", standing.Culprit.Name).WithDetail("%s", standing.Detail())
	case err != nil || standing.Serving:
		return err
	case standing.Culprit != nil:
		return reason.Waiting(CodeUnavailable, "CoreDNS %s", standing.Text).WithDetail("%s", standing.Detail())
	}
	return whyNoPods(ctx, census.Client)
}

func whyNoPods(ctx context.Context, client kubernetes.Interface) error {
	deployment, err := client.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return reason.Waiting(CodeUnavailable, "CoreDNS waits for the leading master to create it")
	} else if err != nil {
		return fmt.Errorf("cannot read CoreDNS's Deployment: %w", err)
	}
	if replicas := deployment.Spec.Replicas; replicas != nil && *replicas == 0 {
		return reason.Blocked(CodeUnavailable, "CoreDNS is scaled to 0").WithFix("kubectl -n kube-system scale deployment coredns --replicas 2")
	}
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return reason.Waiting(CodeUnavailable, "CoreDNS gets no pod: %s", condition.Message).WithDetail("%s", condition.Message)
		}
	}
	return reason.Waiting(CodeUnavailable, "CoreDNS waits for the controller manager to create its pods")
}
