package netpolicy

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func dnsCluster() []entry {
	return []entry{
		{Namespace: "kube-system", Name: "dns-a", IP: "10.1.0.2", Labels: map[string]string{"k8s-app": "kube-dns", "zone": "a"}},
		{Namespace: "kube-system", Name: "dns-b", IP: "10.1.1.2", Labels: map[string]string{"k8s-app": "kube-dns"}},
		{Namespace: "kube-system", Name: "metrics", IP: "10.1.0.3", Labels: map[string]string{"k8s-app": "metrics"}},
		{Namespace: "shop", Name: "lookalike", IP: "10.1.0.4", Labels: map[string]string{"k8s-app": "kube-dns"}},
	}
}

// shown returns what the controller is given for one policy.
func shown(t *testing.T, namespace, spec string) (policies []*networkingv1.NetworkPolicy) {
	t.Helper()
	policy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "policy"}}
	must(t, yaml.UnmarshalStrict([]byte(spec), &policy.Spec))
	before := policy.DeepCopy()
	var pods []*corev1.Pod
	for _, e := range dnsCluster() {
		pods = append(pods, e.pod())
	}
	policies = dnsAliased([]*networkingv1.NetworkPolicy{policy}, pods)
	if !reflect.DeepEqual(policy, before) {
		t.Errorf("the informer's own copy became %v", policy)
	}
	return policies
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err == nil && parsed.Matches(set)
}

func isPeer(namespace string, peer networkingv1.NetworkPolicyPeer, pod entry) bool {
	if block := peer.IPBlock; block != nil {
		holds := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(netip.MustParseAddr(pod.IP)) }
		return holds(block.CIDR) && !slices.ContainsFunc(block.Except, holds)
	}
	return selects(peer.PodSelector, pod.Labels) && selects(peer.NamespaceSelector, labels.Set{corev1.LabelMetadataName: pod.Namespace}) &&
		(peer.NamespaceSelector != nil || pod.Namespace == namespace)
}

// describe lists the ports of a rule with the pods that they lead to.
func describe(ports []networkingv1.NetworkPolicyPort, admits func(entry) bool) string {
	var words []string
	for _, port := range ports {
		words = append(words, fmt.Sprint(port.Port, "/", *port.Protocol))
	}
	for _, pod := range dnsCluster() {
		if admits(pod) {
			words = append(words, pod.Name)
		}
	}
	return strings.Join(words, " ")
}

func TestEgressToTheOldPortAdmitsTheSameDNSPodsOn53(t *testing.T) {
	const old, both = "ports: [{port: 1053, protocol: UDP}]", "53/UDP dns-a dns-b"
	for _, test := range []struct{ namespace, rule, want string }{
		{"shop", old, both},
		{"shop", "ports: [{port: 1053, protocol: TCP}, {port: 80, protocol: UDP}]", "53/TCP dns-a dns-b"},
		{"shop", "ports: [{port: 1024, endPort: 1053, protocol: UDP}]", both},
		{"shop", "ports: [{port: 1024, endPort: 1052, protocol: UDP}, {port: 1054, endPort: 2000, protocol: UDP}]", ""},
		{"shop", "ports: [{port: 1053, protocol: SCTP}, {port: dns, protocol: UDP}, {protocol: TCP}]", ""},
		{"shop", "to: [{namespaceSelector: {}}]", ""},
		{"shop", old + ", to: [{namespaceSelector: {}}]", both},
		{"shop", old + ", to: [{namespaceSelector: {}, podSelector: {matchLabels: {zone: a}}}]", "53/UDP dns-a"},
		{"shop", old + ", to: [{namespaceSelector: {}, podSelector: {matchLabels: {k8s-app: metrics}}}]", "53/UDP"},
		{"shop", old + ", to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}}]", "53/UDP"},
		{"shop", old + ", to: [{podSelector: {}}]", ""},
		{"kube-system", old + ", to: [{podSelector: {}}]", both},
		{"shop", old + ", to: [{ipBlock: {cidr: 0.0.0.0/0}}]", both},
		{"shop", old + ", to: [{ipBlock: {cidr: 10.1.0.0/16, except: [10.1.0.0/24]}}]", "53/UDP dns-b"},
		{"shop", old + ", to: [{ipBlock: {cidr: 192.168.0.0/16}}]", ""},
	} {
		var got string
		policies := shown(t, test.namespace, "{policyTypes: [Egress], egress: [{"+test.rule+"}]}")
		for _, rule := range policies[0].Spec.Egress[1:] {
			got += describe(rule.Ports, func(pod entry) bool {
				return len(rule.To) == 0 || slices.ContainsFunc(rule.To, func(peer networkingv1.NetworkPolicyPeer) bool { return isPeer(test.namespace, peer, pod) })
			})
		}
		if got != test.want || len(policies) != 1 {
			t.Errorf("%s in %s: %d policies also admit %q, want %q", test.rule, test.namespace, len(policies), got, test.want)
		}
	}
}

func TestIngressOnTheOldPortAdmitsTheSamePeersOn53(t *testing.T) {
	const old = "ingress: [{ports: [{port: 1053, protocol: UDP}], from: [{ipBlock: {cidr: 10.1.0.0/24}}]}, {ports: [{port: 80, protocol: TCP}]}]"
	for _, test := range []struct{ namespace, spec, want string }{
		{"kube-system", "policyTypes: [Ingress, Egress], " + old, "53/UDP dns-a dns-b"},
		{"kube-system", "policyTypes: [Ingress], podSelector: {matchLabels: {zone: a}}, " + old, "53/UDP dns-a"},
		{"kube-system", "policyTypes: [Ingress], podSelector: {matchLabels: {k8s-app: metrics}}, " + old, "53/UDP"},
		{"kube-system", "policyTypes: [Egress], " + old, ""},
		{"kube-system", "policyTypes: [Ingress]", ""},
		{"shop", "policyTypes: [Ingress], " + old, ""},
	} {
		var got string
		policies := shown(t, test.namespace, "{"+test.spec+"}")
		for _, extra := range policies[1:] {
			for _, rule := range extra.Spec.Ingress {
				got += describe(rule.Ports, func(pod entry) bool {
					return pod.Namespace == extra.Namespace && selects(&extra.Spec.PodSelector, pod.Labels)
				})
				if !reflect.DeepEqual(rule.From, policies[0].Spec.Ingress[0].From) || extra.Name == policies[0].Name || len(extra.Spec.PolicyTypes) != 1 {
					t.Errorf("%s: got %v", test.spec, extra)
				}
			}
		}
		if got != test.want {
			t.Errorf("%s in %s also admits %q, want %q", test.spec, test.namespace, got, test.want)
		}
	}
}
