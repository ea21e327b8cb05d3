// Package workload builds the pods that Leadline itself runs, and says what
// keeps one from running.
package workload

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Confined returns a security context that meets the "restricted" Pod Security level.
func Confined() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsNonRoot:             new(true),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

// Ready reports whether a pod is ready.
func Ready(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Trouble is a kind of obstacle. Graver ones are greater.
type Trouble int

// The kinds of obstacle.
const (
	Starting Trouble = iota
	Unschedulable
	Stuck
	NoImage
	Crashing
)

// Obstacle is why a pod is not ready.
type Obstacle struct {
	Trouble Trouble
	// Text continues a sentence that begins with the workload's name.
	Text string
}

// Diagnose says why a pod that is not ready is not.
func Diagnose(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) Obstacle {
	node := pod.Spec.NodeName
	if node == "" {
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
				why, _, _ := strings.Cut(c.Message, ". ") // The rest is about preemption.
				return Obstacle{Unschedulable, "cannot be scheduled: " + why}
			}
		}
		return Obstacle{Starting, "waits for the scheduler"}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if obstacle, found := containerObstacle(pod, status); found {
			return obstacle
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return Obstacle{Stuck, fmt.Sprintf("failed on %s: %s", node, cmp.Or(pod.Status.Message, pod.Status.Reason))}
	}
	if warning := LastWarning(ctx, client, pod); warning != "" {
		return Obstacle{Stuck, fmt.Sprintf("is not ready on %s: %s", node, warning)}
	}
	return Obstacle{Starting, "is starting on " + node}
}

func containerObstacle(pod *corev1.Pod, status corev1.ContainerStatus) (Obstacle, bool) {
	node := pod.Spec.NodeName
	waiting := cmp.Or(status.State.Waiting, &corev1.ContainerStateWaiting{})
	ended := status.State.Terminated
	final := pod.Spec.RestartPolicy == corev1.RestartPolicyNever
	switch {
	case waiting.Reason == "CrashLoopBackOff", ended != nil && !status.Ready && (status.RestartCount > 1 || final):
		ended = cmp.Or(ended, status.LastTerminationState.Terminated, &corev1.ContainerStateTerminated{})
		output := strings.TrimSpace(ended.Message)
		why := cmp.Or(output[strings.LastIndex(output, "\n")+1:], fmt.Sprintf("%s, exit status %d", ended.Reason, ended.ExitCode))
		return Obstacle{Crashing, fmt.Sprintf("crashes on %s: %s", node, why)}, true
	case waiting.Reason == "ErrImageNeverPull":
		return Obstacle{NoImage, fmt.Sprintf("lacks image %s on %s", status.Image, node)}, true
	case strings.Contains(waiting.Reason, "Image"):
		return Obstacle{NoImage, fmt.Sprintf("cannot pull image %s on %s: %s", status.Image, node, waiting.Message)}, true
	case strings.HasSuffix(waiting.Reason, "Error"):
		return Obstacle{Stuck, fmt.Sprintf("cannot start on %s: %s", node, waiting.Message)}, true
	}
	return Obstacle{}, false
}

// LastWarning reads an object's events, the only place that tells of a failed sandbox, mount or allocation.
func LastWarning(ctx context.Context, client kubernetes.Interface, object metav1.Object) string {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	events, err := client.CoreV1().Events(object.GetNamespace()).List(ctx, metav1.ListOptions{
		FieldSelector: "type=Warning,reason!=FailedScheduling,involvedObject.uid=" + string(object.GetUID()),
	})
	if err != nil || len(events.Items) == 0 {
		return ""
	}
	last := slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	if _, cause, wrapped := strings.Cut(last.Message, " desc = "); wrapped {
		return cause
	}
	return last.Message
}
