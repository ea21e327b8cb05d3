package coredns

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"leadline/lib/base/reason"
	"leadline/lib/kube/workload"
)

func example() DNS {
	return DNS{Image: "leadline.local/coredns:1", Service: netip.MustParseAddr("10.96.0.10"), Domain: "example.test", Nodes: 2}
}

func TestReplicasAndBudgetFollowTheNodes(t *testing.T) {
	for nodes, want := range []struct {
		replicas int32
		budget   bool
	}{{1, false}, {1, false}, {2, false}, {2, true}} {
		d := example()
		d.Nodes = nodes
		set, err := d.Set()
		if err != nil {
			t.Fatal(err)
		}
		budget := slices.ContainsFunc(set.Typed, func(o runtime.Object) bool { _, is := o.(*policyv1.PodDisruptionBudget); return is })
		if replicas := *d.deployment().Spec.Replicas; replicas != want.replicas || budget != want.budget {
			t.Errorf("%d nodes: got %d replicas and budget %t, want %+v", nodes, replicas, budget, want)
		}
	}
}

func TestForwardsOnlyToAnUpstream(t *testing.T) {
	alone, connected := example(), example()
	connected.Upstream = true
	if text := alone.corefile(); strings.Contains(text, "forward") || !strings.HasPrefix(text, "example.test:1053 ") {
		t.Errorf("with no upstream:\n%s", text)
	}
	if text := connected.corefile(); !strings.Contains(text, "forward . /etc/resolv.conf") || !strings.HasPrefix(text, ".:1053 ") {
		t.Errorf("with an upstream:\n%s", text)
	}
	if alone.deployment().Spec.Template.String() == connected.deployment().Spec.Template.String() {
		t.Error("a new Corefile does not roll the pods")
	}
}

func TestDomainStaysText(t *testing.T) {
	d := example()
	d.Domain = "a {\n}"
	if _, err := d.Set(); err == nil {
		t.Error("Corefile syntax was taken for a domain")
	}
}

func TestAvailable(t *testing.T) {
	pod := func(name, node string, status corev1.PodStatus) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: named(name), Spec: corev1.PodSpec{NodeName: node}, Status: status}
	}
	waiting := func(why string) corev1.PodStatus {
		return corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
			Image:                "dns:1",
			State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: why, Message: "no such host"}},
			LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: "starting\nloop detected\n"}},
		}}}
	}
	ready := pod("a", "n1", corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}})
	homeless := pod("b", "", corev1.PodStatus{Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "0/1 nodes are available: 1 Insufficient cpu. preemption: no"},
	}})
	creating := pod("c", "n2", waiting("ContainerCreating"))
	sandbox := &corev1.Event{ObjectMeta: named("e"), Message: "Failed to create pod sandbox: rpc error: code = Unknown desc = no IP addresses"}
	refused := example().deployment()
	refused.Status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Message: "exceeded quota"}}
	stopping := ready.DeepCopy()
	stopping.DeletionTimestamp = new(metav1.Now())

	for want, objects := range map[string][]runtime.Object{
		"": {ready, homeless},
		"waiting: CoreDNS waits for the leading master to create it":                           {},
		"waiting: CoreDNS waits for the controller manager to create its pods":                 {example().deployment(), stopping},
		"waiting: CoreDNS gets no pod: exceeded quota":                                         {refused},
		"waiting: CoreDNS cannot be scheduled: 0/1 nodes are available: 1 Insufficient cpu":    {homeless},
		"waiting: CoreDNS is starting on n2":                                                   {creating},
		"waiting: CoreDNS is not ready on n2: no IP addresses":                                 {creating, sandbox},
		"waiting: CoreDNS cannot pull image dns:1 on n2: no such host":                         {homeless, pod("c", "n2", waiting("ErrImagePull"))},
		"blocked: CoreDNS crashes on n2: loop detected: kubectl -n kube-system logs coredns-x": {ready, pod("coredns-x", "n2", waiting("CrashLoopBackOff"))},
	} {
		var got string
		if cause := reason.Of(Available(t.Context(), &workload.Monitor{Client: fake.NewSimpleClientset(objects...), Systems: []workload.System{System()}})); cause != nil {
			got = string(cause.Level) + ": " + cause.Line()
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
