package workload

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/reason"
	"leadline/lib/kube"
)

// Monitor tells how the pods of some Systems are doing, from one list of them all.
type Monitor struct {
	Client  kubernetes.Interface
	Systems []System
	pods    *corev1.PodList
}

// Readiness is how the pods of a workload are doing.
type Readiness struct {
	// Serving is whether any is ready.
	Serving bool
	// Culprit is the pod with the gravest Obstacle, if any has one.
	Culprit *corev1.Pod
	Obstacle
}

// Detail is that of a reason.
func (s Readiness) Detail() string {
	return fmt.Sprintf("pod %s/%s %s", s.Culprit.Namespace, s.Culprit.Name, s.Text)
}

func (c *Monitor) take(ctx context.Context) error {
	if c.pods != nil {
		return nil
	}
	var apps []string
	for _, system := range c.Systems {
		apps = append(apps, system.Labels()[appLabel])
	}
	selector := fmt.Sprintf("%s in (%s)", appLabel, strings.Join(apps, ","))
	pods, err := c.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: selector, ResourceVersion: kube.Recent})
	if err == nil {
		c.pods = pods
	}
	return err
}

// Examine looks at the pods of one of the Systems.
func (c *Monitor) Examine(ctx context.Context, s System) (Readiness, error) {
	var standing Readiness
	if err := c.take(ctx); err != nil {
		return standing, fmt.Errorf("cannot list the pods of %s: %w", s.Name, err)
	}
	for _, pod := range c.podsOf(s) {
		if Ready(&pod) {
			standing.Serving = true
		} else if obstacle := Diagnose(ctx, c.Client, &pod); standing.Culprit == nil || obstacle.Trouble > standing.Trouble {
			standing.Obstacle, standing.Culprit = obstacle, &pod
		}
	}
	return standing, nil
}

// podsOf leaves out those on their way out.
func (c *Monitor) podsOf(s System) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(c.pods.Items), func(pod corev1.Pod) bool {
		leaving := pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
		return leaving || pod.Namespace != s.Namespace || pod.Labels[appLabel] != s.Labels()[appLabel]
	})
}

// ServesNow takes the list anew, and reports whether a pod of the System is ready.
func (c *Monitor) ServesNow(ctx context.Context, s System) bool {
	c.pods = nil
	return c.take(ctx) == nil && slices.ContainsFunc(c.podsOf(s), func(pod corev1.Pod) bool { return Ready(&pod) })
}

// Available returns nil if a pod is ready, and otherwise a note: the cluster works without.
func (c *Monitor) Available(ctx context.Context, s System, code reason.Code) error {
	switch standing, err := c.Examine(ctx, s); {
	case err != nil || standing.Serving:
		return err
	case standing.Culprit == nil:
		return reason.Note(code, "%s has no pod yet", s.Name)
	default:
		return reason.Note(code, "%s %s", s.Name, standing.Text).WithDetail("%s", standing.Detail())
	}
}
