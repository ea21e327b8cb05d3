package wireguard

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"leadline/lib/base/family"
	"leadline/lib/base/layout"
	"leadline/lib/machine/netnstest"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOnlyPeersThatDifferAreTouched(t *testing.T) {
	own := must(wgtypes.GeneratePrivateKey())
	node := func(key wgtypes.Key, n int) podnet.Leases {
		return podnet.Leases{{ID: key.String(), Addr: netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}), Port: 51820, Subnet: netip.MustParsePrefix(fmt.Sprintf("10.244.%d.0/24", n))}}
	}
	wanted := peersOf(own, []podnet.Leases{node(own.PublicKey(), 9), node(wgtypes.Key{1}, 1), node(wgtypes.Key{1}, 8), node(wgtypes.Key{2}, 2), node(wgtypes.Key{3}, 3), node(wgtypes.Key{4}, 4)})
	elsewhere := &net.UDPAddr{IP: net.IPv4(198, 51, 100, 1), Port: 51820}
	got := ""
	for _, change := range changes([]wgtypes.Peer{
		{PublicKey: wgtypes.Key{1}, Endpoint: elsewhere, AllowedIPs: wanted[0].AllowedIPs, LastHandshakeTime: time.Now()},
		{PublicKey: wgtypes.Key{2}, Endpoint: elsewhere, AllowedIPs: wanted[1].AllowedIPs},
		{PublicKey: wgtypes.Key{3}, Endpoint: wanted[2].Endpoint, AllowedIPs: wanted[0].AllowedIPs},
		{PublicKey: wgtypes.Key{5}},
	}, wanted) {
		got += fmt.Sprint(change.PublicKey[0], change.Remove, " ")
	}
	if want := "2 false 3 false 4 false 5 true "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// A veth stands in for the device: the routes do not care which kind it is.
func TestPodsPacketsTakeTheTunnelInUseOrNone(t *testing.T) {
	netnstest.Run(t, func(p netnstest.Pair) {
		p.Sh(`ip link add leadline-wg type veth peer name far; ip link set far up; ip route add default via 192.0.2.2
			ip address add fd77::1/64 dev eth0 nodad; ip route add default via fd77::2
			ip link add cni0 up type veth peer name pod; ip address add 10.244.1.1/24 dev cni0; ip address add fd00:0:0:1::1/64 dev cni0 nodad; ip link set pod up`)
		c := podnet.Config{
			Paths: layout.Paths{Root: t.TempDir()}, Addr: p.Addr, PodRange: netip.MustParsePrefix("10.244.0.0/16"), PodRange6: netip.MustParsePrefix("fd00::/56"),
		}
		own, link := podnet.ParseSubnets("10.244.1.0/24", "fd00:0:0:1::/64"), must(netlink.LinkByName(device))
		wantWays := func(when, want string, err error) {
			t.Helper()
			var ways []string
			for _, to := range []string{"10.244.2.5", "fd00:0:0:2::5", "10.244.1.5", "fd00:0:0:1::5"} {
				ways = append(ways, probe.RouteTo(netip.MustParseAddr(to)).Interface)
			}
			if got := strings.Join(ways, " "); got != want || err != nil {
				t.Fatalf("%s: got %q (%v), want %q", when, got, err, want)
			}
		}
		const plain, encrypted = "eth0 eth0 cni0 cni0", "leadline-wg leadline-wg cni0 cni0"
		c.Tunnels = podnet.Tunnels{Goal: podnet.WireGuard}
		wantWays("while it is proven", plain, errors.Join(steer(c), raise(link, c, own)))
		c.Tunnels = podnet.Settled(podnet.WireGuard, 51820)
		wantWays("in use", encrypted, Tunnel{}.Claim(c))

		for _, damage := range []string{"ip rule del priority 7677", "ip -6 route flush table 7676", "ip -6 address flush dev leadline-wg"} {
			p.Sh(damage)
			found := 0
			for _, f := range []family.Family{family.IPv4, family.IPv6} {
				if must(inspectRoutes(c, f, link, podnet.Lease{Subnet: own[f]})) != nil {
					found++
				}
			}
			if wantWays("after "+damage, encrypted, errors.Join(steer(c), raise(link, c, own))); found != 1 {
				t.Errorf("%s is found in %d families", damage, found)
			}
		}
		p.Sh("ip link del leadline-wg")
		wantWays("with the device gone", "  cni0 cni0", nil)
		must(ownKey(c.Paths))
		wantWays("once it is removed", plain, Tunnel{}.Remove(c.Paths))
		if left := p.Sh("ip rule; ip -6 rule; ip route show table all"); strings.Contains(left, "7676") {
			t.Errorf("it has left:\n%s", left)
		}
	})
}
