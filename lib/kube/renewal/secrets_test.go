package renewal_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"leadline/lib/kube/renewal"
)

// pager lists Secrets 0 to count-1 as the API server does, and notes those that are written.
type pager struct {
	count   int
	mu      sync.Mutex
	written map[string]int
	// expired is a token that etcd has compacted away, and refused a Secret that a webhook guards.
	expired, refused string
}

func (p *pager) client() *fake.Clientset {
	client := fake.NewClientset()
	client.PrependReactor("list", "secrets", func(action clienttesting.Action) (bool, runtime.Object, error) {
		options := action.(clienttesting.ListActionImpl).ListOptions
		if options.Continue != "" && options.Continue == p.expired {
			refusal := apierrors.NewResourceExpired("too old")
			refusal.ErrStatus.Continue = "0" + options.Continue
			return true, nil, refusal
		}
		list := &corev1.SecretList{}
		next, _ := strconv.Atoi(options.Continue)
		for ; next < p.count && len(list.Items) < int(options.Limit); next++ {
			list.Items = append(list.Items, corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: strconv.Itoa(next)}})
		}
		if next < p.count {
			list.Continue = strconv.Itoa(next)
		}
		return true, list, nil
	})
	client.PrependReactor("patch", "secrets", func(action clienttesting.Action) (bool, runtime.Object, error) {
		name := action.(clienttesting.PatchAction).GetName()
		if name == p.refused {
			return true, nil, errors.New("a webhook denies it")
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.written[name]++
		return true, &corev1.Secret{}, nil
	})
	return client
}

func TestEverySecretIsWrittenOverSeveralHooks(t *testing.T) {
	p := &pager{count: 2345, written: map[string]int{}, expired: "1000", refused: "2100"}
	client := p.client()
	hook := func(key int) (done bool, err error) {
		progress, err := renewal.Read(t.Context(), client)
		if err != nil {
			t.Fatal(err)
		}
		done, err = progress.RewriteSecrets(t.Context(), client, key)
		return done, errors.Join(err, progress.Save(t.Context(), client))
	}
	for range 2 {
		if done, err := hook(2); done || err != nil {
			t.Fatalf("after %d Secrets: done %t, %v", len(p.written), done, err)
		}
	}
	if done, err := hook(2); done || !strings.Contains(fmt.Sprint(err), "shop/2100: a webhook denies it") {
		t.Fatalf("done %t, %v", done, err)
	}
	p.refused = ""
	for range 2 {
		if done, err := hook(2); !done || err != nil || len(p.written) != p.count || p.written["0"] != 1 {
			t.Fatalf("%d Secrets are written, the first %d times: done %t, %v", len(p.written), p.written["0"], done, err)
		}
	}
	if _, err := hook(3); err != nil || p.written["0"] != 2 {
		t.Errorf("the next key does not begin anew: %v", err)
	}
}

func TestOnlyAnotherKeysTokensAreRenewed(t *testing.T) {
	holding := func(keyID string) *corev1.Secret {
		token := base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"alg":"ES256","kid":%q}`, keyID)) + ".claims.signature"
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: keyID}, Data: map[string][]byte{"token": []byte(token), "namespace": []byte("shop")}}
	}
	client := fake.NewClientset(holding("old"), holding("new"))
	if err := renewal.RenewTokens(t.Context(), client, "new"); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]int{"old": 1, "new": 2} {
		if secret, err := client.CoreV1().Secrets("shop").Get(t.Context(), name, metav1.GetOptions{}); err != nil || len(secret.Data) != want {
			t.Errorf("Secret %s has %v (%v)", name, secret.Data, err)
		}
	}
}
