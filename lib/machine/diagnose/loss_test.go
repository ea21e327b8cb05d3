package diagnose

import (
	"testing"

	"leadline/lib/base/reason"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/trace"
)

func TestALossHereNeverNamesTheNetwork(t *testing.T) {
	lost := func(outcome probe.Outcome, way trace.Way, by string) probe.Observation {
		return probe.Observation{Outcome: outcome, HostAnswers: true, Loss: trace.Loss{Way: way, By: by, Fix: "remove it"}}
	}
	unsure := func(rule string) firewall.Verdict { return firewall.Verdict{Rule: rule} }
	const unsent = "blocked [host-drops] 6443/tcp to 10.77.0.11 does not leave this machine"
	for want, path := range map[string]Path{
		unsent + ": check its firewall, tc, ip rule and BPF programs": {Seen: lost(probe.Timeout, trace.Unsent, "")},
		unsent + " (tc qdisc tbf on eth0): remove it":                 {Seen: lost(probe.Timeout, trace.Unsent, "tc qdisc tbf on eth0"), Local: unsure("a")},
		unsent + " (iptables OUTPUT rule 2?): check that rule":        {Seen: lost(probe.Refused, trace.Unsent, ""), Local: unsure("iptables OUTPUT rule 2")},
		"blocked [host-drops] this machine drops 6443/tcp answers from 10.77.0.11 (in?): check that rule": {
			Seen: lost(probe.Timeout, trace.Unread, ""), Local: unsure("out"), Answers: unsure("in"),
		},
		"blocked [no-route] no route to kubernetes-master/0 10.77.0.11 (6443/tcp, unreachable route 10.77.0.11/32): remove it": {
			Seen: lost(probe.NoRoute, trace.Unsent, "unreachable route 10.77.0.11/32"),
		},
		"waiting [peer-cut-off] 6443/tcp is lost on the machine of kubernetes-master/0: see its status": {
			Seen: lost(probe.Timeout, "", ""), PeerRule: "cause unknown", PeerLoses: true,
		},
		"waiting [peer-stalled] kubernetes-master/0 10.77.0.11 is on this machine, and does not answer on 6443/tcp: see its status": {
			Seen: probe.Observation{Outcome: probe.Timeout, HostAnswers: true, Route: probe.Route{Interface: "lo"}},
		},
	} {
		path.Target, path.PeerAlive = probe.Target{Unit: "kubernetes-master/0", Addr: ip("10.77.0.11"), Port: 6443}, true
		if got := verdict(path.Cause()); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		wantFit(t, path.Cause())
	}
}

func TestAWrongBindingExplainsALoss(t *testing.T) {
	partner := Partner{
		Seen: Echoes{TCPWorks: true}, Route: probe.Route{Source: ip("10.77.0.12")}, Local: Loss{Loss: trace.Loss{Way: trace.Unsent}}.Cause(),
	}
	for overlay, want := range map[string]reason.Code{"10.77.0.12": CodeHostDrops, "192.168.77.12": CodeWrongBinding} {
		if got := (Mesh{Overlay: ip(overlay), Partners: []Partner{partner}}).Causes(); len(got) != 1 || got[0].Code != want {
			t.Errorf("bound to %s: got %v, want %s", overlay, got, want)
		}
	}
}
