package firewall

import (
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestDescribe(t *testing.T) {
	members := []netip.Prefix{netip.MustParsePrefix("192.0.2.9/24"), netip.MustParsePrefix("192.0.2.0/24")}
	own := Own{Name: "etcd", Open: []Opening{{Protocol: "tcp", Port: 2379, From: members}, {Interface: "cni0"}, {Protocol: "tcp", Port: 2380}}}
	own.Open = append(own.Open, Opening{Protocol: "udp", Port: 30000, LastPort: 32767, From: members})
	want := []string{
		"iptables -N LEADLINE-ETCD-IN",
		"iptables -A LEADLINE-ETCD-IN -i cni0 -j ACCEPT",
		"iptables -A LEADLINE-ETCD-IN -s 192.0.2.0/24 -p tcp -m tcp --dport 2379 -j ACCEPT",
		"iptables -A LEADLINE-ETCD-IN -s 192.0.2.0/24 -p udp -m udp --dport 30000:32767 -j ACCEPT",
		"iptables -I INPUT -j LEADLINE-ETCD-IN",
		"# the same accepts go into each nftables table that drops, in chains named LEADLINE-ETCD-*",
	}
	if diff := cmp.Diff(want, own.Describe()); diff != "" {
		t.Error(diff)
	}
}

func TestValidate(t *testing.T) {
	v6 := netip.MustParsePrefix("fd00::/64")
	for _, own := range []Own{
		{}, {Name: "a b"}, {Name: "a", PodRange: v6},
		{Name: "a", Open: []Opening{{Port: 1}}},
		{Name: "a", Open: []Opening{{Interface: "eth0 -j DROP"}}},
		{Name: "a", Open: []Opening{{From: []netip.Prefix{v6}}}},
		{Name: "a", Open: []Opening{{From: []netip.Prefix{{}}}}},
	} {
		if own.validate() == nil {
			t.Errorf("%+v is accepted", own)
		}
	}
}

func TestMayStop(t *testing.T) {
	for spec, want := range map[string]bool{
		"-j DROP": true, "-j DOCKER-USER": true, "-g other": true, "-i lo -j ACCEPT": false,
		`-m comment --comment "-j DROP" -j KUBE-FORWARD`: false, "-j LEADLINE-ETCD-IN": false,
	} {
		if got := mayStop(spec); got != want {
			t.Errorf("%q: got %t", spec, got)
		}
	}
}
