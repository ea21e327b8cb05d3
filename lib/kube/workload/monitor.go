package workload

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/reason"
	"leadline/lib/kube"
)

// startGrace is how long a workload may take to become ready before that is worth a remark.
// metrics-server, the slowest, is not ready until it has asked every kubelet once.
const startGrace = 90 * time.Second

// Monitor tells how the pods of some Systems are doing, from one list of them all.
type Monitor struct {
	Client  kubernetes.Interface
	Systems []System
	// Now is the clock. Nil is the machine's.
	Now  func() time.Time
	pods *corev1.PodList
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

// Available returns nil if a pod is ready, and otherwise a note: the cluster works without.
// The note is quiet while the workload may be merely starting.
func (m *Monitor) Available(ctx context.Context, s System, code reason.Code) error {
	state, err := m.Examine(ctx, s)
	if err != nil || state.Serving {
		return err
	}
	if state.Pod == nil {
		return m.quietSince(m.createdAt(ctx, s), reason.Note(code, "%s has no pod yet", s.Name))
	}
	note := reason.Note(code, "%s %s", s.Name, state.Text).WithDetail("%s", state.Detail())
	if state.Trouble >= NoImage {
		return note
	}
	return m.quietSince(unreadySince(state.Pod), note)
}

// Required is Available for a workload that the operator has asked for. It waits while that may be merely starting, and then blocks.
func (m *Monitor) Required(ctx context.Context, s System, code reason.Code) error {
	state, err := m.Examine(ctx, s)
	switch {
	case err != nil || state.Serving:
		return err
	case state.Pod == nil:
		return reason.Waiting(code, "%s has no pod yet, and needs a node that takes pods", s.Name)
	}
	cause := reason.Blocked(code, "%s %s", s.Name, state.Text).WithDetail("%s", state.Detail())
	switch starting := m.quietSince(unreadySince(state.Pod), cause).Quiet; {
	case starting && state.Trouble == NoImage:
		// Its node imports the image only now.
		return reason.Waiting(code, "%s is starting on %s", s.Name, state.Pod.Spec.NodeName)
	case starting:
		return cause.At(reason.LevelWaiting)
	case state.Trouble == NoImage:
		return cause.WithFix("upgrade that node's charm and payload")
	}
	return cause
}

func (m *Monitor) quietSince(began time.Time, note *reason.Reason) *reason.Reason {
	now := time.Now
	if m.Now != nil {
		now = m.Now
	}
	if now().Sub(began).Abs() < startGrace {
		return note.Quietly()
	}
	return note
}

// createdAt returns the zero time for a Deployment that cannot be read.
func (m *Monitor) createdAt(ctx context.Context, s System) time.Time {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	deployment, err := m.Client.AppsV1().Deployments(s.Namespace).Get(ctx, s.Name, metav1.GetOptions{})
	if err != nil {
		return time.Time{}
	}
	return deployment.CreationTimestamp.Time
}

// unreadySince counts an old pod from when it stopped being ready, as at a reboot.
func unreadySince(pod *corev1.Pod) time.Time {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.LastTransitionTime.After(pod.CreationTimestamp.Time) {
			return c.LastTransitionTime.Time
		}
	}
	return pod.CreationTimestamp.Time
}
