package master

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes/fake"

	"leadline/lib/kube"
)

func TestNamespaceActions(t *testing.T) {
	ctx, client := t.Context(), &kube.Client{Interface: fake.NewSimpleClientset()}
	for _, step := range []struct{ verb, name, failure, after string }{
		{"create", " Shop\r\n", "", "shop"},
		{"create", "kube-system", "", "kube-system, shop"},
		{"create", "shop", "already exists", "kube-system, shop"},
		{"create", "my shop", `"my shop" is no namespace name`, "kube-system, shop"},
		{"delete", "Kube-System", "the cluster itself uses it", "kube-system, shop"},
		{"delete", "leadline-users", "the cluster itself uses it", "kube-system, shop"},
		{"delete", "shop", "", "kube-system"},
		{"delete", "shop", "there is no namespace shop", "kube-system"},
	} {
		action := namespaceCreate
		if step.verb == "delete" {
			action = namespaceDelete
		}
		if _, err := action(ctx, nil, client, nameParam{step.name}); (err == nil) != (step.failure == "") || !strings.Contains(fmt.Sprint(err), step.failure) {
			t.Errorf("%+v: got %v", step, err)
		}
		if results, err := namespaceList(ctx, nil, client, noParams{}); err != nil || results["namespaces"] != step.after {
			t.Errorf("%+v: then got %v, %v", step, results, err)
		}
	}
}

func TestManifestIsTextOrAnObject(t *testing.T) {
	for sent, want := range map[string]string{
		`{"json": "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}"}`:               "[Namespace a] <nil>",
		`{"json": {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}}`: "[Namespace a] <nil>",
		`{"json": "# nothing"}`: "[] json holds no object",
		`{"json": "kind: Pod"}`: "[] json, document 1, line 1: no apiVersion",
	} {
		var params manifestParams
		if err := json.Unmarshal([]byte(sent), &params); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(params.objects()); got != want {
			t.Errorf("%s: got %q, want %q", sent, got, want)
		}
	}
}
