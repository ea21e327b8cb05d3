package diagnose

import (
	"strings"
	"testing"

	"leadline/lib/base/reason"
	"leadline/lib/machine/probe"
)

func TestMeshCauses(t *testing.T) {
	const (
		theMaster, theWorker = "kubernetes-master/0 10.77.0.11", "kubernetes-worker/1 10.77.0.13"
		allowUDP             = ", TCP works: allow it between all nodes"
	)
	own, other := probe.Route{Source: ip("10.77.0.12"), Interface: "eth0", MTU: 1500}, probe.Route{Source: ip("10.88.0.12"), Interface: "eth1"}
	master := func(seen Echoes, said *PartnerReply) Partner {
		return Partner{Unit: "kubernetes-master/0", Addr: ip("10.77.0.11"), Master: true, Route: own, Seen: seen, Reply: said}
	}
	worker := func(seen Echoes, said *PartnerReply) Partner {
		return Partner{Unit: "kubernetes-worker/1", Addr: ip("10.77.0.13"), Route: own, Seen: seen, Reply: said}
	}
	routed := func(p Partner) Partner { p.Route = other; return p }
	ruled := func(p Partner) Partner {
		p.Local = reason.Blocked(CodeHostFirewall, "a rule").WithFix("allow it")
		return p
	}
	good, lost, onlyTCP := master(Echoes{Pass: true, CallBack: probe.OK}, nil), Echoes{}, Echoes{TCPWorks: true}
	noWayBack, narrow := Echoes{Pass: true, CallBack: probe.Timeout}, Echoes{Pass: true, PathMTU: 1400}
	joining, started, startedMaster := Mesh{}, Mesh{Started: true}, Mesh{Started: true, Master: true}

	for name, c := range map[string]struct {
		self     Mesh
		partners []Partner
		want     string
	}{
		"alone":       {Mesh{Master: true}, nil, ""},
		"all is well": {joining, []Partner{good, worker(Echoes{Pass: true}, nil)}, ""},

		"UDP is dropped": {joining, []Partner{master(onlyTCP, &PartnerReply{})},
			"blocked [overlay-filtered] 4789/udp to " + theMaster + " is dropped" + allowUDP},
		"replies are dropped": {started, []Partner{master(onlyTCP, &PartnerReply{Heard: true})},
			"blocked [overlay-filtered] 4789/udp from " + theMaster + " is dropped one way" + allowUDP},
		"two workers are apart": {started, []Partner{good, worker(lost, &PartnerReply{Reaches: true})},
			"blocked [no-traffic] no traffic between kubernetes-worker/0 and " + theWorker + ": allow internal traffic in the cloud firewall"},
		"no way back": {joining, []Partner{master(noWayBack, nil)},
			"blocked [kubelet-port-filtered] 10250/tcp from kubernetes-master/0 fails (the reverse works), so logs and exec would fail: allow it"},
		"large packets are dropped": {started, []Partner{master(narrow, nil)},
			"blocked [path-mtu] packets over 1400 bytes to " + theMaster + " are dropped, eth0 has MTU 1500: set option mtu=1400"},
		"the overlay is bound wrongly": {joining, []Partner{routed(master(onlyTCP, &PartnerReply{}))},
			"blocked [wrong-binding] kubernetes-master/0 cannot reach 10.77.0.12, eth1 10.88.0.12 works: juju bind kubernetes-worker SPACE"},
		"kubelet is bound wrongly": {joining, []Partner{routed(master(noWayBack, nil))},
			"blocked [wrong-binding] kubernetes-master/0 cannot reach 10.77.0.12, eth1 10.88.0.12 works: juju bind kubernetes-worker SPACE"},
		"its own rule comes first": {startedMaster, []Partner{ruled(worker(lost, &PartnerReply{Rule: "theirs"}))}, "blocked [host-firewall] a rule: allow it"},

		"a new node waits for its only master": {joining, []Partner{master(lost, nil)},
			"waiting [peer-down] " + theMaster + " answers neither on 4789/udp nor through the API: check that its machine is on"},
		"a new node points at the master's rule": {joining, []Partner{master(lost, &PartnerReply{Rule: "ufw"})},
			"waiting [peer-firewall] the firewall on kubernetes-master/0 blocks 4789/udp (ufw): see its status"},
		"a new node points at a master that is cut off": {joining, []Partner{master(lost, &PartnerReply{}), worker(Echoes{Pass: true}, nil)},
			"waiting [peer-cut-off] " + theMaster + " is cut off from the overlay (4789/udp): see its status"},

		"a dead worker holds no new node back":   {joining, []Partner{good, worker(lost, nil)}, ""},
		"a dead master blames no running node":   {started, []Partner{master(lost, nil)}, ""},
		"another's rule blames no running node":  {started, []Partner{master(lost, &PartnerReply{Rule: "ufw"})}, ""},
		"a node that is cut off blames no other": {started, []Partner{good, worker(onlyTCP, &PartnerReply{})}, ""},
		"a master leaves lost UDP to the worker": {startedMaster, []Partner{worker(onlyTCP, &PartnerReply{})}, ""},
		"a master leaves the MTU to the worker":  {startedMaster, []Partner{worker(narrow, nil)}, ""},
		"a narrow worker blames no other":        {started, []Partner{good, worker(narrow, &PartnerReply{Reaches: true})}, ""},
		"nor does one too narrow to answer":      {started, []Partner{good, worker(narrow, nil)}, ""},
		"two workers share a narrow path": {started, []Partner{good, worker(narrow, &PartnerReply{Reaches: true, Carries: true})},
			"blocked [path-mtu] packets over 1400 bytes to " + theWorker + " are dropped, eth0 has MTU 1500: set option mtu=1400"},
		"a narrow master answers for it": {startedMaster, []Partner{worker(narrow, &PartnerReply{Reaches: true, Carries: true})},
			"blocked [path-mtu] packets over 1400 bytes to " + theWorker + " are dropped, eth0 has MTU 1500: set option mtu=1400"},
		"a master that is cut off answers for it": {startedMaster, []Partner{worker(onlyTCP, &PartnerReply{Reaches: true})},
			"blocked [overlay-filtered] 4789/udp to " + theWorker + " is dropped" + allowUDP},
	} {
		m := c.self
		m.Unit, m.Addr, m.Overlay, m.Port, m.Partners = "kubernetes-worker/0", own.Source, own.Source, probe.UDP(4789), c.partners
		var got []string
		for _, cause := range m.Causes() {
			got = append(got, verdict(cause))
			wantFit(t, cause)
		}
		if strings.Join(got, "\n") != c.want {
			t.Errorf("%s:\ngot  %q\nwant %q", name, got, c.want)
		}
	}
}
