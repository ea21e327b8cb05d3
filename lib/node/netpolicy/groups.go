package netpolicy

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"leadline/lib/kube"
)

// mostScopes bounds the watches for peers. Beyond it, one watch of them all costs less.
const mostScopes = 64

// group is the pods that a rule names as its peers. Its name follows from the rule's text alone, so masters and nodes agree on it.
type group struct {
	// namespace is empty if namespaces selects them.
	namespace        string
	namespaces, pods labels.Selector
}

func (g group) name() string {
	return "group-" + digest(g.namespace+"\n"+g.namespaces.String()+"\n"+g.pods.String())
}

func groupLabel(name string) string { return kube.Prefix + name }

func (g group) in(namespace *corev1.Namespace) bool {
	return g.namespace == namespace.Name || g.namespace == "" && g.namespaces.Matches(labels.Set(namespace.Labels))
}

// groupsOf returns, by name, all whose addresses it takes to enforce these policies.
func groupsOf(policies []*networkingv1.NetworkPolicy) map[string]group {
	groups := map[string]group{}
	for _, policy := range policies {
		for _, peer := range peersOf(policy) {
			namespaces, namespacesErr := selectorOf(peer.NamespaceSelector)
			pods, podsErr := selectorOf(peer.PodSelector)
			if namespacesErr != nil || podsErr != nil || peer.NamespaceSelector == nil && peer.PodSelector == nil {
				continue
			}
			g := group{namespaces: namespaces, pods: pods}
			if peer.NamespaceSelector == nil {
				g.namespace = policy.Namespace
			}
			groups[g.name()] = g
		}
	}
	return groups
}

// peersOf returns those that a policy names, and those that its ports imply.
func peersOf(policy *networkingv1.NetworkPolicy) (peers []networkingv1.NetworkPolicyPeer) {
	for _, rule := range policy.Spec.Ingress {
		peers = append(peers, rule.From...)
	}
	named := func(port networkingv1.NetworkPolicyPort) bool {
		return port.Port != nil && port.Port.Type == intstr.String
	}
	for _, rule := range policy.Spec.Egress {
		peers = append(peers, rule.To...)
		if len(rule.To) == 0 && slices.ContainsFunc(rule.Ports, named) {
			peers = append(peers, anyPod()) // Any may have a port of that name.
		}
		if len(aliasPorts(rule.Ports)) > 0 {
			peers = append(peers, dnsAmong(anyPod()))
		}
	}
	return peers
}

func anyPod() networkingv1.NetworkPolicyPeer {
	return networkingv1.NetworkPolicyPeer{NamespaceSelector: &metav1.LabelSelector{}}
}

// selectorOf takes a missing one to select all, as a peer does.
func selectorOf(selector *metav1.LabelSelector) (labels.Selector, error) {
	if selector == nil {
		return labels.Everything(), nil
	}
	return metav1.LabelSelectorAsSelector(selector)
}

// governing returns the policies that select one of these pods.
func governing(policies []*networkingv1.NetworkPolicy, pods []*corev1.Pod) []*networkingv1.NetworkPolicy {
	byNamespace := map[string][]labels.Set{}
	for _, pod := range pods {
		byNamespace[pod.Namespace] = append(byNamespace[pod.Namespace], pod.Labels)
	}
	return slices.DeleteFunc(slices.Clone(policies), func(policy *networkingv1.NetworkPolicy) bool {
		return !slices.ContainsFunc(byNamespace[policy.Namespace], func(pod labels.Set) bool {
			selector, err := selectorOf(&policy.Spec.PodSelector)
			return err == nil && selector.Matches(pod)
		})
	})
}
