package enrol

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"leadline/lib/kube"
)

// PolicyReaders lets nodes see whether a NetworkPolicy exists and, to enforce it, the namespaces that it selects.
func PolicyReaders(enforce bool) []runtime.Object {
	const name = "leadline:network-policy"
	rules := may("networking.k8s.io", "networkpolicies", "list", "watch")
	if enforce {
		rules = append(rules, may("", "namespaces", "list", "watch")...)
	}
	return []runtime.Object{&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: rules}, bind(name, name, nodesGroup)}
}

// PodReaders lets nodes read the directory of pods. Only the unrefreshed ones, whose
// charm knows of no directory, may list the pods themselves.
func PodReaders(unrefreshed []string) []runtime.Object {
	meta := metav1.ObjectMeta{Namespace: kube.DirectoryNamespace, Name: "leadline:pod-directory"}
	objects := []runtime.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: meta.Namespace}},
		&rbacv1.Role{ObjectMeta: meta, Rules: may("", "configmaps", "list", "watch", "get")},
		bindRole(meta, nodesGroup),
	}
	if len(unrefreshed) == 0 {
		return objects
	}
	meta = metav1.ObjectMeta{Name: "leadline:unrefreshed-nodes"}
	binding := &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: meta.Name}}
	for _, node := range unrefreshed {
		binding.Subjects = append(binding.Subjects, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: UserPrefix + node})
	}
	return append(objects, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: may("", "pods", "list", "watch")}, binding)
}

// Unrefreshed returns the applicants' nodes that do not read the directory, except in the
// applications that are known to be refreshed. It adds to those each one that has no such node.
func Unrefreshed(applicants []Applicant, known []string) (nodes, refreshed []string) {
	behind := map[string]bool{}
	for _, applicant := range applicants {
		application := applicant.Unit.Application()
		old := !applicant.ReadsDirectory && !slices.Contains(known, application)
		if behind[application] = behind[application] || old; old {
			nodes = append(nodes, applicant.Node)
		}
	}
	refreshed = slices.Clone(known)
	for application, old := range behind {
		if !old {
			refreshed = append(refreshed, application)
		}
	}
	slices.Sort(nodes)
	slices.Sort(refreshed)
	return slices.Compact(nodes), slices.Compact(refreshed)
}
