package podcheck

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/family"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/kube"
	"leadline/lib/kube/probes"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/trace"
	"leadline/lib/node/bridge"
	"leadline/lib/node/containerd"
)

const (
	apiService, dnsAddress, dnsPod = "10.96.0.1", "10.96.0.10", "10.244.0.5"
	resolver, gateway, otherDoor   = "192.0.2.53", "192.0.2.1", "10.244.0.1"
	secondDNSPod                   = "10.244.0.6"
)

// world is what a test can break. The zero value is a node on which all works.
type world struct {
	// drops says which packets get no answer, and answers, if set, is what CoreDNS says to everything.
	drops   func(from podnet.NetNS, to string) bool
	answers string
	// hop is what is found on the way to the gateway, and logs the error of reading one.
	hop  trace.Hop
	logs error
	// startsIn is how long a new pod takes, kubeletSays its log, and newPod what kubelet makes of it.
	startsIn    time.Duration
	kubeletSays string
	newPod      func(*containerd.Sandbox)

	// busy has a user's pod come and go every 10 s.
	noPods, undeletable, unsound, noEchoes, busy bool
	editNodes                                    func(self, other *corev1.Node)
	// others are the node's pods besides the probes.
	others []*corev1.Pod
}

// testNode runs a Checker against a world, with a master that makes each next starter.
type testNode struct {
	*Checker
	mu        sync.Mutex
	world     world
	starter   *corev1.Pod
	sandbox   containerd.Sandbox
	startedAt time.Time
	starts    int
}

func newTestNode(t *testing.T, changes ...func(*testNode)) *testNode {
	n := &testNode{}
	client := fake.NewSimpleClientset(&discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "dns", Labels: map[string]string{discoveryv1.LabelServiceName: dnsService}},
		Endpoints: []discoveryv1.Endpoint{
			{Addresses: []string{dnsPod}, NodeName: new("other")},
			{Addresses: []string{secondDNSPod}, NodeName: new("other")},
			{Addresses: []string{"10.244.0.7"}, NodeName: new("other"), Conditions: discoveryv1.EndpointConditions{Ready: new(false)}},
		},
	})
	client.PrependReactor("delete", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.starter.DeletionTimestamp = new(metav1.Now())
		return true, nil, nil
	})
	paths := layout.Paths{Root: t.TempDir(), Role: layout.Worker}
	n.Checker = &Checker{Node: Node{
		PodPlan: agentapi.PodPlan{
			Node: "self", PodRange: netip.MustParsePrefix("10.244.0.0/16"), Domain: "cluster.local", KubeletConfig: paths.Config("kubelet.json"),
			APIService: netip.MustParseAddr(apiService), DNSService: netip.MustParseAddr(dnsAddress),
		},
		Paths: paths, Client: client, Network: n, Wiring: bridge.Bridge{}, Nodes: n.nodes, Pods: n.pods, Sandboxes: n.sandboxes,
		ReadLog:   func(context.Context, string) error { return n.now().logs },
		Sound:     func() bool { return !n.now().unsound },
		Echoes:    func(context.Context, string) bool { return !n.now().noEchoes },
		Firewall:  func(context.Context) (*firewall.Rules, error) { return new(firewall.Rules), nil },
		LastError: func(context.Context, string, time.Time, ...string) string { return n.now().kubeletSays },
	}}
	n.write(t, "/etc/resolv.conf", "nameserver "+resolver)
	n.write(t, podnet.ConfigFolder+"/10-leadline.conflist", "{}")
	for _, change := range changes {
		change(n)
	}
	changed := make(chan struct{}, 1)
	go loop.Repeat(t.Context(), func() time.Duration { n.step(changed); return time.Second / 2 })
	go n.Run(t.Context(), changed)
	return n
}

func (n *testNode) write(t *testing.T, path, text string) {
	if err := disk.Write(n.Paths.Host(path), []byte(text), disk.Public); err != nil {
		t.Fatal(err)
	}
}

func (n *testNode) now() world {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.world
}

func (n *testNode) set(w world) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.world = w
}

func probePod(role probes.Role, uid string) (*corev1.Pod, containerd.Sandbox) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: kube.ProbeNamespace, Name: role.On("self"), UID: types.UID(uid)}}
	return pod, containerd.Sandbox{
		Pod:         podnet.Pod{ID: uid, UID: uid, NetNS: podnet.NetNS(role), Addr: netip.MustParseAddr("10.244.1.2"), Addr6: netip.MustParseAddr("fd00:1::2")},
		NameServers: []string{dnsAddress}, Search: []string{"svc.cluster.local"},
	}
}

