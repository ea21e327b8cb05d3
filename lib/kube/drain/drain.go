// Package drain empties a node of its pods. It needs no more than the node's
// own certificate allows, so it reads neither DaemonSets nor disruption budgets.
package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/kube/localstorage"
)

const (
	// CodeBudget means that a disruption budget keeps a pod on the node for now.
	CodeBudget reason.Code = "drain-budget"
	// CodeRefused means that the API refuses to evict a pod, for another cause.
	CodeRefused reason.Code = "drain-refused"
	// CodePodsLeft means that pods were still on the node when the time ran out.
	CodePodsLeft reason.Code = "drain-pods-left"
)

const (
	// evictionTime bounds one Step's evictions. The server may ask the client to
	// try again in ten seconds, which it would do unseen.
	evictionTime = 3 * time.Second
	interval     = 500 * time.Millisecond
	atOnce       = 16
)

// Cordon keeps new pods off a node, or lets them on again. It writes only a change.
func Cordon(ctx context.Context, client kubernetes.Interface, node string, on bool) error {
	nodes := client.CoreV1().Nodes()
	current, err := nodes.Get(ctx, node, metav1.GetOptions{})
	if err == nil && current.Spec.Unschedulable != on {
		_, err = nodes.Patch(ctx, node, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, on), metav1.PatchOptions{})
	}
	if err != nil {
		return fmt.Errorf("cannot set whether node %s takes pods: %w", node, err)
	}
	return nil
}

// Pods returns those that a drain of the node is about: all but each that Stays.
func Pods(ctx context.Context, client kubernetes.Interface, node string) ([]corev1.Pod, error) {
	list, err := client.CoreV1().Pods("").List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String(),
	})
	if err != nil {
		return nil, fmt.Errorf("cannot list the pods of node %s: %w", node, err)
	}
	return slices.DeleteFunc(list.Items, Stays), nil
}

// Step evicts what it can and does not wait. It returns the pods that are still
// there, as namespace/name; those that are only stopping cause no error. While
// one pod would lose more than the consent allows, it evicts none.
func Step(ctx context.Context, client kubernetes.Interface, pods []corev1.Pod, consent Consent) (left []string, err error) {
	if losses := consent.Losses(pods); len(losses) > 0 {
		return Names(pods), losses[0]
	}
	outcomes := make([]error, len(pods))
	ctx, cancel := context.WithTimeout(ctx, evictionTime)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, pod := range pods {
		if pod.DeletionTimestamp == nil {
			group.Go(func() error { outcomes[i] = evict(ctx, client, &pod); return nil })
		}
	}
	_ = group.Wait() // The errors are in outcomes.

	var cause *reason.Reason
	for i, pod := range pods {
		if apierrors.IsNotFound(outcomes[i]) {
			continue
		}
		name := nameOf(pod)
		left = append(left, name)
		if why := explain(name, outcomes[i]); why != nil && (cause == nil || why.Level == reason.LevelBlocked) {
			cause = why.WithDetail("%s: %v", name, outcomes[i])
		}
	}
	return left, cause.Err()
}

// Run repeats Step until list returns no pod. When ctx ends first, its error says what held the drain.
func Run(ctx context.Context, client kubernetes.Interface, list func(context.Context) ([]corev1.Pod, error), consent Consent) error {
	var cause error
	for {
		var left []string
		pods, err := list(ctx)
		if err == nil {
			left, err = Step(ctx, client, pods, consent)
		}
		switch {
		case err == nil && len(left) == 0:
			return nil
		case cause != nil && expired(ctx):
			// This Step was cut short, and the one before knows better.
		case err != nil:
			cause = err
		default:
			cause = reason.Waiting(CodePodsLeft, "pods are still stopping: %s", strings.Join(left, ", "))
		}
		if !loop.Sleep(ctx, interval) {
			return cause
		}
	}
}

// expired is also true just before the deadline, when the client already refuses to send.
func expired(ctx context.Context) bool {
	deadline, bounded := ctx.Deadline()
	return ctx.Err() != nil || bounded && time.Until(deadline) < interval/10
}

// Stays reports whether a drain leaves a pod alone, because it has finished, is about to, or would come straight back.
func Stays(pod corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOf(&pod)
	return mirror || localstorage.IsHelper(pod) || owner != nil && (owner.Kind == "DaemonSet" || slices.ContainsFunc(pod.Spec.Tolerations, toleratesCordon)) ||
		pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func toleratesCordon(t corev1.Toleration) bool {
	return (t.Key == "" || t.Key == corev1.TaintNodeUnschedulable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule) && t.Value == ""
}

func evict(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) error {
	return client.CoreV1().Pods(pod.Namespace).EvictV1(ctx, &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace},
		// A StatefulSet's next pod has the same name, and may be on another node.
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	})
}

// explain returns nil when the pod is going, by this eviction or otherwise.
func explain(pod string, err error) *reason.Reason {
	if err == nil || apierrors.IsConflict(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	if budget, held := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); held {
		return reason.Waiting(CodeBudget, "cannot evict %s: %s", pod, strings.Replace(budget.Message, "The disruption", "disruption", 1))
	}
	switch {
	case strings.Contains(err.Error(), "more than one PodDisruptionBudget"):
		return reason.Blocked(CodeRefused, "cannot evict %s, which has several disruption budgets", pod).WithFix("keep one")
	case errors.Is(err, context.DeadlineExceeded):
		return reason.Waiting(CodeRefused, "cannot evict %s: the API did not agree within %s", pod, evictionTime)
	}
	return reason.Waiting(CodeRefused, "cannot evict %s: %v", pod, err)
}
