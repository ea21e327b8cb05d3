package podcheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/kube/probes"
	"leadline/lib/kube/workload"
	"leadline/lib/machine/podnet"
	"leadline/lib/node/containerd"
)

const (
	// startEvery leaves time for a second pod, within the minute in which a fault must be in the status.
	startEvery = 42 * time.Second
	// kubeletRetry outlasts kubelet's wait before it tries a pod again.
	kubeletRetry = 25 * time.Second
	// startSoon is how long a starter lives once there is a doubt.
	startSoon = 6 * time.Second
	// A pod that only takes long is mentioned after slowAfter, or three times what the last took, and blocks after stuckAfter.
	slowAfter, stuckAfter = 14 * time.Second, 3 * time.Minute
)

// starter has one pod after another start and go.
type starter struct {
	*Checker
	started chan<- struct{}

	uid types.UID
	// These are when the pod was first seen, seen running, and seen going.
	seenAt, runningAt, goingAt time.Time
	// took is how long the last pod needed to start, and signs is how the machine looked then.
	took  time.Duration
	signs string
	// erred are the last two pods for which kubelet gave an error, since the last that ran.
	erred                      []types.UID
	absentSince, runtimeAwayAt time.Time
	// others are the users' sandboxes and pods that ran at the last look, and othersMovedAt is when that last changed.
	others        []string
	othersMovedAt time.Time
}

func (s *starter) tend(ctx context.Context) time.Duration {
	self, pod := s.self(), s.pod(probes.Starter)
	s.standing.Set(agentapi.Found(s.pressure(self), s.volumeFolder()))
	if !kube.Ready(self) || probes.Pressure(self).Type != "" {
		// Kubernetes knows already, and no pod is spent on it.
		s.uid, s.erred, s.absentSince = "", nil, time.Time{}
		s.start.Set(agentapi.Check{Known: s.start.Get().Known})
		return loop.Busy
	}
	if pod == nil {
		if s.absentSince = cmp.Or(s.absentSince, time.Now()); time.Since(s.absentSince) > absence {
			s.start.Set(agentapi.Found(untried()))
		}
		return loop.Busy
	}
	if s.absentSince = (time.Time{}); pod.UID != s.uid {
		s.uid, s.seenAt, s.runningAt, s.goingAt, s.signs = pod.UID, time.Now(), time.Time{}, time.Time{}, s.look()
	}
	switch {
	case pod.DeletionTimestamp != nil:
		s.goingAt = cmp.Or(s.goingAt, time.Now())
		s.await(ctx, pod, "a deleted pod does not go away", s.goingAt)
	case running(pod):
		return s.keep(ctx, pod)
	case pod.Status.Phase == corev1.PodSucceeded, pod.Status.Phase == corev1.PodFailed && !s.runningAt.IsZero():
		s.replace(ctx, pod) // It had started, and then had to give way.
	default:
		s.runningAt = time.Time{}
		// Another pod confirms the error sooner than kubelet's next try, and shows sooner that it has passed.
		failed := s.await(ctx, pod, "a new pod does not start", s.seenAt) || pod.Status.Phase == corev1.PodFailed
		if life := startSoon * time.Duration(len(s.erred)+1) / 2; failed && time.Since(s.seenAt) > life {
			s.replace(ctx, pod)
		}
	}
	return loop.Busy
}

func running(pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.Name == probes.Container && c.State.Running != nil
	})
}

// keep leaves a pod that runs to the steps, until the next is due.
func (s *starter) keep(ctx context.Context, pod *corev1.Pod) time.Duration {
	if s.runningAt.IsZero() {
		s.runningAt, s.took, s.erred = time.Now(), time.Since(s.seenAt), nil
		s.start.Set(agentapi.Found())
		loop.Nudge(s.started)
	}
	// On a slow machine, starting pods takes no more than a fifth of the time.
	life := max(startEvery, 4*s.took)
	if len(s.traffic.Get()[probes.Starter].Causes) > 0 || s.signs != s.look() || s.othersStuck() {
		life = max(startSoon, s.took)
	}
	if left := life - time.Since(s.runningAt); left > 0 {
		return min(left, loop.Calm)
	}
	s.replace(ctx, pod)
	return loop.Busy
}

