package users

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"
)

func newClient() *fake.Clientset {
	client := fake.NewSimpleClientset(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "view"}},
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default", Namespace: Namespace}})
	client.PrependReactor("create", "*", func(action k8stesting.Action) (bool, runtime.Object, error) {
		if request, ok := action.(k8stesting.CreateAction).GetObject().(*authenticationv1.TokenRequest); ok {
			request.Status.Token = fmt.Sprint("for ", *request.Spec.ExpirationSeconds)
			return true, request, nil
		}
		return action.GetNamespace() == "nowhere", nil, apierrors.NewNotFound(corev1.Resource("namespaces"), "nowhere")
	})
	return client
}

// state lists the users, and then what each binding grants.
func state(t *testing.T, client *fake.Clientset) string {
	t.Helper()
	accounts, err := List(t.Context(), client)
	narrow, narrowErr := client.RbacV1().RoleBindings("").List(t.Context(), metav1.ListOptions{})
	wide, wideErr := client.RbacV1().ClusterRoleBindings().List(t.Context(), metav1.ListOptions{})
	if err != nil || narrowErr != nil || wideErr != nil {
		t.Fatal(err, narrowErr, wideErr)
	}
	var found []string
	for _, account := range accounts {
		found = append(found, account.Name)
	}
	for _, binding := range narrow.Items {
		found = append(found, fmt.Sprint(binding.Subjects[0].Name, " may ", binding.RoleRef.Name, " ", binding.Namespace))
	}
	for _, binding := range wide.Items {
		found = append(found, fmt.Sprint(binding.Subjects[0].Name, " may ", binding.RoleRef.Name, " all"))
	}
	return strings.Join(found, "; ")
}

func TestDeleteUndoesCreate(t *testing.T) {
	for want, access := range map[string]Access{
		"al@example.com": {},
		"al@example.com; al-example.com may view all":  {Role: "view"},
		"al@example.com; al-example.com may view shop": {Role: "view", Namespace: "shop"},
	} {
		client := newClient()
		user, err := Find(t.Context(), client, " Al@example.com\r\n")
		if err != nil {
			t.Fatal(err)
		}
		access.For = time.Hour
		if token, err := user.Create(t.Context(), client, access); err != nil || token.Token != "for 3600" || state(t, client) != want {
			t.Errorf("got %v, %v and %q, want %q", token, err, state(t, client), want)
		}
		if err := user.Delete(t.Context(), client); err != nil || state(t, client) != "" {
			t.Errorf("got %v, and %q is left", err, state(t, client))
		}
	}
}

func TestAnAccountIsItsFirstUsersForGood(t *testing.T) {
	client := newClient()
	create := func(name string) User {
		user, err := Find(t.Context(), client, name)
		if err == nil {
			_, err = user.Create(t.Context(), client, Access{})
		}
		if err != nil {
			t.Fatal(err)
		}
		return user
	}
	first := create("al@x")
	second := create("al-x")
	if err := errors.Join(first.Delete(t.Context(), client), second.Delete(t.Context(), client)); err != nil {
		t.Fatal(err)
	}
	third := create("al_x")
	if again := []User{create("al-x"), create("al@x")}; again[0] != second || again[1] != first ||
		second.Subject() == first.Subject() || third.Subject() == first.Subject() || third.Subject() == second.Subject() {
		t.Errorf("got %v, %v and %v, and then %v", first, second, third, again)
	}
}

func TestReservedNameAsksNothingOfTheCluster(t *testing.T) {
	client := newClient()
	if _, err := (User{Name: "default", account: "default"}).Create(t.Context(), client, Access{}); err == nil || len(client.Actions()) > 0 {
		t.Errorf("got %v after %v", err, client.Actions())
	}
}

func TestRefusalChangesNothing(t *testing.T) {
	client := newClient()
	create := func(name string, access Access) error {
		user, err := Find(t.Context(), client, name)
		if err == nil {
			_, err = user.Create(t.Context(), client, access)
		}
		return err
	}
	if err := create("al@x", Access{}); err != nil {
		t.Fatal(err)
	}
	for want, err := range map[string]error{
		"user al@x exists already":       create("al@x", Access{Role: "view"}),
		`"a b" is no user name`:          create("a b", Access{}),
		"keeps that name":                create("default", Access{}),
		`no ClusterRole "viewer"`:        create("bo", Access{Role: "viewer"}),
		"namespace needs a role":         create("bo", Access{Namespace: "shop"}),
		`namespaces "nowhere" not found`: create("bo", Access{Role: "view", Namespace: "nowhere"}),
		"there is no user al-x":          User{Name: "al-x", account: "al-x"}.Delete(t.Context(), client),
		"there is no user default":       User{Name: "default", account: "default"}.Delete(t.Context(), client),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if got := state(t, client); got != "al@x" {
		t.Errorf("the cluster holds %q", got)
	}
}
