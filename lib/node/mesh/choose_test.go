package mesh

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/kube"
	"leadline/lib/machine/podnet"
	"leadline/lib/node/flannel"
)

// fleet returns started nodes in three zones, with a subnet for every 50. The first five are masters.
func fleet(size int) []Peer {
	nodes := make([]Peer, size)
	for i := range nodes {
		nodes[i] = Peer{Name: fmt.Sprintf("node-%04d", i), Zone: fmt.Sprint("zone-", i%3), Master: i < 5, Started: true, Lease: podnet.Lease{
			Addr:   netip.AddrFrom4([4]byte{10, 77, byte(i / 50), byte(i%50 + 1)}),
			Subnet: netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(128 + i>>8), byte(i), 0}), 24),
		}}
	}
	return nodes
}

func groupOf(n Peer) string { return fmt.Sprint(n.Zone, n.Lease.Addr.As4()[2]) }

func TestChooseIsBoundedAndReachesAll(t *testing.T) {
	const most = mastersPerRound + groupsPerRound + othersPerRound
	for size, selves := range map[int][]int{10: {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, 100: {0, 5, 50, 99}, 1000: {777}} {
		nodes := fleet(size)
		for _, i := range selves {
			self := nodes[i].Name
			unmet, unseen := map[string]bool{}, map[string]bool{}
			for _, n := range slices.Concat(nodes[:i], nodes[i+1:]) {
				unmet[n.Name], unseen[groupOf(n)] = true, true
			}
			groupRounds := (len(unseen) + groupsPerRound - 1) / groupsPerRound
			for round := range size / othersPerRound {
				chosen := Choose(self, nodes, round)
				if len(chosen) > most || !chosen[0].Master || slices.ContainsFunc(chosen, func(n Peer) bool { return n.Name == self }) {
					t.Fatalf("%s of %d, round %d: got %v, want up to %d others with a master", self, size, round, chosen, most)
				}
				for _, n := range chosen {
					delete(unmet, n.Name)
					delete(unseen, groupOf(n))
				}
				if round+1 == groupRounds && len(unseen) > 0 {
					t.Errorf("%s of %d has not tried the zones and subnets %v in %d rounds", self, size, unseen, groupRounds)
				}
			}
			if len(unmet) > 0 {
				t.Errorf("%s of %d never meets %d nodes", self, size, len(unmet))
			}
		}
	}
}

func TestNoWorkerIsEveryonesPartner(t *testing.T) {
	nodes, load := fleet(300), map[string]int{}
	for _, self := range nodes {
		for _, n := range Choose(self.Name, nodes, 0) {
			if load[n.Name]++; !n.Master && load[n.Name] > len(nodes)/10 {
				t.Fatalf("%s has over %d callers in one round", n.Name, len(nodes)/10)
			}
		}
	}
}

func TestChooseLeavesOutThoseThatProveNothing(t *testing.T) {
	nodes := fleet(10)[4:]
	nodes[0].Started = false // A master's end of the overlay counts before its kubelet starts.
	nodes[1].Started, nodes[2].Silent, nodes[3].Lease.Addr = false, true, netip.Addr{}
	for round := range 3 {
		if got := Choose(nodes[5].Name, nodes, round); len(got) != 2 || got[0].Name != nodes[0].Name || got[1].Name != nodes[4].Name {
			t.Errorf("round %d: got %v", round, got)
		}
	}
	if got := Choose("first", nil, 0); len(got) > 0 {
		t.Errorf("the first node has the partners %v", got)
	}
}

// A node writes its own annotations, so any text may be there.
func FuzzNodeOf(f *testing.F) {
	f.Add("10.77.0.11", "10.244.1.0/24", `{"format":1,"data":{"complaints":{"a":3}}}`)
	f.Add("fd00::1", "10.244.1.0", `{"format":2}`)
	f.Fuzz(func(t *testing.T, address, subnet, view string) {
		n := NodeOf(&corev1.Node{Spec: corev1.NodeSpec{PodCIDR: subnet}, ObjectMeta: metav1.ObjectMeta{
			Name: "other", Labels: map[string]string{kube.ControlPlaneLabel: ""},
			Annotations: map[string]string{kube.AddressAnnotation: address, "flannel.alpha.coreos.com/public-ip": address, ViewAnnotation: view},
		}}, podnet.Network{Tunnels: map[podnet.Kind]podnet.Tunnel{podnet.VXLAN: flannel.Tunnel{}}}).On(vxlan())
		for _, chosen := range Choose("self", []Peer{n}, 0) {
			if !chosen.Lease.Addr.Is4() || !chosen.EchoAddr().IsValid() {
				t.Errorf("%+v is a partner, and cannot be probed", chosen)
			}
		}
	})
}
