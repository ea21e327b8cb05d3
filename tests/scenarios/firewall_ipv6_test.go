//go:build scenario

package scenarios

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leadline/lib/machine/firewall"
)

func TestFirewallJudgesAndOpensIPv6(t *testing.T) {
	const discovery = "-A INPUT -p ipv6-icmp -j ACCEPT; "
	for name, c := range map[string]struct{ setup, blames string }{
		"ip6tables": {"ip6tables -A INPUT -m rt --rt-type 0 -j DROP; ip6tables " + discovery + "ip6tables -P INPUT DROP; ip6tables -P FORWARD DROP", "ip6tables INPUT policy DROP"},
		"legacy":    {"ip6tables-legacy " + discovery + "ip6tables-legacy -A INPUT -s fd77::2 -j DROP; ip6tables-legacy -P FORWARD DROP", "ip6tables-legacy INPUT rule 2"},
		"firewalld": {firewallZones, "nft inet firewalld filter_INPUT"},
		"native": {`nft 'table ip6 wall { chain in { type filter hook input priority 0; ip6 saddr { fd77::/120, fd99::1 } ip6 nexthdr udp drop; }
			chain through { type filter hook forward priority 0; ip6 daddr fd77::2 drop; }; }'`, "nft ip6 wall in handle"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFirewallRig(t)
			peer := netip.MustParseAddr("fd77::2")
			tunnel := firewall.Packet{Protocol: "udp", From: peer, To: netip.MustParseAddr("fd77::1"), Port: 4789}
			forwarded := firewall.Packet{Protocol: "tcp", From: netip.MustParseAddr("fd00::2"), To: peer, Port: 80, Direction: firewall.Forwarded}
			r.expect(false, tunnel, forwarded)
			r.sh(r.node, c.setup)
			r.expect(true, tunnel, forwarded)
			if got := r.check(tunnel).Rule; !strings.HasPrefix(got, c.blames) {
				t.Errorf("got %q, want %q", got, c.blames)
			}
			r.expect(name == "firewalld", r.inbound("udp", 4789))

			members := []netip.Prefix{netip.MustParsePrefix("192.0.2.2/32"), netip.MustParsePrefix("fd77::2/128")}
			own := firewall.Own{
				Name: "worker", IPv6: true, PodRange: netip.MustParsePrefix("10.244.0.0/16"), PodRange6: netip.MustParsePrefix("fd00::/56"),
				Open: []firewall.Opening{{Protocol: "udp", Port: 4789, From: members}, {Protocol: "4", From: members}},
			}
			r.ensure(new(firewall.Keeper), own)
			r.expect(false, tunnel, forwarded, r.inbound("udp", 4789))
			const listing = "nft -a -s list ruleset 2>/dev/null; ip6tables-legacy-save | grep -- -A || true"
			before := r.sh(r.node, listing)
			r.ensure(new(firewall.Keeper), own)
			if diff := cmp.Diff(before, r.sh(r.node, listing)); diff != "" {
				t.Errorf("rules that were right were written again:\n%s", diff)
			}
			r.in(r.node, func() { r.must(firewall.Remove(t.Context(), "worker")) })
			if rules := r.sh(r.node, listing); strings.Contains(rules, "LEADLINE") {
				t.Errorf("chains are left:\n%s", rules)
			}
		})
	}
}
