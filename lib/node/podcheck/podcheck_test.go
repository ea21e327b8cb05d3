package podcheck

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/kube/probes"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/trace"
	"leadline/lib/node/containerd"
)

// said is the verdict in one line, which is empty for a node that works.
func (n *testNode) said() string {
	verdict := n.Verdict()
	if !verdict.Known {
		return "unknown"
	}
	var lines []string
	for _, cause := range verdict.Causes {
		lines = append(lines, fmt.Sprintf("%s %s %s", cause.Level, cause.Code, cause.Line()))
	}
	return strings.Join(lines, "; ")
}

// settle returns a node that has worked for a while.
func settle(t *testing.T, offset time.Duration) *testNode {
	n := newTestNode(t)
	if time.Sleep(time.Minute + offset); n.said() != "" || !n.Serving() {
		t.Fatalf("a healthy node says %q", n.said())
	}
	return n
}

func fromPods(to ...string) func(podnet.NetNS, string) bool {
	return func(from podnet.NetNS, addr string) bool { return from != podnet.Machine && slices.Contains(to, addr) }
}

func fromAll(to ...string) func(podnet.NetNS, string) bool {
	return func(_ podnet.NetNS, addr string) bool { return slices.Contains(to, addr) }
}

func refusal(resource string) error {
	return apierrors.NewForbidden(corev1.Resource(resource), "resident-self", errors.New("no"))
}

