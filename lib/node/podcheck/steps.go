package podcheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/base/family"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/kube/probes"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
	"leadline/lib/node/containerd"
)

// failure is the first step that a pod has failed.
type failure struct {
	// step says what does not work, and err is its own error.
	step string
	err  error
	// family is named if the other one works.
	family string
	// code, if set, is that of the failure while nothing explains it.
	code     reason.Code
	evidence string
	lasted   time.Duration
	role     probes.Role
	pod      containerd.Sandbox
	// packets are those that were sent, as the firewall sees them.
	packets []firewall.Packet
	// question is set for a name that the pod's name server did not resolve.
	question *question
}

type question struct {
	server netip.Addr
	// answered is whether it gave a wrong answer, and not none.
	answered bool
}

// round is one pass through the steps.
type round struct {
	Node
	// resident is nil if the node has none.
	resident *containerd.Sandbox
	partners calls
	// nearby are the ways out that work for the machine itself.
	nearby []way
	// lostWay is why another does not, if that fails more than the probe.
	lostWay *reason.Reason
	// outside is a name that no cache holds, if the machine's resolver can tell whether it exists.
	outside string
	// complainedOf is set if the resident has passed all but another node's test of it.
	complainedOf bool
}

// try returns nil if a pod passes. Each step builds on those before it.
func (r *round) try(ctx context.Context, role probes.Role, pod containerd.Sandbox) (f *failure) {
	f = r.inEachFamily(ctx, pod, r.hasAddress, r.isReached, r.reachesHostPort, r.reachesService, r.reachesPartners)
	for _, step := range []func(context.Context, containerd.Sandbox) *failure{
		r.resolvesCluster, r.resolvesOverIPv6, r.reachesNearby, r.resolvesOutside, r.showsLog, r.isReachedByOthers,
	} {
		if f == nil {
			f = step(ctx, pod)
		}
	}
	if f != nil {
		f.role, f.pod = role, pod
	}
	return f
}

// familyStep is one that a dual-stack pod takes twice.
type familyStep func(context.Context, containerd.Sandbox, family.Family) *failure

func (r *round) inEachFamily(ctx context.Context, pod containerd.Sandbox, steps ...familyStep) *failure {
	first := func(f family.Family) *failure {
		for _, step := range steps {
			if failed := step(ctx, pod, f); failed != nil {
				return failed
			}
		}
		return nil
	}
	four := first(family.IPv4)
	if !r.PodRange6.IsValid() {
		return four
	}
	switch six := first(family.IPv6); {
	case four == nil && six != nil:
		six.family = family.IPv6.String()
		return six
	case four != nil && six == nil:
		four.family = family.IPv4.String()
	}
	return four
}

func (r *round) isResident(pod containerd.Sandbox) bool {
	return r.resident != nil && pod.ID == r.resident.ID
}

func (r *round) hasAddress(_ context.Context, pod containerd.Sandbox, f family.Family) *failure {
	switch addr, pods := pod.AddrOf(f), family.Pick(f, r.PodRange, r.PodRange6); {
	case !addr.IsValid():
		return &failure{step: "pods get no address", err: errors.New("the CNI gives none")}
	case !pods.Contains(addr) && !r.OwnCNI:
		return &failure{step: "pods get addresses that no other node reaches", err: fmt.Errorf("they lie outside %s", pods), evidence: addr.String()}
	}
	return nil
}

func (r *round) isReached(ctx context.Context, pod containerd.Sandbox, f family.Family) *failure {
	if err := r.Network.Connect(ctx, podnet.Machine, netip.AddrPortFrom(pod.AddrOf(f), probes.Port)); err != nil {
		packet := r.toPod(firewall.Outbound, r.gateway(f), pod.AddrOf(f))
		return &failure{step: "this machine cannot reach its pods", err: err, packets: []firewall.Packet{packet}}
	}
	return nil
}

// reachesHostPort also tries the way from a pod through address translation to one on the same node, or to itself.
func (r *round) reachesHostPort(ctx context.Context, pod containerd.Sandbox, f family.Family) *failure {
	if r.resident == nil || r.OwnCNI {
		return nil
	}
	door := probes.Door(r.self(), f)
	if err := cmp.Or(r.Network.Connect(ctx, podnet.Machine, door), r.Network.Connect(ctx, pod.NetNS, door)); err != nil {
		return &failure{step: "a pod cannot be reached through its hostPort", err: err, packets: r.fromPod(pod, "tcp", r.resident.AddrOf(f), probes.Port)}
	}
	return nil
}

// reachesService calls the API's, which has no IPv6 address.
func (r *round) reachesService(ctx context.Context, pod containerd.Sandbox, of family.Family) *failure {
	if of == family.IPv6 {
		return nil
	}
	const https = 443
	err := r.Network.Connect(ctx, pod.NetNS, netip.AddrPortFrom(r.APIService, https))
	if err == nil {
		return nil
	}
	f := &failure{step: "a pod cannot reach the kubernetes Service " + r.APIService.String(), err: err}
	for _, node := range r.Nodes() {
		if addr, err := netip.ParseAddr(node.Annotations[kube.AddressAnnotation]); err == nil && isMaster(node) {
			f.packets = append(f.packets, r.fromPod(pod, "tcp", addr, kube.APIPort)...)
		}
	}
	return f
}

