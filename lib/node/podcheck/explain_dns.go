package podcheck

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/kube/probes"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/podnet"
)

const dnsService = "kube-dns"

// otherNameServer blames kubelet's settings if the cluster's DNS would have answered.
func (c *Checker) otherNameServer(ctx context.Context, f failure) *reason.Reason {
	if f.question == nil {
		return nil
	}
	if f.question.server != c.DNSService {
		return reason.Blocked(diagnose.CodeNameServer, "pods' DNS %s fails (%v)", f.question.server, f.err).
			WithFix("set kubelet's clusterDNS to %s, or unset it", c.DNSService)
	}
	domain := "svc." + c.Domain
	if answer, err := c.Network.Ask(ctx, f.pod.NetNS, c.DNSService, "kubernetes.default."+domain); err == nil && len(answer.Addrs) > 0 && !slices.Contains(f.pod.Search, domain) {
		return reason.Blocked(diagnose.CodeNameServer, "pods do not search %s", domain).WithFix("unset kubelet's clusterDomain")
	}
	return nil
}

// clusterDNS tells a fault of CoreDNS, for which the leading master answers, from one on the way to it.
func (c *Checker) clusterDNS(ctx context.Context, f failure) *reason.Reason {
	if f.question == nil {
		return nil
	}
	theirs := func(what string) *reason.Reason {
		cause := reason.Waiting(diagnose.CodeDNSFailing, "%s: %s", f.step, what)
		if f.lasted > stuckAfter && isMaster(c.self()) {
			return cause.At(reason.LevelBlocked)
		}
		return cause
	}
	if f.question.answered {
		return theirs("CoreDNS says " + f.err.Error())
	}
	servers, port, err := c.dnsServers(ctx)
	switch {
	case err != nil:
		return nil //nolint:nilerr // The failure stays unexplained.
	case len(servers) == 0:
		return theirs("its DNS Service has no ready pod")
	case c.dnsIsGuarded(ctx):
		return reason.Note(diagnose.CodePodsUntried, "DNS is not tried: a NetworkPolicy guards CoreDNS")
	}
	for server := range servers {
		f.packets = append(f.packets, c.fromPod(f.pod, "udp", server, port)...)
	}
	if cause := c.hostFirewall(ctx, f); cause != nil {
		return cause
	}
	if c.allAnswer(ctx, servers) && slices.ContainsFunc(slices.Collect(maps.Values(servers)), c.sound) {
		return nil // The machine gets answers where its pod gets none, so the fault is on the pod's way.
	}
	return theirs("CoreDNS does not answer")
}

// allAnswer asks from the machine. The Service may have led the pod to any one of them.
func (c *Checker) allAnswer(ctx context.Context, servers map[netip.Addr]string) bool {
	for server := range servers {
		if _, err := c.Network.Ask(ctx, podnet.Machine, server, "kubernetes.default.svc."+c.Domain); err != nil {
			return false
		}
	}
	return true
}

// dnsServers returns the pods to which the DNS Service may lead, with their nodes, and the port on which they serve.
func (c *Checker) dnsServers(ctx context.Context) (servers map[netip.Addr]string, port uint16, err error) {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	list, err := c.Client.DiscoveryV1().EndpointSlices(metav1.NamespaceSystem).
		List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + dnsService, ResourceVersion: kube.Recent})
	if err != nil {
		return nil, 0, err
	}
	servers = map[netip.Addr]string{}
	for _, slice := range list.Items {
		for _, p := range slice.Ports {
			if p.Protocol != nil && *p.Protocol == corev1.ProtocolUDP && p.Port != nil {
				port = uint16(*p.Port)
			}
		}
		for _, endpoint := range slice.Endpoints {
			ready := endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready
			if addr, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil && endpoint.NodeName != nil && (ready || c.justLost(*endpoint.NodeName)) {
				servers[addr] = *endpoint.NodeName
			}
		}
	}
	return servers, port, nil
}

// justLost reports whether a node was ready so lately that kube-proxy may still send to its pods.
func (c *Checker) justLost(name string) bool {
	return slices.ContainsFunc(c.Nodes(), func(node *corev1.Node) bool {
		return node.Name == name && !kube.Ready(node) && time.Since(kube.Condition(node, corev1.NodeReady).LastTransitionTime.Time) < catchUp
	})
}

// sound reports whether a node is this one, or finds no fault with its own pods.
func (c *Checker) sound(name string) bool {
	return name == c.Node.Node || slices.ContainsFunc(c.Nodes(), func(node *corev1.Node) bool {
		return node.Name == name && kube.Condition(node, probes.Condition).Status != corev1.ConditionFalse
	})
}

// dnsIsGuarded reports whether an operator has chosen who may call CoreDNS. The probe pods are then no measure for users'.
func (c *Checker) dnsIsGuarded(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	list, err := c.Client.NetworkingV1().NetworkPolicies(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{ResourceVersion: kube.Recent})
	if err != nil {
		return false
	}
	return slices.ContainsFunc(list.Items, func(policy networkingv1.NetworkPolicy) bool {
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		return err == nil && selector.Matches(labels.Set{"k8s-app": dnsService}) && len(policy.Spec.Ingress) > 0
	})
}
