package lab

import (
	"context"
	"fmt"
	"slices"
)

const (
	smallMTU      = 1400
	smallMTUFault = "small-mtu"
)

// networkFaults lie between machines.
func networkFaults() []Fault {
	api := func(verdict Verdict) Rule { return Rule{Protocol: TCP, Ports: Port(6443), Verdict: verdict} }
	return []Fault{
		bothWays("internal-traffic", "the switch drops everything between machines", Rule{Verdict: Drop}),
		bothWays("api-port", "6443/tcp is dropped", api(Drop)),
		bothWays("api-port-reject", "6443/tcp is answered with ICMP admin-prohibited", api(Prohibit)),
		bothWays("api-port-reset", "6443/tcp is answered with a reset", api(Reset)),
		bothWays("etcd-port", "2379/tcp is dropped; master and etcd must be on different machines", Rule{Protocol: TCP, Ports: Port(2379), Verdict: Drop}),
		inbound("etcd-peer-port", "2380/tcp is dropped on the way to the machine", Rule{Protocol: TCP, Ports: Port(2380), Verdict: Drop}),
		inbound("kubelet-port", "10250/tcp is dropped on the way to the machine", Rule{Protocol: TCP, Ports: Port(10250), Verdict: Drop}),
		bothWays("overlay-udp", "TCP passes, UDP does not", Rule{Protocol: UDP, Verdict: Drop}),
		inbound("overlay-udp-one-way", "UDP is dropped on the way to the machine", Rule{Protocol: UDP, Verdict: Drop}),
		bothWays("overlay-port", "4789/udp is dropped; other UDP ports pass", Rule{Protocol: UDP, Ports: Port(4789), Verdict: Drop}),
		{
			Name: "overlay-ipv6", Summary: "4789/udp is dropped in IPv6 alone",
			rules: func(site) []Rule { return []Rule{{IPv6: true, Protocol: UDP, Ports: Port(4789), Verdict: Drop}} },
		},
		bothWays("wireguard-port", "51820/udp is dropped", Rule{Protocol: UDP, Ports: Port(51820), Verdict: Drop}),
		bothWays("bgp-port", "179/tcp is dropped", Rule{Protocol: TCP, Ports: Port(179), Verdict: Drop}),
		bothWays("ipip", "IP in IP is dropped", Rule{Protocol: IPIP, Verdict: Drop}),
		bothWays("worker-pair", "two machines cannot reach each other", Rule{Verdict: Drop}, 1, 2),
		bothWays("mtu", "packets over 1400 bytes vanish, though interfaces have MTU 1500", Rule{LongerThan: smallMTU, Verdict: Drop}),
		bothWays("lossy", "5% of packets are lost", Rule{Percent: 5, Verdict: Drop}),
		{
			Name: smallMTUFault, Summary: "every machine's interface has MTU 1400",
			cause: func(ctx context.Context, at site) (string, error) { return "", at.setMTU(ctx, smallMTU) },
			undo:  func(ctx context.Context, at site, _ string) error { return at.setMTU(ctx, ethernetMTU) },
		},
		{
			Name: "dead-peer", Summary: "the machine is off", defaults: []ID{1}, most: 1,
			cause: func(ctx context.Context, at site) (string, error) { return "", at.state.powerOff(ctx, at.victim) },
			undo:  func(ctx context.Context, at site, _ string) error { return at.lab.powerOn(ctx, at.state, at.victim) },
		},
		scripted(Fault{Name: "no-route", Summary: "the machine has no route to its peer", defaults: []ID{1, 0}},
			`ip route add unreachable "$PEER"; echo "$PEER"`,
			`ip route flush type unreachable exact "$MEMO"`),
		scripted(Fault{Name: "wrong-interface", Summary: "the default route is on a second interface, which peers cannot reach"}, `
			# An empty bridge is a cable that leads nowhere.
			ip link add eth1 up type bridge
			ip address add "192.168.77.$((11 + MACHINE))/24" dev eth1
			ip route replace default via 192.168.77.1 dev eth1`, `
			ip route replace default via "$GATEWAY" dev eth0
			ip link delete eth1`),
	}
}

// bothWays applies rule everywhere; or, given machines, between the victim and its peer or all others.
func bothWays(name, summary string, rule Rule, defaults ...ID) Fault {
	return Fault{Name: name, Summary: summary, defaults: defaults, most: 2, rules: func(at site) []Rule {
		if at.victim == nil {
			return []Rule{rule}
		}
		return []Rule{rule.between(at.victim, at.peer), rule.between(at.peer, at.victim)}
	}}
}

// inbound applies rule to what reaches the victim, from its peer or from all others.
func inbound(name, summary string, rule Rule) Fault {
	return Fault{Name: name, Summary: summary, defaults: []ID{1}, most: 2, rules: func(at site) []Rule {
		return []Rule{rule.between(at.peer, at.victim)}
	}}
}

func (r Rule) between(from, to *machine) Rule {
	r.From, r.To = from.prefix(), to.prefix()
	return r
}

// mtu is what a machine's interface gets when it boots.
func (s *state) mtu(m *machine) int {
	if m.ID != Controller && slices.ContainsFunc(s.Faults, func(f activeFault) bool { return f.Name == smallMTUFault }) {
		return smallMTU
	}
	return ethernetMTU
}

func (at site) setMTU(ctx context.Context, mtu int) error {
	for _, m := range at.state.workload() {
		if !m.on() {
			continue
		}
		at.victim = m
		if _, err := at.script(ctx, fmt.Sprint("ip link set eth0 mtu ", mtu), ""); err != nil {
			return err
		}
	}
	return nil
}
