// Package renewal brings what the Kubernetes API holds in line with a new CA or new keys.
// Its progress is kept in the API too, so that it does the work again on restored data.
package renewal

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/kube"
)

const (
	// page bounds an answer, at 1 MiB a Secret, and pagesAtOnce the time of a hook.
	page, pagesAtOnce = 50, 20
	writers           = 8
)

// RewriteSecrets has up to 1,000 more Secrets stored under the key of this number, and reports whether all are.
// Every API server must write with that key already.
func (p *Progress) RewriteSecrets(ctx context.Context, client kubernetes.Interface, key int) (done bool, err error) {
	if p.Key != key {
		*p = Progress{Step: p.Step, Key: key}
	}
	for range pagesAtOnce {
		if p.Done {
			break
		}
		list, err := client.CoreV1().Secrets("").List(ctx, metav1.ListOptions{Limit: page, Continue: p.Continue})
		// etcd has compacted since. The answer says how to go on from the same Secret.
		if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) {
			p.Continue = refusal.Status().Continue
			continue
		}
		if err != nil {
			return false, fmt.Errorf("cannot list the Secrets: %w", err)
		}
		// The API server stores even an unchanged object again if it was under another key.
		if err := patchAll(ctx, client, list.Items, "{}"); err != nil {
			return false, err
		}
		p.Continue, p.Done, p.Count = list.Continue, list.Continue == "", p.Count+len(list.Items)
	}
	return p.Done, nil
}

// RenewTokens empties each Secret that holds a service account's token from another key. Kubernetes then fills it again.
func RenewTokens(ctx context.Context, client kubernetes.Interface, keyID string) error {
	which := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("type", string(corev1.SecretTypeServiceAccountToken)).String()}
	list, err := client.CoreV1().Secrets("").List(ctx, which)
	if err != nil {
		return fmt.Errorf("cannot list the Secrets that hold tokens: %w", err)
	}
	// An immutable one can only be made anew, by its owner.
	stale := slices.DeleteFunc(list.Items, func(secret corev1.Secret) bool {
		return kube.KeyOf(string(secret.Data[corev1.ServiceAccountTokenKey])) == keyID || secret.Immutable != nil && *secret.Immutable
	})
	return patchAll(ctx, client, stale, `{"data":{"token":null}}`)
}

func patchAll(ctx context.Context, client kubernetes.Interface, secrets []corev1.Secret, patch string) error {
	var writes errgroup.Group
	writes.SetLimit(writers)
	for _, secret := range secrets {
		writes.Go(func() error {
			_, err := client.CoreV1().Secrets(secret.Namespace).Patch(ctx, secret.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("cannot write Secret %s/%s: %w", secret.Namespace, secret.Name, err)
			}
			return nil
		})
	}
	return writes.Wait()
}
