package diagnose

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"leadline/lib/base/reason"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/probe"
)

func ip(text string) netip.Addr { return netip.MustParseAddr(text) }

// verdict is a cause in the form that tests compare.
func verdict(cause *reason.Reason) string {
	if cause == nil {
		return ""
	}
	return string(cause.Level) + " [" + string(cause.Code) + "] " + cause.Error()
}

// wantFit checks what holds for every cause: it fits a status, and can be ignored.
func wantFit(t *testing.T, cause *reason.Reason) {
	t.Helper()
	if cause == nil {
		return
	}
	if cause.Line() != cause.Error() {
		t.Errorf("%d bytes are too many for a status: %s", len(cause.Error()), cause)
	}
	if cause.Code != CodeProbing && !slices.Contains(Codes(), cause.Code) || cause.Level == reason.LevelBlocked && cause.Fix == "" {
		t.Errorf("%s has no fix, or is not among the Codes", cause.Code)
	}
}

func TestPathCause(t *testing.T) {
	type seen = probe.Observation
	const master = "kubernetes-master/0 10.77.0.11"
	silence := seen{Outcome: probe.Timeout}
	sure, unsure := firewall.Verdict{Blocks: true, Sure: true, Rule: "iptables OUTPUT rule 2"}, firewall.Verdict{Blocks: true, Rule: "a rate limit"}
	for _, c := range []struct {
		path Path
		want string
	}{
		{Path{Seen: seen{Outcome: probe.OK}, Local: sure, PeerRule: "stale"}, ""},
		{Path{}, "waiting [probing] probing 6443/tcp on " + master},
		{Path{Seen: silence}, "waiting [peer-down] " + master + " answers neither on 6443/tcp nor through Juju: check that its machine is on"},
		{Path{Seen: silence, PeerAlive: true, Local: unsure},
			"blocked [no-traffic] no traffic to " + master + " (6443/tcp, all ports): allow internal traffic in the cloud firewall"},
		{Path{Seen: seen{Outcome: probe.Timeout, HostAnswers: true}},
			"blocked [port-filtered] 6443/tcp to " + master + " is dropped, the host answers otherwise: allow it in the cloud firewall"},
		{Path{Seen: silence, Local: sure, PeerRule: "theirs", PeerAlive: true},
			"blocked [host-firewall] this machine's firewall blocks 6443/tcp to 10.77.0.11 (iptables OUTPUT rule 2): allow it"},
		{Path{Seen: seen{Outcome: probe.Prohibited}, PeerRule: "iptables INPUT policy"},
			"waiting [peer-firewall] the firewall on kubernetes-master/0 blocks 6443/tcp (iptables INPUT policy): see its status"},
		{Path{Seen: seen{Outcome: probe.Timeout, OtherAddr: ip("10.88.0.11")}},
			"blocked [wrong-binding] " + master + " is unreachable, its 10.88.0.11 answers: juju bind kubernetes-master SPACE"},
		{Path{Seen: seen{Outcome: probe.NoRoute}}, "blocked [no-route] no route to " + master + " (6443/tcp): add one, or juju bind both to one space"},
		{Path{Seen: seen{Outcome: probe.HostDown}}, "waiting [peer-down] " + master + " answers neither on 6443/tcp nor through Juju: check that its machine is on"},
		{Path{Seen: seen{Outcome: probe.HostDown, Reporter: ip("10.77.0.12")}, PeerAlive: true},
			"blocked [no-route] " + master + " is up, but not found from 10.77.0.12 (no ARP reply): check the link or VLAN"},
		{Path{Seen: seen{Outcome: probe.Prohibited, Reporter: ip("10.77.0.1")}},
			"blocked [port-prohibited] 6443/tcp to " + master + " is prohibited by 10.77.0.1 (ICMP): allow it in that firewall"},
		{Path{Seen: seen{Outcome: probe.Refused, HostAnswers: true}}, "waiting [port-refused] 6443/tcp on " + master + ": refused; asking it why"},
		{Path{Seen: seen{Outcome: probe.Refused}, PeerAlive: true},
			"blocked [port-refused] 6443/tcp to " + master + " is refused, though it listens: remove the rule that rejects it"},
		{Path{Seen: seen{Outcome: probe.TLSFailed, Error: "EOF"}}, "waiting [tls-failed] 6443/tcp on " + master + ": tls-failed; asking it why"},
		{Path{Seen: seen{Outcome: probe.TLSFailed, Error: "EOF"}, PeerAlive: true},
			"blocked [tls-failed] TLS to " + master + " 6443/tcp fails (EOF): check what answers there"},
		{Path{Seen: seen{Outcome: probe.Stalled}}, "waiting [peer-stalled] " + master + " accepts 6443/tcp, then says nothing"},
		{Path{Seen: seen{Outcome: probe.Stalled, PathMTU: 1400, Route: probe.Route{Interface: "eth0", MTU: 1500}}},
			"blocked [path-mtu] packets over 1400 bytes to " + master + " are dropped, eth0 has MTU 1500: set option mtu=1400"},
	} {
		c.path.Target = probe.Target{Unit: "kubernetes-master/0", Addr: ip("10.77.0.11"), Port: 6443}
		cause := c.path.Cause()
		if got := verdict(cause); got != c.want || cause != nil && cause.Detail == "" {
			t.Errorf("got  %s\nwant %s, with evidence", got, c.want)
		}
		wantFit(t, cause)

		// Long names cost the end of the summary, never the fix.
		c.path.Target.Unit, c.path.Target.Addr = "production-control-plane/100", ip("192.168.100.200")
		if cause := c.path.Cause(); cause != nil && (len(cause.Line()) > reason.MaxLine || !strings.HasSuffix(cause.Line(), cause.Fix)) {
			t.Errorf("with long names: %s", cause.Line())
		}
	}
}