func runs() []corev1.ContainerStatus {
	return []corev1.ContainerStatus{{Name: probes.Container, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
}

// step is the master's part and kubelet's.
func (n *testNode) step(changed chan<- struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch w := n.world; {
	case n.starter == nil || n.starter.DeletionTimestamp != nil && !w.undeletable:
		n.starts++
		n.starter, n.sandbox = probePod(probes.Starter, fmt.Sprint(n.starts))
		if n.startedAt = time.Now(); w.newPod != nil {
			w.newPod(&n.sandbox)
		}
	case n.starter.Status.ContainerStatuses == nil && w.kubeletSays == "" && time.Since(n.startedAt) >= w.startsIn:
		n.starter.Status.ContainerStatuses = runs()
	default:
		return
	}
	loop.Nudge(changed)
}

func (n *testNode) pods() []*corev1.Pod {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.world.noPods || n.starter == nil {
		return slices.Clone(n.world.others)
	}
	resident, _ := probePod(probes.Resident, "resident")
	resident.Status.ContainerStatuses = runs()
	return append([]*corev1.Pod{resident, n.starter.DeepCopy()}, n.world.others...)
}

func (n *testNode) sandboxes(context.Context) ([]containerd.Sandbox, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	_, resident := probePod(probes.Resident, "resident")
	sandboxes := []containerd.Sandbox{resident, n.sandbox}
	if n.world.busy {
		sandboxes = append(sandboxes, containerd.Sandbox{Pod: podnet.Pod{ID: fmt.Sprint(time.Now().Unix() / 10), Namespace: "shop"}, Running: true})
	}
	return sandboxes, nil
}

func (n *testNode) nodes() []*corev1.Node {
	var nodes []*corev1.Node
	for i, name := range []string{"other", "self"} {
		nodes = append(nodes, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{kube.UnitAnnotation: name + "/0"}},
			Spec:       corev1.NodeSpec{PodCIDRs: []string{fmt.Sprintf("10.244.%d.0/24", i), fmt.Sprintf("fd00:%d::/64", i)}[:len(family.Valid(n.PodRange, n.PodRange6))]},
			Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
				{Type: corev1.NodeReady, Status: corev1.ConditionTrue}, {Type: probes.Condition, Status: corev1.ConditionTrue},
			}},
		})
	}
	if edit := n.now().editNodes; edit != nil {
		edit(nodes[1], nodes[0])
	}
	return nodes
}

func (n *testNode) send(ctx context.Context, from podnet.NetNS, to netip.Addr) error {
	known := []string{apiService, dnsAddress, dnsPod, secondDNSPod, resolver, gateway, otherDoor, "10.244.1.1", "10.244.1.2", "fd00::1", "fd00:1::1", "fd00:1::2", "fd96::a"}
	if drops := n.now().drops; drops != nil && drops(from, to.String()) || !slices.Contains(known, to.String()) {
		loop.Sleep(ctx, 2*time.Second)
		return errSilence
	}
	return nil
}

func (n *testNode) Connect(ctx context.Context, from podnet.NetNS, to netip.AddrPort) error {
	return n.send(ctx, from, to.Addr())
}

func (n *testNode) Ping(ctx context.Context, from podnet.NetNS, to netip.Addr) error {
	return n.send(ctx, from, to)
}
func (*testNode) Enters(podnet.NetNS) bool { return true }
func (*testNode) Gateway() netip.Addr      { return netip.MustParseAddr(gateway) }

func (n *testNode) NextHop(netip.Addr) trace.Hop { return n.now().hop }

func (n *testNode) Ask(ctx context.Context, from podnet.NetNS, server netip.Addr, name string) (probe.Answer, error) {
	switch err := n.send(ctx, from, server); {
	case err != nil:
		return probe.Answer{}, err
	case server.String() != resolver && n.now().answers != "" && (n.now().answers == "NXDOMAIN" || name != "kubernetes.default.svc.cluster.local"):
		return probe.Answer{Code: n.now().answers}, nil
	case name == "kubernetes.default.svc.cluster.local":
		return probe.Answer{Addrs: []netip.Addr{n.APIService}}, nil
	}
	return probe.Answer{Code: "NXDOMAIN"}, nil
}
