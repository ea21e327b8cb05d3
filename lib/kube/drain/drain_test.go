package drain

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"leadline/lib/base/reason"
)

func pod(meta metav1.ObjectMeta, phase corev1.PodPhase) *corev1.Pod {
	meta.Namespace = "shop"
	return &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{NodeName: "n1"}, Status: corev1.PodStatus{Phase: phase}}
}

func running(name string) *corev1.Pod {
	return pod(metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}}}, corev1.PodRunning)
}

func step(ctx context.Context, client *fake.Clientset, consent Consent) ([]string, error) {
	pods, err := Pods(ctx, client, "n1")
	if err != nil {
		return nil, err
	}
	return Step(ctx, client, pods, consent)
}

func run(ctx context.Context, client *fake.Clientset) error {
	return Run(ctx, client, func(ctx context.Context) ([]corev1.Pod, error) { return Pods(ctx, client, "n1") }, Consent{})
}

// node is a client with a node's rights, whose evictions delete the pod unless answer refuses.
func node(t *testing.T, answer func(pod string) error, pods ...runtime.Object) *fake.Clientset {
	client := fake.NewSimpleClientset(pods...)
	client.PrependReactor("*", "*", func(action k8stesting.Action) (bool, runtime.Object, error) {
		if list, ok := action.(k8stesting.ListAction); ok && action.Matches("list", "pods") && list.GetListRestrictions().Fields.String() == "spec.nodeName=n1" {
			return false, nil, nil
		}
		if action.GetSubresource() != "eviction" {
			t.Errorf("a node may not do %v", action)
			return false, nil, nil
		}
		name := action.(k8stesting.CreateAction).GetObject().(*policyv1.Eviction).Name
		if err := answer(name); err != nil {
			return true, nil, err
		}
		return true, nil, client.Tracker().Delete(action.GetResource(), "shop", name)
	})
	return client
}

func overBudget() error {
	err := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{
		{Type: policyv1.DisruptionBudgetCause, Message: "The disruption budget db needs 2 healthy pods and has 2 currently"},
	}
	return err
}

func TestStepEvictsOnlyWhatShouldGo(t *testing.T) {
	var evicted []string
	tolerating := func(name string, toleration corev1.Toleration) *corev1.Pod {
		p := running(name)
		p.Spec.Tolerations = []corev1.Toleration{toleration}
		return p
	}
	client := node(t, func(pod string) error { evicted = append(evicted, pod); return nil },
		tolerating("web", corev1.Toleration{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists}),
		tolerating("anywhere", corev1.Toleration{Operator: corev1.TolerationOpExists}),
		pod(metav1.ObjectMeta{Name: "stopping", DeletionTimestamp: new(metav1.Now())}, corev1.PodRunning),
		pod(metav1.ObjectMeta{Name: "done"}, corev1.PodSucceeded),
		pod(metav1.ObjectMeta{Name: "failed"}, corev1.PodFailed),
		pod(metav1.ObjectMeta{Name: "mirror", Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "x"}}, corev1.PodRunning),
		pod(metav1.ObjectMeta{Name: "daemon", OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}}, corev1.PodRunning))
	left, err := step(t.Context(), client, Consent{})
	if diff := cmp.Diff([][]string{{"web"}, {"shop/stopping", "shop/web"}}, [][]string{evicted, left}); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestStepSaysWhatRefuses(t *testing.T) {
	for want, refusal := range map[string]error{
		"waiting: cannot evict shop/db: disruption budget db needs 2 healthy pods and has 2 currently": overBudget(),
		"waiting: cannot evict shop/db: a webhook says no":                                             errors.New("a webhook says no"),
		"blocked: cannot evict shop/db, which has several disruption budgets: keep one": apierrors.NewInternalError(
			errors.New("this pod has more than one PodDisruptionBudget")),
	} {
		client := node(t, func(pod string) error {
			return map[string]error{"db": refusal, "gone": apierrors.NewNotFound(corev1.Resource("pods"), pod)}[pod]
		}, running("db"), running("gone"))
		left, err := step(t.Context(), client, Consent{})
		if cause := reason.Of(err); cause == nil || string(cause.Level)+": "+cause.Line() != want || strings.Join(left, " ") != "shop/db" {
			t.Errorf("got %v and %v, want shop/db and %q", left, err, want)
		}
	}
}

func TestRunWaitsForTheBudget(t *testing.T) {
	refusals := []error{overBudget(), nil}
	client := node(t, func(string) (err error) { err, refusals = refusals[0], refusals[1:]; return err }, running("db"))
	if err := run(t.Context(), client); err != nil || len(refusals) > 0 {
		t.Errorf("got %v with %d answers unused", err, len(refusals))
	}
}

func TestRunKeepsTheCauseWhenTimeRunsOut(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	tries := 0
	client := node(t, func(string) error {
		if tries++; tries == 1 {
			return overBudget()
		}
		cancel()
		return ctx.Err()
	}, running("db"))
	if cause := reason.Of(run(ctx, client)); cause == nil || cause.Code != CodeBudget {
		t.Errorf("got %v, want the budget", cause)
	}
}

func TestCordonWritesOnlyAChange(t *testing.T) {
	client := fake.NewSimpleClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}})
	for _, step := range []struct {
		on    bool
		calls int
	}{{false, 1}, {true, 2}, {true, 1}, {false, 2}} {
		client.ClearActions()
		if err := Cordon(t.Context(), client, "n1", step.on); err != nil || len(client.Actions()) != step.calls {
			t.Fatalf("%+v: got %v after %v", step, err, client.Actions())
		}
		if got, err := client.CoreV1().Nodes().Get(t.Context(), "n1", metav1.GetOptions{}); err != nil || got.Spec.Unschedulable != step.on {
			t.Fatalf("%+v: got %v, %v", step, got, err)
		}
	}
	if err := Cordon(t.Context(), client, "n2", true); !apierrors.IsNotFound(err) {
		t.Errorf("got %v for a node that is gone", err)
	}
}