func TestClockIsBlamedOnlyWhenAllOthersDisagree(t *testing.T) {
	server := func(ahead time.Duration) Path {
		return Path{Target: probe.Target{Unit: "master/0", Addr: ip("10.77.0.11")}, Seen: probe.Observation{Outcome: probe.OK, Ahead: ahead}}
	}
	self, off := server(0), Path{Seen: probe.Observation{Outcome: probe.Timeout}}
	self.Seen.Route.Source = self.Target.Addr
	const ahead = "blocked [clock-offset] this machine's clock is 5 min ahead of that of master/0: synchronise both with NTP"
	for i, c := range []struct {
		paths []Path
		want  string
	}{
		{nil, ""},
		{[]Path{self, off}, ""},
		{[]Path{server(5 * time.Minute), server(0)}, ""},
		{[]Path{server(5 * time.Minute)}, ahead},
		{[]Path{self, server(5 * time.Minute), off}, ahead},
		{[]Path{server(-2 * time.Hour)}, "blocked [clock-offset] this machine's clock is 120 min behind that of master/0: synchronise both with NTP"},
	} {
		if got := verdict(Clock(c.paths)); got != c.want {
			t.Errorf("case %d: got %q, want %q", i, got, c.want)
		}
		wantFit(t, Clock(c.paths))
	}
}

func TestOnlyASureRuleIsNamed(t *testing.T) {
	sure := firewall.Verdict{Blocks: true, Sure: true, Rule: "nft inet filter input"}
	for _, c := range []struct {
		direction firewall.Direction
		verdict   firewall.Verdict
		want      string
	}{
		{firewall.Inbound, firewall.Verdict{Sure: true}, ""},
		{firewall.Inbound, firewall.Verdict{Blocks: true}, ""},
		{firewall.Inbound, sure, "blocked [host-firewall] this machine's firewall blocks 4789/udp (nft inet filter input): run action open-firewall"},
		{firewall.Outbound, sure, "blocked [host-firewall] this machine's firewall blocks outgoing 4789/udp (nft inet filter input): allow it"},
	} {
		if got := verdict(Rule("4789/udp", c.direction, c.verdict)); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
