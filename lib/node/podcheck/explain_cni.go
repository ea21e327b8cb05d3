package podcheck

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/base/reason"
	"leadline/lib/kube/workload"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/podnet"
)

// cniArrival is how long the operator's CNI has for each of its steps: to get a pod here, and to write its configuration.
const cniArrival = 30 * time.Second

// brokenCNI blames the operator's own CNI, if that is not all there.
func (c *Checker) brokenCNI(context.Context, failure) *reason.Reason {
	if !c.OwnCNI {
		return nil
	}
	return c.cniFault()
}

// cniFault tells apart a CNI that is not installed, one whose pod does not run, and one that has left no configuration.
func (c *Checker) cniFault() *reason.Reason {
	pods := slices.DeleteFunc(c.Pods(), func(pod *corev1.Pod) bool { return !installsCNI(pod) })
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	for _, pod := range pods {
		if !workload.Ready(pod) {
			return notRunning(pod)
		}
	}
	switch _, err := podnet.FileInEffect(c.Paths); {
	case err == nil:
		return nil
	case len(pods) == 0:
		return overdue(c.since, cniArrival, reason.Blocked(diagnose.CodeCNIMissing, "no CNI is installed on this node").
			WithFix("give the master its manifest or chart in addons").
			WithDetail("%s is empty, and no pod on the machine's network mounts it. A CNI's pods must tolerate every NoSchedule taint.", podnet.ConfigFolder))
	}
	return overdue(readySince(pods[0]), cniArrival,
		reason.Blocked(diagnose.CodeCNIUnconfigured, "the CNI's pod %s runs, and %s is empty", pods[0].Name, podnet.ConfigFolder).WithFix("see its log").
			WithDetail("kubectl --namespace %s logs %s --all-containers", pods[0].Namespace, pods[0].Name))
}

// installsCNI knows a CNI's pod by what each of them needs: the machine's network, and its folder of configurations.
func installsCNI(pod *corev1.Pod) bool {
	return pod.Spec.HostNetwork && pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded &&
		slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.HostPath != nil && slices.Contains([]string{podnet.ConfigFolder, path.Dir(podnet.ConfigFolder)}, path.Clean(v.HostPath.Path))
		})
}

func notRunning(pod *corev1.Pod) *reason.Reason {
	cause := func(why string) *reason.Reason {
		return reason.Blocked(diagnose.CodeCNINotRunning, "the CNI's pod %s %s", pod.Name, why).
			WithDetail("kubectl --namespace %s describe pod %s", pod.Namespace, pod.Name)
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting, ended := status.State.Waiting, cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
		switch {
		case status.Ready:
		case waiting != nil && strings.Contains(waiting.Reason, "Image"):
			return cause("cannot get its image " + status.Image)
		case ended != nil && ended.ExitCode != 0 && status.RestartCount > 1:
			return cause("keeps failing: " + cmp.Or(workload.Gist(strings.TrimSpace(ended.Message)), fmt.Sprintf("%s exits with %d", status.Name, ended.ExitCode)))
		case waiting != nil && waiting.Message != "" && ended == nil:
			return cause("does not start: " + workload.Gist(waiting.Message))
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return cause("has failed: " + workload.Gist(pod.Status.Message))
	}
	return overdue(readySince(pod), stuckAfter, cause("is not ready"))
}

// readySince returns when a pod last became ready, or ceased to be.
func readySince(pod *corev1.Pod) time.Time {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.LastTransitionTime.Time
		}
	}
	return pod.CreationTimestamp.Time
}

// overdue has a cause wait until it has lasted too long.
func overdue(since time.Time, patience time.Duration, cause *reason.Reason) *reason.Reason {
	if time.Since(since) < patience {
		return cause.At(reason.LevelWaiting)
	}
	return cause
}
