package netpolicy

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"leadline/lib/kube"
)

// The DNS Service leads to port 53 of its pods, and policies written for the first release name
// kube.OldDNSPort. So a rule that admits those pods on the old port is made to admit them on 53 too.

// dnsAliased returns the policies with those additions.
func dnsAliased(policies []*networkingv1.NetworkPolicy, pods []*corev1.Pod) (aliased []*networkingv1.NetworkPolicy) {
	servers := dnsServers(pods)
	for _, policy := range policies {
		aliased = append(aliased, aliasEgress(policy, servers))
		if extra := aliasIngress(policy); extra != nil {
			aliased = append(aliased, extra)
		}
	}
	return aliased
}

// dnsServers returns the addresses of the DNS pods.
func dnsServers(pods []*corev1.Pod) (servers []netip.Addr) {
	for _, pod := range pods {
		if pod.Namespace == metav1.NamespaceSystem && pod.Labels[kube.AppLabel] == kube.DNSApp {
			if addr, err := netip.ParseAddr(pod.Status.PodIP); err == nil {
				servers = append(servers, addr)
			}
		}
	}
	return servers
}

// aliasEgress returns the policy with one more rule for each that admits DNS pods on the old port.
func aliasEgress(policy *networkingv1.NetworkPolicy, servers []netip.Addr) *networkingv1.NetworkPolicy {
	aliased := *policy
	aliased.Spec.Egress = slices.Clip(policy.Spec.Egress) // The original is the informer's.
	for _, rule := range policy.Spec.Egress {
		// A rule with no ports or no peers would admit them all.
		if ports, peers := aliasPorts(rule.Ports), dnsPeers(policy.Namespace, rule.To, servers); len(ports) > 0 && len(peers) > 0 {
			aliased.Spec.Egress = append(aliased.Spec.Egress, networkingv1.NetworkPolicyEgressRule{Ports: ports, To: peers})
		}
	}
	return &aliased
}

// aliasIngress returns a second policy for just the DNS pods among those that this one isolates, or nil if none is needed.
func aliasIngress(policy *networkingv1.NetworkPolicy) *networkingv1.NetworkPolicy {
	if policy.Namespace != metav1.NamespaceSystem || !slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
		return nil
	}
	var rules []networkingv1.NetworkPolicyIngressRule
	for _, rule := range policy.Spec.Ingress {
		if ports := aliasPorts(rule.Ports); len(ports) > 0 {
			rules = append(rules, networkingv1.NetworkPolicyIngressRule{Ports: ports, From: rule.From})
		}
	}
	if len(rules) == 0 {
		return nil
	}
	return &networkingv1.NetworkPolicy{
		// No real policy has a colon in its name.
		ObjectMeta: metav1.ObjectMeta{Namespace: policy.Namespace, Name: policy.Name + ":53"},
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: *narrowed(&policy.Spec.PodSelector, kube.AppLabel, kube.DNSApp),
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}, Ingress: rules,
		},
	}
}

// aliasPorts returns port 53 for each protocol in which a number or a range holds the old port.
func aliasPorts(ports []networkingv1.NetworkPolicyPort) (aliases []networkingv1.NetworkPolicyPort) {
	for _, port := range ports {
		if port.Port == nil || port.Port.Type != intstr.Int || port.Protocol != nil && *port.Protocol == corev1.ProtocolSCTP {
			continue
		}
		first, last := port.Port.IntVal, port.Port.IntVal
		if port.EndPort != nil {
			last = *port.EndPort
		}
		if kube.DNSPort < first && first <= kube.OldDNSPort && kube.OldDNSPort <= last {
			aliases = append(aliases, networkingv1.NetworkPolicyPort{Protocol: port.Protocol, Port: new(intstr.FromInt32(kube.DNSPort))})
		}
	}
	return aliases
}

// dnsPeers returns the DNS pods among the peers of a rule in a namespace.
func dnsPeers(namespace string, peers []networkingv1.NetworkPolicyPeer, servers []netip.Addr) (dns []networkingv1.NetworkPolicyPeer) {
	if len(peers) == 0 {
		peers = []networkingv1.NetworkPolicyPeer{anyPod()}
	}
	for _, peer := range peers {
		switch {
		case peer.IPBlock != nil:
			for _, server := range servers {
				holds := func(cidr string) bool { block, _ := netip.ParsePrefix(cidr); return block.Contains(server) }
				if holds(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, holds) {
					dns = append(dns, networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: netip.PrefixFrom(server, server.BitLen()).String()}})
				}
			}
		case peer.NamespaceSelector != nil || peer.PodSelector != nil && namespace == metav1.NamespaceSystem:
			dns = append(dns, dnsAmong(peer))
		}
	}
	return dns
}

func dnsAmong(peer networkingv1.NetworkPolicyPeer) networkingv1.NetworkPolicyPeer {
	return networkingv1.NetworkPolicyPeer{
		NamespaceSelector: narrowed(peer.NamespaceSelector, corev1.LabelMetadataName, metav1.NamespaceSystem),
		PodSelector:       narrowed(peer.PodSelector, kube.AppLabel, kube.DNSApp),
	}
}

// narrowed returns a selector, which may be nil, with one more demand.
func narrowed(selector *metav1.LabelSelector, label, value string) *metav1.LabelSelector {
	var narrow metav1.LabelSelector
	if selector != nil {
		selector.DeepCopyInto(&narrow)
	}
	narrow.MatchExpressions = append(narrow.MatchExpressions, metav1.LabelSelectorRequirement{Key: label, Operator: metav1.LabelSelectorOpIn, Values: []string{value}})
	return &narrow
}
