package addons

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestEditsAreUndoneOnRequestButForAConfigMaps(t *testing.T) {
	s := newServer(t)
	meta := metav1.ObjectMeta{Namespace: "default", Name: "a"}
	set := Set{Name: "test", Typed: []runtime.Object{&corev1.ConfigMap{ObjectMeta: meta}, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}}}
	hook := func(restore bool) string {
		var mended []string
		keeper := s.keeper(0)
		keeper.Mended = func(object, damage string) { mended = append(mended, object+" "+damage) }
		err := keeper.Apply(t.Context(), set)
		if err == nil && restore {
			err = keeper.Restore(t.Context(), set.Name)
		}
		return fmt.Sprint(mended, keeper.EditedConfigMap(t.Context(), set.Name) != nil, err)
	}
	for _, step := range []struct {
		when    string
		damage  func()
		restore bool
		want    string
	}{
		{"at first", func() {}, true, "[] false <nil>"},
		{"with no damage", func() {}, true, "[] false <nil>"},
		{"after a deletion", func() { s.delete("configmaps/default/a") }, false, "[ConfigMap default/a deleted] false <nil>"},
		{"after harmless edits", func() {
			s.objects["namespaces//shop"].SetLabels(map[string]string{"a": "b"})
			s.objects["configmaps/default/a"].Object["data"] = map[string]any{"a": "b"}
		}, false, "[] true <nil>"},
		{"once the set fails", func() {}, true, "[Namespace shop edited] true <nil>"},
	} {
		if step.damage(); hook(step.restore) != step.want {
			t.Errorf("%s: want %s", step.when, step.want)
		}
	}
}
