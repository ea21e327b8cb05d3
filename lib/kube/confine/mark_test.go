package confine

import (
	"context"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/fake"

	"leadline/lib/kube/users"
)

func TestMark(t *testing.T) {
	role := func(name, verb string) *rbacv1.ClusterRole {
		return &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{verb}}}}
	}
	account := func(namespace string) rbacv1.Subject {
		return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: "a"}
	}
	alice := rbacv1.Subject{Kind: rbacv1.UserKind, Name: "alice"}
	objects := []runtime.Object{role("edit", "create"), role("view", "list"), role("runner", "*")}
	var want []string
	for _, c := range []struct {
		namespace, role string
		subject         rbacv1.Subject
		marked          bool
	}{
		{"by-action", "runner", account(users.Namespace), true},
		{"by-hand", "runner", alice, true},
		{"by-group", "runner", rbacv1.Subject{Kind: rbacv1.GroupKind, Name: "system:authenticated"}, true},
		{"by-token", "edit", account(""), true},
		{"next-door", "runner", account("by-hand"), true},
		{"next-door-by-name", "runner", rbacv1.Subject{Kind: rbacv1.UserKind, Name: "system:serviceaccount:next-door:a"}, true},
		{"watched", "view", alice, false},
		{"operator", "runner", account("operator"), false},
		{"operated", "runner", account("operator"), false},
		{"controlled", "edit", account("kube-system"), false},
		{"kube-system", "edit", alice, false},
	} {
		objects = append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.namespace}}, &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: "b"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: c.role}, Subjects: []rbacv1.Subject{c.subject},
		})
		if c.marked {
			want = append(want, "system:serviceaccounts:"+c.namespace)
		}
	}
	slices.Sort(want)
	client := fake.NewSimpleClientset(objects...)
	go Mark(t.Context(), client)
	var got []string
	err := wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, 20*time.Second, false, func(ctx context.Context) (bool, error) {
		marks, err := client.RbacV1().ClusterRoleBindings().List(ctx, metav1.ListOptions{})
		got = nil
		for _, mark := range marks.Items {
			got = append(got, mark.Subjects[0].Name)
		}
		slices.Sort(got)
		return slices.Equal(got, want), err
	})
	if err != nil {
		t.Errorf("marked %v (%v), want %v", got, err, want)
	}
}
