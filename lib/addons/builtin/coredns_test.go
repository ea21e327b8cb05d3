package builtin

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"leadline/lib/base/disk"
	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/node"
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
	alone, connected := dnsFiles("example.test", false, controlplane.DNS{})[corefileKey], dnsFiles("example.test", true, controlplane.DNS{})[corefileKey]
	if strings.Contains(alone, "forward") || !strings.HasPrefix(alone, "example.test:53 in-addr.arpa:53 ip6.arpa:53 example.test:1053 ") {
		t.Errorf("with no upstream:\n%s", alone)
	}
	if !strings.Contains(connected, "forward . /etc/resolv.conf") || !strings.HasPrefix(connected, ".:53 .:1053 {") {
		t.Errorf("with an upstream:\n%s", connected)
	}
	if dnsDeployment(corev1.Container{}, alone, "", 2).Spec.Template.String() == dnsDeployment(corev1.Container{}, connected, "", 2).Spec.Template.String() {
		t.Error("a new Corefile does not roll the pods")
	}
}

func TestZonesAndHostsAreServedWithNoUpstream(t *testing.T) {
	server := []netip.AddrPort{netip.MustParseAddrPort("192.0.2.2:53")}
	files := dnsFiles("example.test", false, controlplane.DNS{
		Zones: []options.Zone{{Name: "corp.example", Servers: server}, {Name: "10.in-addr.arpa", Servers: server}},
		Hosts: []options.Host{{Name: "git.example", Addr: netip.MustParseAddr("192.0.2.9")}},
	})
	for _, want := range []string{" git.example:53 corp.example:53 ", "forward corp.example 192.0.2.2:53", "fallthrough 10.in-addr.arpa\n", "hosts /etc/coredns/hosts"} {
		if !strings.Contains(files[corefileKey], want) || strings.Contains(files[corefileKey], "forward . ") || files[hostsKey] != "192.0.2.9 git.example\n" {
			t.Errorf("want %q in %v", want, files)
		}
	}
}

func dnsPod(t *testing.T, c Cluster) corev1.PodTemplateSpec {
	t.Helper()
	objects, err := describeCoreDNS(t.Context(), c, "dns:1")
	if err != nil {
		t.Fatal(err)
	}
	return find[*appsv1.Deployment](objects).Spec.Template
}

func TestTheServiceMovesTo53OnceEveryNodeCanFollow(t *testing.T) {
	on := func(port int32) []runtime.Object {
		return []runtime.Object{dnsDeployment(dnsContainer("dns:1", port), "", "", 2)}
	}
	for name, test := range map[string]struct {
		running   []runtime.Object
		refreshed bool
		want      int32
	}{
		"a new cluster":                 {nil, true, 53},
		"a new cluster, an old worker":  {nil, false, 1053},
		"a worker has yet to refresh":   {on(1053), false, 1053},
		"the last worker has refreshed": {on(1053), true, 53},
		"an old worker joins later":     {on(53), false, 53},
	} {
		c := example(t, test.running...)
		c.Others = []enrol.Applicant{{Registration: control.Registration{AliasesDNS: true}}, {Registration: control.Registration{AliasesDNS: test.refreshed}}}
		if ports := dnsPod(t, c).Spec.Containers[0].Ports; ports[0].ContainerPort != test.want || ports[1].ContainerPort != test.want {
			t.Errorf("%s: got %v, want %d", name, ports, test.want)
		}
	}
}

func TestOnlyOtherNameServersRollThePods(t *testing.T) {
	const first, second = "nameserver 10.0.0.2\n", "nameserver 10.0.0.3\n"
	machine := func(conf string) Cluster {
		c := example(t)
		if err := disk.Write(c.Unit.Paths.Config("resolv.conf"), []byte(conf), disk.Public); err != nil {
			t.Fatal(err)
		}
		return c
	}
	// The first file is the leader's.
	template := func(confs []string) string {
		c := machine(confs[0])
		for i, conf := range confs[1:] {
			said := control.Registration{AliasesDNS: true, NameServers: node.Node{Unit: machine(conf).Unit}.NameServers()}
			c.Others = append(c.Others, enrol.Applicant{Unit: juju.UnitName(fmt.Sprint("worker/", i)), Registration: said})
		}
		return new(dnsPod(t, c)).String()
	}
	for name, test := range map[string]struct {
		before, after []string
		rolls         bool
	}{
		"a node joins":               {[]string{first}, []string{first, first}, false},
		"its kubelet has yet to run": {[]string{first}, []string{first, "", ""}, false},
		"another search list":        {[]string{first, first}, []string{first, first + "search example.test\n"}, false},
		"the leader's change":        {[]string{first}, []string{second}, true},
		"a worker's change":          {[]string{first, first}, []string{first, second}, true},
		"a second worker's change":   {[]string{first, second, first}, []string{first, second, second}, true},
	} {
		if rolls := template(test.before) != template(test.after); rolls != test.rolls {
			t.Errorf("%s: rolls is %t", name, rolls)
		}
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
	refused := dnsDeployment(corev1.Container{}, "", "", 2)
	refused.Status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Message: "exceeded quota"}}
	stopping := ready.DeepCopy()
	stopping.DeletionTimestamp = new(metav1.Now())

	for want, objects := range map[string][]runtime.Object{
		"": {ready, homeless},
		"waiting: CoreDNS waits for the leading master to create it":                           {},
		"waiting: CoreDNS waits for the controller manager to create its pods":                 {dnsDeployment(corev1.Container{}, "", "", 2), stopping},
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
