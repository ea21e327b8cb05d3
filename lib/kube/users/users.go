// Package users gives people access to a cluster that can be taken away again.
// A user is a ServiceAccount, whose tokens die with it.
package users

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/kube"
)

const (
	// Namespace holds the users' ServiceAccounts.
	Namespace = "leadline-users"
	// SubjectPrefix begins what RBAC and the audit log call a user.
	SubjectPrefix = "system:serviceaccount:" + Namespace + ":"
	// mark labels a user's bindings with its account, and annotates the account with its name.
	mark = kube.Prefix + "user"
	// endsAnnotation is when the account's last token ends.
	endsAnnotation = kube.Prefix + "ends"
	// keyAnnotation is the ID of the key that signed that token.
	keyAnnotation = kube.Prefix + "key"
)

// ErrNoUser is a name that the cluster does not know.
var ErrNoUser = errors.New("there is no user")

// User is a valid name, whether or not the cluster has such a user.
type User struct {
	Name string
	// account is Name as a ServiceAccount can bear it.
	account string
}

// Subject is what RBAC and the audit log call the user.
func (u User) Subject() string { return SubjectPrefix + u.account }

func (u User) binding() string { return "leadline:user:" + u.account }

// Access is what a new user may do, and for how long.
type Access struct {
	// Role is a ClusterRole, or empty for no rights yet.
	Role string
	// Namespace, if set, limits Role to it.
	Namespace string
	For       time.Duration
}

// Token is a user's credential.
type Token struct {
	authenticationv1.TokenRequestStatus
	// UID is that of the account, and differs each time that the user is created.
	UID string
}

// Create makes the user and returns its token, which is kept nowhere. A failure leaves no user behind.
func (u User) Create(ctx context.Context, client kubernetes.Interface, access Access) (Token, error) {
	if u.account == "default" {
		return Token{}, errors.New("cannot create user default: Kubernetes keeps that name for itself")
	}
	if err := access.check(ctx, client); err != nil {
		return Token{}, err
	}
	_, err := client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return Token{}, fmt.Errorf("cannot create namespace %s: %w", Namespace, err)
	}
	if err := u.claim(ctx, client); err != nil {
		return Token{}, fmt.Errorf("cannot create user %s: %w", u.Name, err)
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: u.account, Annotations: map[string]string{mark: u.Name}}}
	if account, err = client.CoreV1().ServiceAccounts(Namespace).Create(ctx, account, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
		return Token{}, fmt.Errorf("user %s exists already, as %s: run user-renew for a new token", u.Name, u.Subject())
	} else if err != nil {
		return Token{}, fmt.Errorf("cannot create user %s: %w", u.Name, err)
	}
	token, err := Account{User: u, UID: string(account.UID)}.Issue(ctx, client, access.For)
	if err == nil {
		err = u.bind(ctx, client, access)
	}
	if err != nil {
		return Token{}, errors.Join(fmt.Errorf("cannot create user %s: %w", u.Name, err), u.Delete(ctx, client))
	}
	return token, nil
}

// Issue returns one more token for the account, and notes when the last of them ends.
func (a Account) Issue(ctx context.Context, client kubernetes.Interface, lifetime time.Duration) (Token, error) {
	accounts := client.CoreV1().ServiceAccounts(Namespace)
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(lifetime.Seconds()))}}
	token, err := accounts.CreateToken(ctx, a.account, request, metav1.CreateOptions{})
	if err != nil {
		return Token{}, err
	}
	if ends, key := token.Status.ExpirationTimestamp.Time, kube.KeyOf(token.Status.Token); ends.After(a.Ends) || key != a.KeyID {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q,%q:%q}}}`, endsAnnotation, ends.UTC().Format(time.RFC3339), keyAnnotation, key)
		_, err = accounts.Patch(ctx, a.account, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return Token{TokenRequestStatus: token.Status, UID: a.UID}, err
}

// check catches a mistyped role, to which Kubernetes would bind without a word.
func (a Access) check(ctx context.Context, client kubernetes.Interface) error {
	if a.Role == "" {
		if a.Namespace != "" {
			return errors.New("namespace needs a role too, such as role=edit")
		}
		return nil
	}
	if _, err := client.RbacV1().ClusterRoles().Get(ctx, a.Role, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no ClusterRole %q: try view, edit, admin or cluster-admin", a.Role)
	} else if err != nil {
		return fmt.Errorf("cannot read ClusterRole %q: %w", a.Role, err)
	}
	return nil
}

func (u User) bind(ctx context.Context, client kubernetes.Interface, access Access) (err error) {
	meta := metav1.ObjectMeta{Name: u.binding(), Labels: map[string]string{mark: u.account}}
	role := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: access.Role}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: Namespace, Name: u.account}}
	switch {
	case access.Namespace != "":
		binding := &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: role, Subjects: subjects}
		_, err = client.RbacV1().RoleBindings(access.Namespace).Create(ctx, binding, metav1.CreateOptions{})
	case access.Role != "":
		binding := &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: role, Subjects: subjects}
		_, err = client.RbacV1().ClusterRoleBindings().Create(ctx, binding, metav1.CreateOptions{})
	}
	return err
}

// Delete ends the user's access, and removes the binding that Create made.
func (u User) Delete(ctx context.Context, client kubernetes.Interface) error {
	accounts := client.CoreV1().ServiceAccounts(Namespace)
	account, err := accounts.Get(ctx, u.account, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && account.Annotations[mark] != u.Name {
		return fmt.Errorf("%w %s", ErrNoUser, u.Name)
	}
	// The account goes last, so that a Delete that was cut short can be repeated.
	if err == nil {
		err = cmp.Or(u.claim(ctx, client), u.unbind(ctx, client))
	}
	if err == nil {
		err = accounts.Delete(ctx, u.account, metav1.DeleteOptions{})
	}
	if err != nil {
		return fmt.Errorf("cannot delete user %s: %w", u.Name, err)
	}
	return nil
}

func (u User) unbind(ctx context.Context, client kubernetes.Interface) error {
	rbac, own := client.RbacV1(), metav1.ListOptions{LabelSelector: mark + "=" + u.account}
	bindings, err := rbac.RoleBindings("").List(ctx, own)
	if err != nil {
		return err
	}
	for _, binding := range bindings.Items {
		err = cmp.Or(err, rbac.RoleBindings(binding.Namespace).Delete(ctx, binding.Name, metav1.DeleteOptions{}))
	}
	if wide := rbac.ClusterRoleBindings().Delete(ctx, u.binding(), metav1.DeleteOptions{}); !apierrors.IsNotFound(wide) {
		err = cmp.Or(err, wide)
	}
	return err
}

// Account is a user that exists.
type Account struct {
	User
	UID string
	// Ends is when its last token does, and zero if an earlier charm made that.
	Ends time.Time
	// KeyID names the key that signed it, if that is known.
	KeyID string
}

// List returns the users, sorted by name.
func List(ctx context.Context, client kubernetes.Interface) ([]Account, error) {
	accounts, err := client.CoreV1().ServiceAccounts(Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot list the users: %w", err)
	}
	var found []Account
	for _, account := range accounts.Items {
		if name := account.Annotations[mark]; name != "" {
			ends, _ := time.Parse(time.RFC3339, account.Annotations[endsAnnotation])
			found = append(found, Account{User: User{Name: name, account: account.Name}, UID: string(account.UID), Ends: ends, KeyID: account.Annotations[keyAnnotation]})
		}
	}
	slices.SortFunc(found, func(a, b Account) int { return strings.Compare(a.Name, b.Name) })
	return found, nil
}
