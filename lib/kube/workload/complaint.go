package workload

import (
	"cmp"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Complaint returns what kubelet says against a pod in its status, or "".
func Complaint(pod *corev1.Pod) string {
	for _, status := range pod.Status.ContainerStatuses {
		waiting, ended := status.State.Waiting, cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
		switch {
		case pod.DeletionTimestamp != nil:
		case ended != nil && ended.Message != "" && status.State.Running == nil:
			return ended.Message
		case waiting != nil && waiting.Message != "":
			return waiting.Message
		}
	}
	if pod.DeletionTimestamp != nil {
		return ""
	}
	return pod.Status.Message
}

var (
	// identifier is what differs from one pod's error to the next one's.
	identifier = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{64}|kube-api-access-\w{5}`)
	quoting    = strings.NewReplacer(`\`, "", `"`, "")
)

// Plain returns an error's text without its quotes, and without what differs from one pod to the next.
func Plain(message string) string {
	return quoting.Replace(identifier.ReplaceAllString(message, "*"))
}

// Gist returns the end of a long chain of errors, which is where its cause is.
func Gist(message string) string {
	const enough = 90
	message, _, _ = strings.Cut(Plain(message), "\n")
	// kubelet describes a volume at length, and then sets its error apart like this.
	if _, cause, found := strings.Cut(message, ") : "); found {
		message = cause
	}
	links := strings.Split(strings.TrimSuffix(strings.TrimRight(message, ": "), ": unknown"), ": ")
	gist := links[len(links)-1]
	for i := len(links) - 2; i >= 0 && (len(links[i])+len(gist) < enough || i == len(links)-2 && len(gist) < enough/3); i-- {
		if strings.HasPrefix(links[i], "rpc error") {
			break
		}
		gist = links[i] + ": " + gist
	}
	if _, cause, wrapped := strings.Cut(gist, " desc = "); wrapped {
		return cause
	}
	return gist
}
