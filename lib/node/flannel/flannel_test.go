package flannel

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/flannel-io/flannel/pkg/lease"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/base/disk"
	"leadline/lib/base/family"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/machine/netnstest"
	"leadline/lib/machine/podnet"
)

// api has two Nodes. It serves the first to flannel, and takes its patches of the annotations.
type api struct {
	t     *testing.T
	mu    sync.Mutex
	nodes []corev1.Node
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if patch, _ := io.ReadAll(r.Body); r.Method == http.MethodPatch {
		_ = json.Unmarshal(patch, &a.nodes[0])
	}
	w.Header().Set("Content-Type", "application/json")
	if !strings.Contains(r.URL.Path, "/nodes/self") {
		a.t.Errorf("flannel asks for %s", r.URL)
	}
	_ = json.NewEncoder(w).Encode(a.nodes[0])
}

func (a *api) lease(i int) podnet.Leases {
	a.mu.Lock()
	defer a.mu.Unlock()
	lease := Tunnel{}.Leases(a.nodes[i].Annotations)
	for f, subnet := range podnet.ParseSubnets(a.nodes[i].Spec.PodCIDRs...) {
		lease[f].Subnet = subnet
	}
	return lease
}

func (a *api) annotate(annotations map[string]string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.nodes[0].Annotations = maps.Clone(annotations)
}

// rig is flannel itself, running in a namespace.
type rig struct {
	netnstest.Pair
	t      *testing.T
	api    *api
	config podnet.Config
	stop   context.CancelFunc
	// changed tells flannel of a change in the api.
	changed chan struct{}
}

func newRig(t *testing.T, p netnstest.Pair) *rig {
	node := func(name string, subnets []string, annotations map[string]string) corev1.Node {
		return corev1.Node{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations},
			Spec: corev1.NodeSpec{PodCIDR: subnets[0], PodCIDRs: subnets},
		}
	}
	r := &rig{Pair: p, t: t, stop: func() {}, changed: make(chan struct{}, 1), api: &api{t: t, nodes: []corev1.Node{
		node("self", []string{"10.244.1.0/24", "fd00:0:0:1::/64"}, map[string]string{"unit": "worker/0"}),
		node("peer", []string{"10.244.2.0/24", "fd00:0:0:2::/64"}, map[string]string{
			annotationPrefix + "/public-ipv6": "fd77::2", annotationPrefix + "/backend-v6-data": `{"VNI":1,"VtepMAC":"02:00:00:00:00:06"}`,
			annotationPrefix + "/public-ip": p.PeerAddr.String(), annotationPrefix + "/backend-data": `{"VNI":1,"VtepMAC":"02:00:00:00:00:02"}`,
			annotationPrefix + "/backend-type": "vxlan", annotationPrefix + "/kube-subnet-manager": "true",
		}),
	}}}
	server := httptest.NewServer(r.api)
	t.Cleanup(server.Close)
	paths := layout.Paths{Root: t.TempDir(), Role: layout.Worker}
	p.Sh("ip address add fd77::1/64 dev eth0 nodad")
	r.config = podnet.Config{
		Paths: paths, Node: "self", Kubeconfig: paths.Config("kubeconfig"), Addr: p.Addr, Addr6: netip.MustParseAddr("fd77::1"), VXLANPort: 4789,
		PodRange: netip.MustParsePrefix("10.244.0.0/16"), PodRange6: netip.MustParsePrefix("fd00::/56"),
	}
	kubeconfig := fmt.Appendf(nil, "---\n{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server.URL)
	if err := errors.Join(disk.Write(r.config.Kubeconfig, kubeconfig, disk.Private), disk.Link(paths.Host("/proc"), "/proc")); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) start() error {
	r.stop()
	var session context.Context
	session, r.stop = context.WithCancel(r.t.Context())
	_, err := Tunnel{}.Start(session, r.config, podnet.Nodes{
		AwaitSubnets: func(context.Context) podnet.Subnets { return r.api.lease(0).Subnets() },
		Others:       func() []podnet.Leases { return []podnet.Leases{r.api.lease(1)} },
		Taken:        func(subnet netip.Prefix) bool { return subnet == r.api.lease(1)[family.IPv4].Subnet }, Changed: r.changed,
	})
	return err
}

func (r *rig) inspect() *podnet.Damage {
	damage, err := Tunnel{}.Inspect(r.config, r.api.lease(0), []podnet.Leases{r.api.lease(1)})
	if err != nil {
		r.t.Fatal(err)
	}
	return damage
}

func (r *rig) wantWhole(err error) {
	r.t.Helper()
	loop.NewBudget(5*time.Second).Until(r.t.Context(), func() bool { return r.inspect() == nil })
	if damage := r.inspect(); err != nil || damage != nil {
		r.t.Fatalf("it is not whole: %+v (%v)", damage, err)
	}
}

// wantRepaired has the damage found, and put right by a new start.
func (r *rig) wantRepaired(want string) {
	r.t.Helper()
	switch damage := r.inspect(); {
	case damage == nil || !strings.Contains(damage.Text, want):
		r.t.Fatalf("got %+v, want %q", damage, want)
	default:
		r.wantWhole(r.start())
	}
}

