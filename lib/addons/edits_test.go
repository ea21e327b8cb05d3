package addons

import (
	"fmt"
	"strings"
	"testing"

	"leadline/lib/base/reason"
)

func TestAnEditStaysUntilTheSetChangesItsObjectAndIsThenCopied(t *testing.T) {
	const key = "configmaps/default/a"
	holding := func(text string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {text: " + text + "}}"
	}
	s := newServer(t)
	s.apply(t, holding("first"))
	s.objects[key].Object["data"], s.contested = map[string]any{"text": "theirs"}, map[string]bool{key: true}

	s.apply(t, holding("first"), configMap("other"))
	if got, note := fmt.Sprint(s.objects[key].Object["data"]), s.keeper(0).Replaced(t.Context()); got != "map[text:theirs]" || note != nil {
		t.Errorf("a change of another object left %s, with %v", got, note)
	}

	s.apply(t, holding("second"))
	wantReason(t, s.keeper(0).Replaced(t.Context()), reason.LevelNote, CodeReplaced, "replaced an edit of ConfigMap a")
	copies := "configmaps/kube-system/" + editsName
	if got, kept := fmt.Sprint(s.objects[key].Object["data"]), fmt.Sprint(s.objects[copies]); got != "map[text:second]" || !strings.Contains(kept, "text: theirs") {
		t.Errorf("it holds %s, and the copy is %s", got, kept)
	}
	s.delete(copies)
	if note := s.keeper(0).Replaced(t.Context()); note != nil {
		t.Errorf("with the copies deleted: %v", note)
	}
}

func TestTwoSetsThatNameOneObjectConflict(t *testing.T) {
	s := newServer(t)
	s.apply(t, configMap("a"))
	applyUsers := func(documents ...string) error {
		set := setOf(t, documents...)
		set.Name = Resource
		return s.keeper(0).Apply(t.Context(), set)
	}
	wantReason(t, applyUsers(configMap("a"), configMap("b")), reason.LevelBlocked, CodeConflict, "ConfigMap default/a is in both addons and the built-in test")
	s.wantKeys(t, "configmaps/default/a", "configmaps/default/b")
	if err := applyUsers(); err != nil {
		t.Error(err)
	}
	s.wantKeys(t, "configmaps/default/a")
}

func TestASharedObjectStaysWithWhoeverMadeIt(t *testing.T) {
	s := newServer(t)
	s.apply(t, configMap("theirs"))
	set := setOf(t, configMap("theirs"), configMap("ours"))
	set.Name, set.Objects[0].Shared, set.Objects[1].Shared = "other", true, true
	for _, step := range []struct {
		Set
		want []string
	}{{set, []string{"configmaps/default/ours", "configmaps/default/theirs"}}, {Set{Name: set.Name}, []string{"configmaps/default/theirs"}}} {
		if err := s.keeper(0).Apply(t.Context(), step.Set); err != nil {
			t.Fatal(err)
		}
		s.wantKeys(t, step.want...)
	}
}

func TestAnObjectThatIsMadeOnceKeepsItsFirstForm(t *testing.T) {
	s := newServer(t)
	for _, password := range []string{"first", "second"} {
		set := setOf(t, "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {password: "+password+"}}")
		set.Objects[0].Once = true
		if err := s.keeper(0).Apply(t.Context(), set); err != nil || !strings.Contains(fmt.Sprint(s.objects["secrets/default/a"]), "password:first") {
			t.Errorf("got %v (%v)", s.objects["secrets/default/a"], err)
		}
	}
}
