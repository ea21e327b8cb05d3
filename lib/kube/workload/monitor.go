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
	// Pod is the one with the gravest Obstacle, if any has one.
	Pod *corev1.Pod
	Obstacle
}

// Detail is that of a reason.
func (s Readiness) Detail() string {
	return fmt.Sprintf("pod %s/%s %s", s.Pod.Namespace, s.Pod.Name, s.Text)
}

func (m *Monitor) list(ctx context.Context) error {
	if m.pods != nil {
		return nil
	}
	var apps []string
	for _, system := range m.Systems {
		apps = append(apps, system.Labels()[appLabel])
	}
	selector := fmt.Sprintf("%s in (%s)", appLabel, strings.Join(apps, ","))
	pods, err := m.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: selector, ResourceVersion: kube.Recent})
	if err == nil {
		m.pods = pods
	}
	return err
}

// Examine looks at the pods of one of the Systems.
func (m *Monitor) Examine(ctx context.Context, s System) (Readiness, error) {
	var state Readiness
	if err := m.list(ctx); err != nil {
		return state, fmt.Errorf("cannot list the pods of %s: %w", s.Name, err)
	}
	for _, pod := range m.podsOf(s) {
		if Ready(&pod) {
			state.Serving = true
		} else if obstacle := Diagnose(ctx, m.Client, &pod); state.Pod == nil || obstacle.Trouble > state.Trouble {
			state.Obstacle, state.Pod = obstacle, &pod
		}
	}
	return state, nil
}

// podsOf leaves out those on their way out.
func (m *Monitor) podsOf(s System) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(m.pods.Items), func(pod corev1.Pod) bool {
		leaving := pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
		return leaving || !s.Owns(pod)
	})
}

// ServesNow lists the pods anew, and reports whether a pod of the System is ready.
func (m *Monitor) ServesNow(ctx context.Context, s System) bool {
	m.pods = nil
	return m.list(ctx) == nil && slices.ContainsFunc(m.podsOf(s), func(pod corev1.Pod) bool { return Ready(&pod) })
}

// Available returns nil if a pod is ready, and otherwise a note: the cluster works without.
func (m *Monitor) Available(ctx context.Context, s System, code reason.Code) error {
	switch state, err := m.Examine(ctx, s); {
	case err != nil || state.Serving:
		return err
	case state.Pod == nil:
		return reason.Note(code, "%s has no pod yet", s.Name)
	default:
		return reason.Note(code, "%s %s", s.Name, state.Text).WithDetail("%s", state.Detail())
	}
}
