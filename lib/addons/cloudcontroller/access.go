package cloudcontroller

import (
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// access is what the node and Service controllers use, and no more. It reads no Secret.
func access(cloud string) []runtime.Object {
	core, leases := []string{""}, []string{"coordination.k8s.io"}
	local := []rbacv1.PolicyRule{
		// RBAC cannot hold "create" to a name.
		{APIGroups: leases, Resources: []string{"leases"}, Verbs: []string{"create"}},
		{APIGroups: leases, Resources: []string{"leases"}, ResourceNames: []string{leaseName}, Verbs: []string{"get", "update"}},
	}
	if cloud == "gce" {
		// It keeps there the ID that it puts in the names of its load balancers, and finds it by listing them all.
		local = append(local, rbacv1.PolicyRule{APIGroups: core, Resources: []string{"configmaps"}, Verbs: []string{"create", "list", "watch"}})
	}
	return []runtime.Object{
		&corev1.ServiceAccount{ObjectMeta: system().Meta()},
		&rbacv1.Role{ObjectMeta: system().Meta(), Rules: local},
		system().BindRole(name),
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: []rbacv1.PolicyRule{
			{APIGroups: core, Resources: []string{"nodes", "services"}, Verbs: []string{"get", "list", "watch", "patch", "update"}},
			{APIGroups: core, Resources: []string{"nodes/status", "services/status"}, Verbs: []string{"patch", "update"}},
			{APIGroups: []string{"", "events.k8s.io"}, Resources: []string{"events"}, Verbs: []string{"create", "patch", "update"}},
		}},
		system().Bind(name, name),
	}
}
