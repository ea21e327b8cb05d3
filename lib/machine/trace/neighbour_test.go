package trace

import (
	"net/netip"
	"testing"

	"leadline/lib/machine/netnstest"
)

func TestNextHop(t *testing.T) {
	peer, beyond := netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr("198.51.100.1")
	const route, fixed = "ip route add default via 192.0.2.2;", "ip neigh replace 192.0.2.2 dev eth0 lladdr "
	for name, test := range map[string]struct {
		here, there string
		want        Hop
	}{
		"no route":        {},
		"a gateway":       {here: route, want: Hop{Addr: peer, Device: "eth0"}},
		"a right entry":   {here: route + fixed + "02:00:00:00:00:02", there: "ip link set eth0 address 02:00:00:00:00:02", want: Hop{Addr: peer, Device: "eth0"}},
		"a wrong entry":   {here: route + fixed + "02:00:00:00:00:99", want: Hop{Addr: peer, Device: "eth0", Wrong: true}},
		"a gone gateway":  {here: route + "ip neigh flush dev eth0", there: "ip address flush dev eth0", want: Hop{Addr: peer, Device: "eth0", Silent: true}},
		"one without ARP": {here: route + fixed + "02:00:00:00:00:99", there: "ip link set eth0 arp off", want: Hop{Addr: peer, Device: "eth0"}},
	} {
		t.Run(name, func(t *testing.T) {
			netnstest.Run(t, func(p netnstest.Pair) {
				p.PeerSh(test.there)
				p.Sh(test.here)
				if got := NextHop(beyond); got != test.want {
					t.Errorf("got %+v, want %+v", got, test.want)
				}
			})
		})
	}
}