func isMaster(node *corev1.Node) bool {
	_, master := node.Labels[kube.ControlPlaneLabel]
	return master
}

func (r *round) reachesPartners(ctx context.Context, pod containerd.Sandbox, f family.Family) *failure {
	cannot := func(node *corev1.Node, err error) *failure {
		door := probes.Door(node, f)
		return &failure{step: "a pod cannot reach one on " + unitOf(node), err: err, packets: r.fromPod(pod, "tcp", door.Addr(), door.Port())}
	}
	for _, node := range r.partners.answered {
		if err := r.Network.Connect(ctx, pod.NetNS, probes.Door(node, f)); err != nil {
			return cannot(node, err)
		}
	}
	// One silent partner is asked to look at itself. Several, and no other, point here.
	if len(r.partners.answered) == 0 && len(r.partners.silent) > 1 && r.partners.family == f {
		return cannot(r.partners.silent[0], r.partners.err)
	}
	return nil
}

func (r *round) isReachedByOthers(_ context.Context, pod containerd.Sandbox) *failure {
	other := r.complainer()
	if other == nil || !r.isResident(pod) {
		return nil
	}
	r.complainedOf = true
	f := &failure{step: unitOf(other) + " cannot reach pods here", err: errors.New("the overlay works, so look at what this machine forwards"), code: diagnose.CodePodsUnreached}
	if r.OwnCNI {
		f.err = errors.New(cniPortsPass)
	}
	for _, addr := range pod.Addrs() {
		f.packets = append(f.packets, r.toPod(firewall.Forwarded, probes.Door(other, family.Of(addr)).Addr(), addr))
	}
	return f
}

// resolvesCluster uses the pod's own name server and search list, as a program in it would.
func (r *round) resolvesCluster(ctx context.Context, pod containerd.Sandbox) *failure {
	const step = "a pod cannot resolve the cluster's names"
	suffix := slices.IndexFunc(pod.Search, func(domain string) bool { return strings.HasPrefix(domain, "svc.") })
	if suffix < 0 {
		return &failure{step: step, err: errors.New("kubelet gives it no cluster DNS"), question: &question{server: nameServer(pod)}}
	}
	name := "kubernetes.default." + pod.Search[suffix]
	return r.resolve(ctx, pod, step, name, func(a probe.Answer) bool { return slices.Contains(a.Addrs, r.APIService) })
}

// resolvesOverIPv6 is that family's Service. The same pods have just answered in IPv4, so it is no fault of the DNS.
func (r *round) resolvesOverIPv6(ctx context.Context, pod containerd.Sandbox) *failure {
	if !r.DNSService6.IsValid() || nameServer(pod) != r.DNSService {
		return nil
	}
	if _, err := r.Network.Ask(ctx, pod.NetNS, r.DNSService6, "kubernetes.default.svc."+r.Domain); err != nil {
		return &failure{step: "a pod cannot reach the Service " + r.DNSService6.String(), err: err, family: family.IPv6.String(), packets: r.fromPod(pod, "udp", r.DNSService6, probe.DNSPort)}
	}
	return nil
}

func (r *round) resolvesOutside(ctx context.Context, pod containerd.Sandbox) *failure {
	if r.outside == "" {
		return nil
	}
	return r.resolve(ctx, pod, "a pod cannot resolve names that its machine can", r.outside, probe.Answer.Resolved)
}

func (r *round) resolve(ctx context.Context, pod containerd.Sandbox, step, name string, right func(probe.Answer) bool) *failure {
	server := nameServer(pod)
	answer, err := r.Network.Ask(ctx, pod.NetNS, server, name)
	if err == nil && right(answer) {
		return nil
	}
	f := &failure{step: step, err: err, evidence: fmt.Sprintf("%s was asked for %s", server, name), question: &question{server: server, answered: err == nil}}
	if err == nil {
		f.err = errors.New(cmp.Or(answer.Code, fmt.Sprint("the wrong answer ", answer.Addrs)))
	}
	return f
}

func nameServer(pod containerd.Sandbox) netip.Addr {
	server, _ := netip.ParseAddr(append(slices.Clone(pod.NameServers), "")[0])
	return server
}

// gateway is the machine's address among its pods.
func (n Node) gateway(f family.Family) (addr netip.Addr) {
	if !n.OwnCNI {
		addr = probes.Door(n.self(), f).Addr()
	}
	return addr
}

func (n Node) fromPod(pod containerd.Sandbox, protocol string, to netip.Addr, port uint16) []firewall.Packet {
	var bridge string
	if n.Wiring != nil {
		bridge = n.Wiring.Device()
	}
	direction := firewall.Forwarded
	if to.String() == n.self().Annotations[kube.AddressAnnotation] {
		direction = firewall.Inbound
	}
	return []firewall.Packet{{Direction: direction, Protocol: protocol, From: pod.AddrOf(family.Of(to)), To: to, Port: port, Interface: bridge}}
}

func (Node) toPod(direction firewall.Direction, from, pod netip.Addr) firewall.Packet {
	return firewall.Packet{Direction: direction, Protocol: "tcp", From: from, To: pod, Port: probes.Port}
}
