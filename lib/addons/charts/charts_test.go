package charts

import (
	"context"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"leadline/lib/addons"
)

func web(values string) addons.Chart {
	return addons.Chart{Release: "web", Namespace: "shop", Package: addons.File{Name: "web.tgz"}, Values: addons.File{Name: "values.yaml", Data: []byte(values)}}
}

func TestAChartIsRenderedOnceForEachChange(t *testing.T) {
	hook := func(kind, name, events string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: %s, metadata: {name: %s, annotations: {helm.sh/hook: %q}}}\n", kind, name, events)
	}
	renderings := 0
	render := func(context.Context, addons.Chart, int) (map[string]string, error) {
		renderings++
		return map[string]string{
			"web/templates/NOTES.txt":  "Enjoy: it runs",
			"web/templates/a.yaml":     fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: random-%d}}", renderings),
			"web/templates/hooks.yaml": hook("Pod", "seed", "post-install") + hook("Pod", "migrate", "pre-upgrade") + hook("Secret", "password", "pre-install") + hook("Pod", "check", "test"),
		}, nil
	}
	var cluster []runtime.Object
	const always = "Secret kube-system/leadline-chart-web.shop Namespace shop]"
	for _, step := range []struct{ values, want string }{
		{"a: 1", "[Secret shop/random-1 Pod shop/seed-1 Secret shop/password " + always},
		{"a: 1", "[Secret shop/random-1 Pod shop/seed-1 Secret shop/password " + always},
		{"a: 2", "[Secret shop/random-2 Pod shop/migrate-2 Secret shop/password " + always},
	} {
		objects, err := Set(addons.Archive{Charts: []addons.Chart{web(step.values)}}, fake.NewSimpleClientset(cluster...), render).Deferred.Read(t.Context())
		if got := fmt.Sprint(objects); got != step.want || err != nil {
			t.Fatalf("%s: got %s (%v), want %s", step.values, got, err, step.want)
		}
		for _, object := range objects {
			if object.Once != (object.GetName() == "password") {
				t.Errorf("%s is made only once: %t", object, object.Once)
			}
		}
		var record corev1.Secret
		i := slices.IndexFunc(objects, func(o addons.Object) bool { return o.GetName() == secretName(web("")) })
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(objects[i].Object, &record); err != nil {
			t.Fatal(err)
		}
		cluster = []runtime.Object{&record}
	}
}

func TestHelmsErrorGetsItsFileAndLine(t *testing.T) {
	const schema = "values don't meet the specifications of the schema(s) in the following chart(s):\nweb:\n"
	for said, want := range map[string]string{
		schema + "- at '/ports/1/name': got number, want string":                  "values.yaml, line 4: ports.1.name: got number, want string",
		schema + "- at '/other': got string, want object":                         "web.tgz: other: got string, want object",
		"execution error at (web/templates/a.yaml:22:20): image is needed":        "web/templates/a.yaml, line 22: image is needed",
		"parse error at (web/templates/a.yaml:2): missing value for if":           "web/templates/a.yaml, line 2: missing value for if",
		"web/templates/a.yaml:3:13\n  executing \"a\" at <.Values.b.c>:\n    nil": "web/templates/a.yaml, line 3: nil",
		"Chart.yaml file is missing":                                              "web.tgz: Chart.yaml file is missing",
	} {
		if got := explain(web("\ufeff# ours\r\nports:\r\n  - name: a\r\n  - name: 5\r\n"), said).Summary; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
