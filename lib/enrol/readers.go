package enrol

import (
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// PolicyReaders lets nodes see whether a NetworkPolicy exists and, to enforce it, what it selects.
func PolicyReaders(enforce bool) []runtime.Object {
	const name = "leadline:network-policy"
	watch := []string{"list", "watch"}
	rules := []rbacv1.PolicyRule{{APIGroups: []string{"networking.k8s.io"}, Resources: []string{"networkpolicies"}, Verbs: watch}}
	if enforce {
		rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"namespaces", "pods"}, Verbs: watch})
	}
	return []runtime.Object{&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: rules}, bind(name, name, nodesGroup)}
}