func TestEachFailureIsSaidWithinAMinuteAndClears(t *testing.T) {
	for name, test := range map[string]struct {
		world
		file, want string
	}{
		"an error of kubelet's":      {world: world{kubeletSays: "rpc error: code = Unknown desc = out of sorts"}, want: "blocked pods-failing a new pod does not start: out of sorts"},
		"a refused write":            {world: world{kubeletSays: "mkdir /run/a: read-only file system"}, want: "blocked path-unwritable cannot write /run/a"},
		"a lost program":             {world: world{kubeletSays: `exec: "mount": executable file not found in $PATH`}, want: "blocked program-broken this machine cannot run mount"},
		"an error on a busy machine": {world: world{kubeletSays: "out of sorts", busy: true}, want: "blocked pods-failing a new pod does not start: out of sorts"},
		"a start that hangs":         {world: world{startsIn: time.Hour}, want: "waiting pods-failing a new pod does not start: kubelet gives no error"},
		"a deletion that hangs":      {world: world{undeletable: true}, want: "waiting pods-failing a deleted pod does not go away"},
		"a folder that is none":      {world: world{kubeletSays: "no"}, file: "/var/log/pods", want: "blocked path-unwritable cannot write in /var/log/pods"},
		"no place for volumes":       {file: "/var/lib/local-path", want: "blocked path-unwritable cannot write in /var/lib/local-path"},
		"a pod out of reach":         {world: world{drops: fromAll("10.244.1.2")}, want: "blocked pods-failing this machine cannot reach its pods: no answer"},
		"no hostPort":                {world: world{drops: fromPods("10.244.1.1")}, want: "blocked pods-failing a pod cannot be reached through its hostPort"},
		"no Service":                 {world: world{drops: fromPods(apiService)}, want: "blocked pods-failing a pod cannot reach the kubernetes Service 10.96.0.1"},
		"no other node":              {world: world{drops: fromPods(otherDoor)}, want: "blocked pods-failing a pod cannot reach one on other/0"},
		"no way out":                 {world: world{drops: fromPods(gateway)}, want: "blocked pod-egress a pod cannot reach 192.0.2.1 (icmp), though its machine can"},
		"no way to DNS":              {world: world{drops: fromPods(dnsAddress)}, want: "blocked pods-failing a pod cannot resolve the cluster's names: no answer"},
		"a silent CoreDNS":           {world: world{drops: fromAll(dnsAddress, dnsPod, secondDNSPod)}, want: "waiting dns-failing a pod cannot resolve the cluster's names: CoreDNS does not answer"},
		"one silent CoreDNS of two":  {world: world{drops: fromAll(dnsAddress, dnsPod)}, want: "waiting dns-failing"},
		"a wrong Corefile":           {world: world{answers: "NXDOMAIN"}, want: "waiting dns-failing a pod cannot resolve the cluster's names: CoreDNS says NXDOMAIN"},
		"no forwarding":              {world: world{answers: "REFUSED"}, want: "waiting dns-failing a pod cannot resolve names that its machine can: CoreDNS says REFUSED"},
		"no probe pods":              {world: world{noPods: true}, want: "active pods-untried"},
		"a CoreDNS on a node that was just lost": {
			world: world{drops: fromPods(dnsAddress), editNodes: func(_, other *corev1.Node) {
				other.Status.Conditions[0] = corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.Now()}
			}},
			want: "waiting dns-failing",
		},
		"a wrong ARP entry": {
			world: world{drops: fromAll(gateway), hop: trace.Hop{Addr: netip.MustParseAddr(gateway), Device: "eth0", Wrong: true}},
			want:  "blocked host-drops this machine and its pods cannot reach 192.0.2.1 (wrong ARP entry): ip neigh del 192.0.2.1 dev eth0",
		},
		"a gateway that is gone": {
			world: world{drops: fromAll(gateway), hop: trace.Hop{Addr: netip.MustParseAddr(gateway), Silent: true}},
			want:  "active gateway-lost gateway 192.0.2.1 does not answer ARP",
		},
		"a kubelet that is not trusted": {
			world: world{logs: apierrors.NewInternalError(errors.New("x509: certificate signed by unknown authority"))},
			want:  "blocked logs-failing kubectl logs and exec fail here: Internal error occurred: x509",
		},
		"a kubelet that refuses the API server": {world: world{logs: refusal("pods/log")}, want: "blocked logs-failing"},
		"another name server": {
			world: world{newPod: func(s *containerd.Sandbox) { s.NameServers = []string{"10.96.0.99"} }}, file: "/etc/leadline/worker/kubelet.json",
			want: "blocked cluster-dns pods' DNS 10.96.0.99 fails (no answer): set kubelet's clusterDNS",
		},
		"another's CNI": {
			world: world{newPod: func(s *containerd.Sandbox) { s.Addr = netip.MustParseAddr("10.88.0.2") }}, file: "/etc/cni/net.d/10-containerd-net.conflist",
			want: "blocked foreign-cni /etc/cni/net.d/10-containerd-net.conflist is in effect",
		},
		"a complaint": {
			world: world{editNodes: func(_, other *corev1.Node) { other.Annotations[UnreachedAnnotation] = "third,self" }},
			want:  "blocked pods-unreached other/0 cannot reach pods here",
		},
		"a short memory": {
			world: world{editNodes: func(self, _ *corev1.Node) {
				self.Status.Conditions = append(self.Status.Conditions, corev1.NodeCondition{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionTrue})
			}},
			want: "waiting node-pressure kubelet refuses new pods (MemoryPressure)",
		},
	} {
		// The fault may come at any point of a starter's life.
		for offset := time.Duration(0); offset < startEvery; offset += 9 * time.Second {
			t.Run(fmt.Sprint(name, " after ", offset), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					n := settle(t, offset)
					if n.set(test.world); test.file != "" {
						n.write(t, test.file, "")
					}
					if time.Sleep(58 * time.Second); !strings.HasPrefix(n.said(), test.want) {
						t.Errorf("got %q, want %q", n.said(), test.want)
					}
					if strings.Contains(test.want, "local-path") {
						return
					}
					n.set(world{})
					if time.Sleep(30 * time.Second); n.said() != "" {
						t.Errorf("once mended: %q", n.said())
					}
				})
			})
		}
	}
}