// look sums up what decides how a new pod is set up.
func (s *starter) look() string {
	cni, _ := podnet.FileInEffect(s.Paths)
	signs := fmt.Sprint(cni, s.unwritableFolder() != nil)
	for _, file := range []string{cni, s.KubeletConfig} {
		if info, err := os.Stat(file); err == nil {
			signs += info.ModTime().String()
		}
	}
	return signs
}

// othersStuck reports whether a user's pod that came after the starter gets no sandbox. That may be its own fault: the next starter tells.
func (s *starter) othersStuck() bool {
	return slices.ContainsFunc(s.Pods(), func(pod *corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodPending && pod.CreationTimestamp.After(s.seenAt) && time.Since(pod.CreationTimestamp.Time) > max(startSoon, 2*s.took) &&
			!slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodReadyToStartContainers && c.Status == corev1.ConditionTrue
			})
	})
}

// await judges a pod that has yet to do what it should, and reports whether kubelet gives an error for it.
func (s *starter) await(ctx context.Context, pod *corev1.Pod, step string, since time.Time) (erring bool) {
	if time.Since(since) < 2*time.Second {
		return false
	}
	sandboxes, err := s.Sandboxes(ctx)
	if err != nil {
		s.runtimeAwayAt, s.erred = time.Now(), nil // Its own check names that, and what kubelet says meanwhile is a symptom.
		return false
	}
	since = slices.MaxFunc([]time.Time{since, s.runtimeAwayAt.Add(2 * time.Second)}, time.Time.Compare)
	f, waited := failure{step: step, role: probes.Starter, evidence: workload.Complaint(pod)}, time.Since(since)
	// A node that gets other pods through is only busy.
	if still := s.othersStill(sandboxes); waited < stuckAfter {
		waited = min(waited, still)
	}
	if f.evidence == "" {
		f.evidence = s.LastError(ctx, "kubelet", since.Add(-time.Second), string(pod.UID), pod.Namespace+"/"+pod.Name)
	}
	last, level := s.start.Get(), reason.LevelWaiting
	switch erring = f.evidence != ""; {
	case erring:
		f.err = errors.New(workload.Gist(f.evidence))
		if !slices.Contains(s.erred, pod.UID) {
			s.erred = append(s.erred[max(len(s.erred)-1, 0):], pod.UID)
		}
		// One error may be chance, and stands in the log until kubelet tries again.
		if len(s.erred) > 1 || waited > kubeletRetry {
			level = reason.LevelBlocked
		} else if waited < slowAfter {
			return true
		}
	case waited < max(slowAfter, 3*s.took) || len(last.Causes) > 0 && len(s.erred) > 0:
		return false
	default:
		f.err = errors.New("kubelet gives no error for it")
		if f.evidence = s.LastError(ctx, "kubelet", since); f.evidence != "" {
			f.err = errors.New("kubelet's last error is: " + workload.Gist(f.evidence))
		}
		if waited > stuckAfter {
			level = reason.LevelBlocked
		}
	}
	if s.settled() && (erring || len(last.Causes) == 0 || last.Causes[0].Level != level) {
		s.start.Set(steady(last, s.explain(ctx, f, level)))
	}
	return erring
}

// othersStill returns how long none of the users' pods has started or ended.
func (s *starter) othersStill(sandboxes []containerd.Sandbox) time.Duration {
	var others []string
	for _, sandbox := range sandboxes {
		if sandbox.Running && sandbox.Namespace != kube.ProbeNamespace {
			others = append(others, sandbox.ID)
		}
	}
	for _, pod := range s.Pods() {
		if pod.Status.Phase == corev1.PodRunning && pod.Namespace != kube.ProbeNamespace {
			others = append(others, string(pod.UID))
		}
	}
	if slices.Sort(others); !slices.Equal(others, s.others) {
		s.others, s.othersMovedAt = others, time.Now()
	}
	return time.Since(s.othersMovedAt)
}

// replace deletes a probe pod, and the leading master makes the next.
func (n Node) replace(ctx context.Context, pod *corev1.Pod) {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	err := n.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		slog.Warn("cannot delete a probe pod", "error", err)
	}
}
