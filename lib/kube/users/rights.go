package users

import (
	"context"
	"errors"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Right is a role in one namespace, or with none named, in all.
type Right struct{ Role, Namespace string }

// Rights returns what the bindings give each user, whoever has made them, by the user's Subject.
func Rights(ctx context.Context, client kubernetes.Interface) (map[string][]Right, error) {
	wide, wideErr := client.RbacV1().ClusterRoleBindings().List(ctx, metav1.ListOptions{})
	narrow, narrowErr := client.RbacV1().RoleBindings("").List(ctx, metav1.ListOptions{})
	if err := errors.Join(wideErr, narrowErr); err != nil {
		return nil, fmt.Errorf("cannot list the users' roles: %w", err)
	}
	rights := map[string][]Right{}
	add := func(right Right, subjects []rbacv1.Subject) {
		for _, subject := range subjects {
			if subject.Kind == rbacv1.ServiceAccountKind && subject.Namespace == Namespace {
				rights[SubjectPrefix+subject.Name] = append(rights[SubjectPrefix+subject.Name], right)
			} else if subject.Kind == rbacv1.UserKind {
				rights[subject.Name] = append(rights[subject.Name], right)
			}
		}
	}
	for _, binding := range wide.Items {
		add(Right{Role: binding.RoleRef.Name}, binding.Subjects)
	}
	for _, binding := range narrow.Items {
		add(Right{Role: binding.RoleRef.Name, Namespace: binding.Namespace}, binding.Subjects)
	}
	return rights, nil
}

// Home returns the namespace in which a user with these rights should begin, or "" for the default one.
func Home(rights []Right) string {
	if i := slices.IndexFunc(rights, func(right Right) bool { return right.Namespace != "" }); i >= 0 {
		return rights[i].Namespace
	}
	return ""
}