func TestEachDamageIsFoundAndPutRight(t *testing.T) {
	netnstest.Run(t, func(p netnstest.Pair) {
		r := newRig(t, p)
		r.wantWhole(r.start())
		for _, subnets := range [][]string{{"10.244.5.0/24", "fd00:0:0:5::/64"}, {"10.244.2.0/24", "fd00:0:0:2::/64"}} {
			r.api.mu.Lock()
			r.api.nodes[1].Spec.PodCIDRs = subnets
			r.api.mu.Unlock()
			loop.Nudge(r.changed)
			r.wantWhole(nil)
		}
		p.Sh("! ip route show table all | grep -e 10.244.5.0/24 -e fd00:0:0:5::/64")
		for _, step := range [][2]string{
			{"ip link del flannel-v6.1", "flannel-v6.1 was deleted"},
			{"ip -6 route del fd00:0:0:2::/64", "flannel-v6.1 had no route for fd00:0:0:2::/64"},
			{"ip -6 neigh del fd00:0:0:2:: dev flannel-v6.1", "flannel-v6.1 had no neighbour entry"},
			{"ip address del fd00:0:0:1::/128 dev flannel-v6.1", "flannel-v6.1 had lost its address"},
			{"ip link set flannel.1 down", "flannel.1 was down"},
			{"ip link set flannel.1 mtu 600", "had MTU 600"},
			{"ip link set flannel.1 address 02:00:00:00:00:99", "another MAC"},
			{"ip address add 10.244.9.0/32 dev flannel.1; ip address del 10.244.1.0/32 dev flannel.1", "lost its address"},
			{"ip route replace 10.244.2.0/24 via 10.244.3.0 dev flannel.1 onlink", "no route for 10.244.2.0/24"},
			{"ip neigh replace 10.244.2.0 lladdr 02:00:00:00:00:99 dev flannel.1", "no neighbour entry for"},
			{"bridge fdb replace 02:00:00:00:00:02 dev flannel.1 dst 192.0.2.9", "no FDB entry for"},
			{"bridge fdb replace 02:00:00:00:00:02 dev flannel.1 dst 192.0.2.2 vni 7", "no FDB entry for"},
			{"ip link set flannel.1 type vxlan local 192.0.2.9", "another address"},
			{"ip link set flannel.1 down name old; ip link add flannel.1 type vxlan id 2 dstport 4789; ip link del old", "another VNI"},
		} {
			p.Sh(step[0])
			r.wantRepaired(step[1])
		}
		r.api.annotate(map[string]string{"unit": "worker/0"})
		r.wantRepaired("annotations")

		r.api.annotate(map[string]string{annotationPrefix + "/public-ip-overwrite": "198.51.100.1"})
		r.wantRepaired("annotations")

		r.api.annotate(nil)
		if err := r.start(); err == nil {
			t.Error("flannel started on a Node with no annotations")
		}
	})
}

func TestFlannelIsToldOnlyWhatHasChanged(t *testing.T) {
	var others []podnet.Leases
	var taken bool
	s := store{families: []family.Family{family.IPv4}, nodes: podnet.Nodes{Others: func() []podnet.Leases { return others }, Taken: func(netip.Prefix) bool { return taken }}}
	node := func(subnet, mac string) []podnet.Leases {
		return []podnet.Leases{{{Subnet: netip.MustParsePrefix(subnet), Addr: netip.MustParseAddr("10.0.0.3"), ID: mac}}}
	}
	told := map[netip.Prefix]podnet.Leases{}
	for _, step := range []struct {
		what   string
		others []podnet.Leases
		taken  bool
		want   string
	}{
		{"a node comes", node("10.244.3.0/24", "02:00:00:00:00:03"), true, "+10.244.3.0/24"},
		{"it stays", node("10.244.3.0/24", "02:00:00:00:00:03"), true, ""},
		{"its annotations are damaged", node("10.244.3.0/24", ""), true, ""},
		{"it has another MAC address", node("10.244.3.0/24", "02:00:00:00:00:04"), true, "+10.244.3.0/24"},
		{"it has another subnet", node("10.244.4.0/24", "02:00:00:00:00:04"), false, "-10.244.3.0/24+10.244.4.0/24"},
		{"it goes", nil, false, "-10.244.4.0/24"},
	} {
		got := ""
		others, taken = step.others, step.taken
		for _, event := range s.news(told) {
			got += map[lease.EventType]string{lease.EventAdded: "+", lease.EventRemoved: "-"}[event.Type] + event.Lease.Subnet.String()
		}
		if got != step.want {
			t.Errorf("when %s: got %q, want %q", step.what, got, step.want)
		}
	}
}

func TestLeasesThatNoStartWouldMendAreLeftAlone(t *testing.T) {
	unannotated := podnet.Lease{Subnet: netip.MustParsePrefix("10.244.3.0/24"), Addr: netip.MustParseAddr("10.0.0.3")}
	if damage := findLost(podnet.Lane{}, []podnet.Lease{unannotated}, nil, nil, nil); damage != nil {
		t.Errorf("got %+v", damage)
	}
}

func TestTheOptionOnlyLowersTheMTU(t *testing.T) {
	for option, lowered := range map[int]int{0: 0, 1400: 1400, 1 << 20: 0} {
		for overhead, six := range map[int]netip.Prefix{50: {}, 70: netip.MustParsePrefix("fd00::/56")} {
			carrier, got, err := underlay(podnet.Config{Addr: netip.MustParseAddr("127.0.0.1"), MTU: option, PodRange6: six})
			if err != nil {
				t.Fatal(err)
			}
			if want := cmp.Or(lowered, carrier.MTU) - overhead; got != want {
				t.Errorf("with mtu=%d: got %d, want %d", option, got, want)
			}
		}
	}
}
