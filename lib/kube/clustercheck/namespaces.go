package clustercheck

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"leadline/lib/kube"
)

// namespacesGo leaves out those that wait for their own contents, or in a queue that moves.
func (c *Checker) namespacesGo(ctx context.Context) *failure {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	list, err := c.Client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Terminating", ResourceVersion: kube.Recent})
	if err != nil {
		return &failure{step: "cannot list the namespaces", err: err}
	}
	deleted := slices.DeleteFunc(list.Items, func(namespace corev1.Namespace) bool {
		return namespace.DeletionTimestamp == nil || !slices.Contains(namespace.Spec.Finalizers, corev1.FinalizerKubernetes)
	})
	var queued []types.UID
	for _, namespace := range deleted {
		// The controller gives a namespace conditions once it has been through it.
		if len(namespace.Status.Conditions) == 0 {
			queued = append(queued, namespace.UID)
		}
	}
	c.namespaces.see(queued)
	for _, namespace := range deleted {
		err := deletionError(namespace)
		if time.Since(namespace.DeletionTimestamp.Time) >= patience && (err != nil || c.namespaces.still(namespace.UID) >= roundEvery) {
			return &failure{step: "deleted namespaces do not go away", err: err, program: controllerManager, since: namespace.DeletionTimestamp.Time}
		}
	}
	return nil
}

// deletionError returns what the controller has met, unless that is a user's policy or a pod that is slow to end.
func deletionError(namespace corev1.Namespace) error {
	for _, condition := range namespace.Status.Conditions {
		theirs := strings.Contains(condition.Message, "denied") || strings.Contains(condition.Message, "unexpected items still remain")
		if condition.Type == corev1.NamespaceDeletionContentFailure && condition.Status == corev1.ConditionTrue && !theirs {
			return errors.New(condition.Message)
		}
	}
	return nil
}
