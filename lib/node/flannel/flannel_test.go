package flannel

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"leadline/lib/base/layout"
	"leadline/lib/machine/podnet"
)

func TestTheRuntimeFindsTheConfiguration(t *testing.T) {
	paths := layout.Paths{Root: t.TempDir(), Role: layout.Worker}
	before := Network{}.Configured(paths)
	err := Configure(paths, netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("10.244.3.0/24"), 1450)
	if after := (Network{}).Configured(paths); err != nil || before || !after {
		t.Fatalf("configured before: %t, after: %t (%v)", before, after, err)
	}
	network, err := podnet.InEffect(paths)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`"bridge":"cni0"`, `"mtu":1450`, `"subnet":"10.244.3.0/24"`, `"dst":"10.244.0.0/16"`} {
		if got := string(network.Plugins[0].Bytes); !strings.Contains(got, want) {
			t.Errorf("%s lacks %s", got, want)
		}
	}
}

func TestTheOptionOnlyLowersTheMTU(t *testing.T) {
	for option, lowered := range map[int]int{0: 0, 1400: 1400, 1 << 20: 0} {
		device, got, err := underlay(podnet.Config{Addr: netip.MustParseAddr("127.0.0.1"), MTU: option})
		if err != nil {
			t.Fatal(err)
		}
		if want := cmp.Or(lowered, device.MTU); got != want {
			t.Errorf("with mtu=%d: got %d, want %d", option, got, want)
		}
	}
}

func TestALeaseNeedsItsRouteNeighbourAndTunnel(t *testing.T) {
	leases := []podnet.Lease{{Subnet: netip.MustParsePrefix("10.244.3.0/24"), Addr: netip.MustParseAddr("10.0.0.3")}}
	gateway := net.IPv4(10, 244, 3, 0)
	routes, tunnels := []netlink.Route{{Gw: gateway}}, []netlink.Neigh{{IP: net.IP{10, 0, 0, 3}}}
	permanent, learnt := []netlink.Neigh{{IP: gateway, State: netlink.NUD_PERMANENT}}, []netlink.Neigh{{IP: gateway, State: netlink.NUD_STALE}}
	if err := findLost(leases, routes, permanent, tunnels); err != nil {
		t.Errorf("with all three: %v", err)
	}
	for name, err := range map[string]error{
		"no route":           findLost(leases, nil, permanent, tunnels),
		"a learnt neighbour": findLost(leases, routes, learnt, tunnels),
		"no tunnel":          findLost(leases, routes, permanent, nil),
	} {
		if fmt.Sprint(err) != "the way to 10.244.3.0/24 is gone" {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
