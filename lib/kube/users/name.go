package users

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
)

// Find checks a name as it was typed, which may be an e-mail address, and works out its account.
//
// An account's name cannot hold @, : or _, so several names may want the same. It is the first one's
// for good, since bindings to it outlast the user. The others get a digest of their name added.
func Find(ctx context.Context, client kubernetes.Interface, typed string) (User, error) {
	const longestStem = 54
	name := strings.ToLower(strings.TrimSpace(typed))
	plain := strings.NewReplacer("@", "-", ":", "-", "_", "-").Replace(name)
	if len(validation.IsDNS1123Subdomain(plain))+len(validation.IsValidLabelValue(plain)) > 0 {
		return User{}, fmt.Errorf("%q is no user name: use up to 63 letters and digits, with . - _ : or @ between them", typed)
	}
	distinct := fmt.Sprintf("%s-%.4x", strings.TrimRight(plain[:min(len(plain), longestStem)], "."), sha256.Sum256([]byte(name)))
	for _, account := range []string{plain, distinct} {
		switch holder, err := holderOf(ctx, client, account); {
		case err != nil:
			return User{}, fmt.Errorf("cannot look for user %s: %w", name, err)
		case holder == "" || holder == name:
			return User{Name: name, account: account}, nil
		}
	}
	return User{}, fmt.Errorf("the accounts for %s are other users': choose another name", name)
}

// holderOf returns the user who has an account or has had it, or "".
func holderOf(ctx context.Context, client kubernetes.Interface, account string) (string, error) {
	live, err := client.CoreV1().ServiceAccounts(Namespace).Get(ctx, account, metav1.GetOptions{})
	if err == nil {
		return live.Annotations[mark], nil
	} else if !apierrors.IsNotFound(err) {
		return "", err
	}
	claim, err := client.CoreV1().ConfigMaps(Namespace).Get(ctx, claimName(account), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return claim.Annotations[mark], nil
}

func claimName(account string) string { return "account-" + account }

// claim leaves a ConfigMap that says whose the account is.
func (u User) claim(ctx context.Context, client kubernetes.Interface) error {
	claim := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: claimName(u.account), Annotations: map[string]string{mark: u.Name}}}
	if _, err := client.CoreV1().ConfigMaps(Namespace).Create(ctx, claim, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}