func TestWhatIsNoFaultOfThisNodeSaysNothing(t *testing.T) {
	var mu sync.Mutex
	dice := rand.New(rand.NewPCG(1, 2))
	for name, test := range map[string]struct {
		world
		unreached string
	}{
		"lost packets": {world: world{drops: func(podnet.NetNS, string) bool {
			mu.Lock()
			defer mu.Unlock()
			return dice.IntN(50) == 0
		}}},
		"a slow machine":           {world: world{startsIn: 12 * time.Second}},
		"a busy machine":           {world: world{startsIn: 90 * time.Second, busy: true}},
		"a gateway that is mute":   {world: world{drops: fromAll(gateway)}},
		"a resolver that is down":  {world: world{drops: fromAll(resolver), answers: "SERVFAIL"}},
		"a resolver that is off":   {world: world{drops: fromAll(resolver), hop: trace.Hop{Addr: netip.MustParseAddr(resolver), Silent: true}}},
		"no right to read logs":    {world: world{logs: refusal("pods")}},
		"logs turned off":          {world: world{logs: apierrors.NewMethodNotSupported(corev1.Resource("pods/log"), "get")}},
		"a slow API":               {world: world{logs: context.DeadlineExceeded}},
		"an earlier check's fault": {world: world{drops: fromPods(apiService), unsound: true}},
		"a partner that is off":    {world: world{drops: fromAll(otherDoor), noEchoes: true}},
		"a partner's own filter":   {world: world{drops: fromAll(otherDoor)}, unreached: "other"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := settle(t, 0)
				n.set(test.world)
				for range 600 {
					if time.Sleep(time.Second); n.said() != "" {
						t.Fatal(n.said())
					}
				}
				if got := strings.Join(n.Unreached(), ","); got != test.unreached {
					t.Errorf("it complains of %q", got)
				}
				n.mu.Lock()
				defer n.mu.Unlock()
				if n.starts > 20 {
					t.Errorf("%d pods were started in 11 minutes", n.starts)
				}
			})
		})
	}
}

func TestBusyMachineHidesAHangOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := settle(t, 0)
		n.set(world{undeletable: true, busy: true})
		if time.Sleep(startEvery + stuckAfter); !strings.HasPrefix(n.said(), "blocked pods-failing a deleted pod does not go away") {
			t.Errorf("got %q", n.said())
		}
	})
}

func TestOneFailedStartBlocksNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := settle(t, 0)
		n.set(world{kubeletSays: "a hiccup"})
		for running(n.pod(probes.Starter)) {
			time.Sleep(time.Second / 2)
		}
		time.Sleep(4 * time.Second)
		n.set(world{})
		for range 60 {
			if time.Sleep(time.Second); n.said() != "" {
				t.Fatal(n.said())
			}
		}
	})
}

// No starter is made between the loss of the leading master and the next one's election.
func TestTimeWithNoPodIsNotTimeInFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := settle(t, 0)
		failing := world{drops: fromPods(apiService)}
		for _, spell := range []struct {
			world
			seconds int
		}{{failing, 13}, {world{noPods: true}, 25}, {failing, 8}, {world{}, 10}} {
			n.set(spell.world)
			for range spell.seconds {
				if time.Sleep(time.Second); strings.Contains(n.said(), "blocked") {
					t.Fatal(n.said())
				}
			}
		}
	})
}

func TestAStarterThatHasEndedIsReplaced(t *testing.T) {
	for _, phase := range []corev1.PodPhase{corev1.PodSucceeded, corev1.PodFailed} {
		synctest.Test(t, func(t *testing.T) {
			n := settle(t, 0)
			n.mu.Lock()
			n.starter.Status = corev1.PodStatus{Phase: phase, ContainerStatuses: []corev1.ContainerStatus{{Name: probes.Container}}}
			n.mu.Unlock()
			if time.Sleep(30 * time.Second); n.said() != "" || !running(n.pod(probes.Starter)) {
				t.Errorf("after one that %s, the node says %q and has %v", phase, n.said(), n.pod(probes.Starter).Status)
			}
		})
	}
}

func TestAFullDiskIsNamedWithItsThreshold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := settle(t, 0)
		n.write(t, containerd.Root+"/file", "")
		n.set(world{editNodes: func(self, _ *corev1.Node) {
			self.Status.Conditions = append(self.Status.Conditions, corev1.NodeCondition{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue})
		}})
		for threshold, want := range map[string]string{
			"1Ei":  "blocked node-pressure kubelet refuses new pods while /var/lib/containerd has less than 1Ei of space free",
			"101%": "blocked node-pressure",
			"1":    "waiting node-pressure kubelet refuses new pods for a few minutes",
		} {
			n.write(t, "/etc/leadline/worker/kubelet.json", fmt.Sprintf(`{"evictionHard": {"imagefs.available": %q}}`, threshold))
			if time.Sleep(10 * time.Second); !strings.HasPrefix(n.said(), want) {
				t.Errorf("%s: got %q, want %q", threshold, n.said(), want)
			}
		}
	})
}
