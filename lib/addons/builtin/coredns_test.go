package builtin

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"leadline/lib/base/reason"
	"leadline/lib/node/enrol"
)

func TestReplicasAndBudgetFollowTheNodes(t *testing.T) {
	for others, want := range []struct {
		replicas int32
		budget   bool
	}{{1, false}, {2, false}, {2, true}} {
		c := example(t)
		c.Others = make([]enrol.Applicant, others)
		objects, err := describeCoreDNS(t.Context(), c, "dns:1")
		if err != nil {
			t.Fatal(err)
		}
		replicas, budget := *find[*appsv1.Deployment](objects).Spec.Replicas, find[*policyv1.PodDisruptionBudget](objects) != nil
		if replicas != want.replicas || budget != want.budget {
			t.Errorf("%d other nodes: got %d replicas and budget %t, want %+v", others, replicas, budget, want)
		}
	}
}

func TestForwardsOnlyToAnUpstream(t *testing.T) {
	alone, connected := corefile("example.test", false), corefile("example.test", true)
	if strings.Contains(alone, "forward") || !strings.HasPrefix(alone, "example.test:1053 ") {
		t.Errorf("with no upstream:\n%s", alone)
	}
	if !strings.Contains(connected, "forward . /etc/resolv.conf") || !strings.HasPrefix(connected, ".:1053 ") {
		t.Errorf("with an upstream:\n%s", connected)
	}
	if dnsDeployment("dns:1", alone, 2).Spec.Template.String() == dnsDeployment("dns:1", connected, 2).Spec.Template.String() {
		t.Error("a new Corefile does not roll the pods")
	}
}

func TestDomainStaysText(t *testing.T) {
	c := example(t)
	c.Keys.Identity.Domain = "a {\n}"
	if _, err := describeCoreDNS(t.Context(), c, "dns:1"); err == nil {
		t.Error("Corefile syntax was taken for a domain")
	}
}

func TestWhyDNSDoesNotServe(t *testing.T) {
	pod := func(name, node string, status corev1.PodStatus) *corev1.Pod {
		meta := coreDNS().Meta()
		meta.Name = name
		return &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{NodeName: node}, Status: status}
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
	sandbox := &corev1.Event{ObjectMeta: coreDNS().Meta(), Message: "Failed to create pod sandbox: rpc error: code = Unknown desc = no IP addresses"}
	refused := dnsDeployment("dns:1", "", 2)
	refused.Status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Message: "exceeded quota"}}
	stopping := ready.DeepCopy()
	stopping.DeletionTimestamp = new(metav1.Now())

	for want, objects := range map[string][]runtime.Object{
		"": {ready, homeless},
		"waiting: CoreDNS waits for the leading master to create it":                           {},
		"waiting: CoreDNS waits for the controller manager to create its pods":                 {dnsDeployment("dns:1", "", 2), stopping},
		"waiting: CoreDNS gets no pod: exceeded quota":                                         {refused},
		"waiting: CoreDNS cannot be scheduled: 0/1 nodes are available: 1 Insufficient cpu":    {homeless},
		"waiting: CoreDNS is starting on n2":                                                   {creating},
		"waiting: CoreDNS is not ready on n2: no IP addresses":                                 {creating, sandbox},
		"waiting: CoreDNS cannot pull image dns:1 on n2: no such host":                         {homeless, pod("c", "n2", waiting("ErrImagePull"))},
		"blocked: CoreDNS crashes on n2: loop detected: kubectl -n kube-system logs coredns-x": {ready, pod("coredns-x", "n2", waiting("CrashLoopBackOff"))},
	} {
		var got string
		if cause := reason.Of(checkCoreDNS(t.Context(), example(t, objects...).Pods)); cause != nil {
			got = string(cause.Level) + ": " + cause.Line()
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
