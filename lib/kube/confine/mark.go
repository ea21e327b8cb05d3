package confine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/loop"
	"leadline/lib/kube"
	"leadline/lib/kube/users"
)

// Whoever may run a pod in a namespace can act as any of its ServiceAccounts. A mark confines those
// too. It is a ClusterRoleBinding to a right that nothing else uses: a policy can ask the authorizer
// for that wherever the account acts, and no right within a namespace can take it away.
const (
	markName     = "leadline:confined"
	markLabel    = kube.Prefix + "confined"
	markGroup    = "leadline.local"
	markResource = "confinement"
	markVerb     = "bear"

	accountPrefix  = "system:serviceaccount:"
	accountsPrefix = "system:serviceaccounts:"
)

func markRole() *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: markName},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{markGroup}, Resources: []string{markResource}, Verbs: []string{markVerb}}},
	}
}

// marker holds the cluster's RBAC objects.
type marker struct {
	client       kubernetes.Interface
	bindings     kube.Mirror[*rbacv1.RoleBinding]
	roles        kube.Mirror[*rbacv1.Role]
	clusterRoles kube.Mirror[*rbacv1.ClusterRole]
	marks        kube.Mirror[*rbacv1.ClusterRoleBinding]
}

// Mark marks, until ctx ends, each namespace in which someone confined can run a pod. A mark stays for the
// life of its namespace, since that pod may outlast the binding. Several masters may do this at once.
func Mark(ctx context.Context, client kubernetes.Interface) {
	changed, rbac, m := make(chan struct{}, 1), client.RbacV1(), marker{client: client}
	// These fail only when ctx ends, and then the loop does not begin.
	m.bindings, _ = kube.Follow(ctx, rbac.RoleBindings(""), kube.Selection[*rbacv1.RoleBinding]{Changed: changed})
	m.roles, _ = kube.Follow(ctx, rbac.Roles(""), kube.Selection[*rbacv1.Role]{Changed: changed})
	m.clusterRoles, _ = kube.Follow(ctx, rbac.ClusterRoles(), kube.Selection[*rbacv1.ClusterRole]{Changed: changed})
	m.marks, _ = kube.Follow(ctx, rbac.ClusterRoleBindings(), kube.Selection[*rbacv1.ClusterRoleBinding]{Labels: markLabel, Changed: changed})
	loop.RepeatOr(ctx, changed, func() time.Duration {
		var err error
		for _, binding := range m.bindings.All() {
			// kube-system's accounts are Kubernetes' own controllers, which make everyone's pods.
			if namespace := binding.Namespace; namespace != metav1.NamespaceSystem && !m.marked(namespace) && m.admitsConfined(binding) {
				err = errors.Join(err, m.mark(ctx, namespace))
			}
		}
		if err != nil {
			slog.Warn("cannot confine ServiceAccounts", "error", err)
			return loop.Busy
		}
		return time.Hour
	})
}

func (m marker) marked(namespace string) bool {
	_, found := m.marks.Get("", markName+":"+namespace)
	return found
}

// admitsConfined reports whether a binding lets someone confined act as its namespace's accounts.
func (m marker) admitsConfined(binding *rbacv1.RoleBinding) bool {
	var rules []rbacv1.PolicyRule
	ref := binding.RoleRef
	if role, found := m.roles.Get(binding.Namespace, ref.Name); found && ref.Kind == "Role" {
		rules = role.Rules
	} else if role, found := m.clusterRoles.Get("", ref.Name); found && ref.Kind == "ClusterRole" {
		rules = role.Rules
	}
	// Kubernetes means these roles for people, whatever kind of account they are given to.
	forPeople := ref.Kind == "ClusterRole" && slices.Contains([]string{"edit", "admin", "cluster-admin"}, ref.Name)
	return slices.ContainsFunc(rules, lendsAccounts) && slices.ContainsFunc(binding.Subjects, func(subject rbacv1.Subject) bool {
		home, program := homeOf(subject, binding.Namespace)
		return home != metav1.NamespaceSystem && (forPeople || !program || home == users.Namespace || m.marked(home))
	})
}

// homeOf returns the namespace of a subject that stands for ServiceAccounts. Kubernetes' own programs count as kube-system's.
func homeOf(subject rbacv1.Subject, bound string) (namespace string, program bool) {
	if subject.Kind == rbacv1.ServiceAccountKind {
		return cmp.Or(subject.Namespace, bound), true
	}
	for _, prefix := range []string{accountPrefix, accountsPrefix} {
		if rest, found := strings.CutPrefix(subject.Name, prefix); found {
			namespace, _, _ = strings.Cut(rest, ":")
			return namespace, true
		}
	}
	if strings.HasPrefix(subject.Name, "system:kube-") || subject.Name == kube.AdminGroup {
		return metav1.NamespaceSystem, true
	}
	return "", false
}

// lendsAccounts reports whether a rule lets its holder run something as a ServiceAccount, get one's token, or grant that.
func lendsAccounts(rule rbacv1.PolicyRule) bool {
	hasAny := func(have []string, wanted ...string) bool {
		return slices.ContainsFunc(have, func(item string) bool { return item == "*" || slices.Contains(wanted, item) })
	}
	return hasAny(rule.APIGroups, "", "apps", "batch", rbacv1.GroupName) && hasAny(rule.Verbs, "create", "update", "patch", "impersonate") && hasAny(rule.Resources,
		"pods", "pods/attach", "pods/ephemeralcontainers", "pods/exec", "replicationcontrollers", "daemonsets", "deployments", "replicasets", "statefulsets",
		"cronjobs", "jobs", "secrets", "serviceaccounts", "serviceaccounts/token", "rolebindings")
}

func (m marker) mark(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	namespace, err := m.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		_, err = m.client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{
				Name: markName + ":" + name, Labels: map[string]string{markLabel: name},
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: name, UID: namespace.UID}},
			},
			RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: markName},
			Subjects: []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: accountsPrefix + name}},
		}, metav1.CreateOptions{})
	}
	if err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
		return fmt.Errorf("namespace %s: %w", name, err)
	}
	return nil
}
