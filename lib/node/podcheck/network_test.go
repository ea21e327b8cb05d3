package podcheck

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/kube"
	"leadline/lib/kube/probes"
	"leadline/lib/machine/podnet"
)

func TestAFaultInOneFamilyNamesIt(t *testing.T) {
	for want, drops := range map[string][]string{
		"": nil,
		"IPv6: a pod cannot reach one on other/0":      {"fd00::1"},
		"IPv4: a pod cannot reach one on other/0":      {otherDoor},
		"pods-failing a pod cannot reach one on other": {otherDoor, "fd00::1"},
		"IPv6: a pod cannot be reached through its":    {"fd00:1::1"},
		"IPv6: a pod cannot reach the Service fd96::a": {"fd96::a"},
	} {
		synctest.Test(t, func(t *testing.T) {
			n := newTestNode(t, func(n *testNode) {
				n.PodRange6, n.DNSService6, n.world.drops = netip.MustParsePrefix("fd00::/16"), netip.MustParseAddr("fd96::a"), fromPods(drops...)
			})
			if time.Sleep(2 * time.Minute); !strings.Contains(n.said(), want) || (want == "") != (n.said() == "") {
				t.Errorf("without %v: got %q, want %q", drops, n.said(), want)
			}
		})
	}
}

func cniPod(ready corev1.ConditionStatus, container corev1.ContainerStatus) []*corev1.Pod {
	return []*corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{Name: "router"},
		Spec:       corev1.PodSpec{HostNetwork: true, Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/etc/cni/net.d/"}}}}},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, InitContainerStatuses: []corev1.ContainerStatus{container},
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: metav1.Now()}},
		},
	}}
}

func TestTheOwnCNIsStepsAreToldApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const config = podnet.ConfigFolder + "/10-leadline.conflist"
		n := newTestNode(t, func(n *testNode) {
			n.OwnCNI, n.Wiring, n.world.noPods = true, nil, true
			_ = os.Remove(n.Paths.Host(config))
		})
		withDoor := func(self, other *corev1.Node) {
			self.Annotations[kube.PortsAnnotation], other.Annotations[kube.PortsAnnotation] = "179/tcp", "179/tcp"
			other.Annotations[probes.ResidentAnnotation] = dnsPod
		}
		pulling := corev1.ContainerStatus{Image: "router:2", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}
		crashing := corev1.ContainerStatus{RestartCount: 3, LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Message: "no BPF"}}}
		running := cniPod(corev1.ConditionTrue, corev1.ContainerStatus{Ready: true})
		for _, step := range []struct {
			world
			configured bool
			want       string
		}{
			{world{noPods: true}, false, "blocked no CNI is installed"},
			{world{noPods: true, others: cniPod(corev1.ConditionFalse, pulling)}, false, "blocked the CNI's pod router cannot get its image router:2"},
			{world{noPods: true, others: cniPod(corev1.ConditionFalse, crashing)}, false, "blocked the CNI's pod router keeps failing: no BPF"},
			{world{noPods: true, others: running}, false, "blocked the CNI's pod router runs, and /etc/cni/net.d is empty"},
			{world{others: running, editNodes: func(_, other *corev1.Node) { other.Annotations[kube.PortsAnnotation] = "179/tcp" }}, true, "waiting no other node has a pod"},
			{world{others: running, editNodes: withDoor, drops: fromPods(dnsPod)}, true, "blocked no pod reaches other/0"},
			{world{others: running, editNodes: withDoor, drops: fromPods(apiService)}, true, "blocked a pod cannot reach the kubernetes Service"},
			{world{others: running, editNodes: withDoor}, true, ""},
			{world{others: cniPod(corev1.ConditionFalse, crashing), editNodes: withDoor}, true, ""},
		} {
			if n.set(step.world); step.configured {
				n.write(t, config, "{}")
			}
			time.Sleep(time.Minute)
			got := ""
			for _, cause := range n.Connection().Causes {
				got = fmt.Sprint(cause.Level, " ", cause)
			}
			if connected := disk.Exists(agentapi.ConnectedMark(n.Paths)); !strings.HasPrefix(got, step.want) || connected != (step.want == "") || connected != (got == "") {
				t.Fatalf("got %q, connected %t; want %q", got, connected, step.want)
			}
		}
		if said := n.said(); said != "" {
			t.Errorf("while pods work, the CNI's crashing pod gives %q", said)
		}
	})
}
