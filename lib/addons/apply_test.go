package addons

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
)

const (
	widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: shop}}"
	crd    = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}," +
		" spec: {names: {kind: Widget}, versions: [{name: v1, served: true}]}}"
	shop = "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}"
)

func configMap(name string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}"
}

func setOf(t *testing.T, documents ...string) Set {
	t.Helper()
	objects, err := Parse("a.yaml", []byte(strings.Join(documents, "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	return Set{Name: "test", Objects: objects}
}

func (s *server) keeper(budget time.Duration) *Keeper {
	return &Keeper{Client: s.client, Wait: loop.NewBudget(budget)}
}

// try applies with no time to wait.
func (s *server) try(t *testing.T, documents ...string) error {
	return s.keeper(0).Apply(t.Context(), setOf(t, documents...))
}

func (s *server) apply(t *testing.T, documents ...string) {
	t.Helper()
	if err := s.keeper(time.Minute).Apply(t.Context(), setOf(t, documents...)); err != nil {
		t.Fatal(err)
	}
}

func (s *server) wantKeys(t *testing.T, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, s.keys(), cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
}

func TestResourceBeforeItsCRDAndNamespace(t *testing.T) {
	s := newServer(t)
	s.slowCRD = 3
	wantReason(t, s.try(t, widget, crd, shop), reason.LevelWaiting, CodePending, "CRD widgets.example.com is not established yet")
	wantReason(t, ApplyOnce(t.Context(), s.client, new(loop.Budget), setOf(t, widget).Objects),
		reason.LevelWaiting, CodePending, "Widget shop/w waits for CRD widgets.example.com")
	s.apply(t, widget, crd, shop, shop)
	s.wantKeys(t, widgetCRD, "namespaces//shop", "widgets/shop/w")
}

func TestSteadyStateCostsOneReadYetRestoresWhatIsDeleted(t *testing.T) {
	s := newServer(t)
	all := []string{widget, crd, shop, configMap("a"), configMap("b"),
		"{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {ttlSecondsAfterFinished: 0}}"}
	s.apply(t, all...)
	s.delete("jobs/default/once")
	s.reads, s.writes = 0, 0
	if s.apply(t, all...); s.reads != 1 || s.writes != 0 {
		t.Errorf("made %d reads and %d writes, want 1 and 0", s.reads, s.writes)
	}
	for _, key := range []string{"configmaps/default/a", "widgets/shop/w", widgetCRD, "configmaps/kube-system/leadline-inventory-test"} {
		s.delete(key)
		if s.apply(t, all...); s.objects[key] == nil {
			t.Errorf("%s did not come back", key)
		}
	}
}

func TestADigestIsEnoughWhileNothingIsDeleted(t *testing.T) {
	s := newServer(t)
	want := func(held bool, documents ...string) {
		t.Helper()
		digest, err := setOf(t, documents...).Digest()
		if err != nil {
			t.Fatal(err)
		}
		s.reads, s.writes = 0, 0
		if got, err := s.keeper(0).Holds(t.Context(), "test", digest); got != held || err != nil || s.reads != 1 || s.writes != 0 {
			t.Errorf("got %t (%v) after %d reads and %d writes, want %t after one read", got, err, s.reads, s.writes, held)
		}
	}
	a, b := configMap("a"), configMap("b")
	want(true)
	want(false, a, b)
	s.apply(t, a, b)
	want(true, a, b)
	want(false, a)
	want(false)
	s.delete("configmaps/default/b")
	want(false, a, b)
}

func TestTypedSetsShareOneReadAndFollowEachChange(t *testing.T) {
	s := newServer(t)
	apply := func(text string) {
		keeper := s.keeper(0)
		for _, name := range []string{"a", "b"} {
			typed := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"text": text, "name": name}}
			if err := keeper.Apply(t.Context(), Set{Name: name, Typed: []runtime.Object{typed}}); err != nil {
				t.Fatal(err)
			}
		}
	}
	apply("one")
	s.reads, s.writes = 0, 0
	if apply("one"); s.reads != 1 || s.writes != 0 {
		t.Errorf("made %d reads and %d writes, want 1 and 0", s.reads, s.writes)
	}
	apply("two")
	if text, _, _ := unstructured.NestedString(s.objects["configmaps/default/b"].Object, "data", "text"); text != "two" {
		t.Errorf("the object says %q", text)
	}
}

func TestInventoryOutlivesItsLabel(t *testing.T) {
	s := newServer(t)
	s.apply(t, configMap("old"))
	s.objects["configmaps/kube-system/leadline-inventory-test"].SetLabels(nil)
	wantReason(t, s.try(t, configMap("new")), reason.LevelWaiting, CodePending, "inventory of test")
	s.apply(t, configMap("new"))
	s.wantKeys(t, "configmaps/default/new")
}

func TestWhatWillNeverApplyIsBlockedAtOnce(t *testing.T) {
	for _, test := range []struct {
		manifest string
		code     reason.Code
		want     string
	}{
		{widget, CodeUnknownKind, "Widget shop/w: no CRD defines this kind in example.com/v1: add its CRD"},
		{"[" + widget + ", " + strings.Replace(widget, "name: w", "name: x", 1) + "]", CodeUnknownKind, "Widget shop/w: no CRD"},
		{"{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: a}}", CodeUnknownKind, "policy/v1beta1 has no such kind"},
		{"{apiVersion: extensions/v1beta1, kind: Ingress, metadata: {name: a}}", CodeVersionGone, "extensions/v1beta1 is not served: use networking.k8s.io/v1"},
		{"[" + crd + ", {apiVersion: example.com/v2, kind: Widget, metadata: {name: a}}]", CodeVersionGone, "use example.com/v1"},
		{configMap("a, namespace: nowhere"), CodeRefused, "ConfigMap nowhere/a needs namespace nowhere"},
		{"[" + configMap("a") + "," + configMap("a, labels: {b: c}") + "]", CodeInvalid, "ConfigMap a is given twice"},
	} {
		// With this much time, waiting would end the test.
		err := newServer(t).keeper(time.Hour).Apply(t.Context(), setOf(t, test.manifest))
		wantReason(t, err, reason.LevelBlocked, test.code, test.want)
	}
}

func TestServersAnswerDecidesWhoMustAct(t *testing.T) {
	unschematic := func(message string) *apierrors.StatusError {
		return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Message: message}}
	}
	forbidden := func(why string) *apierrors.StatusError {
		return apierrors.NewForbidden(schema.GroupResource{Resource: "configmaps"}, "a", errors.New(why))
	}
	for want, answer := range map[string]*apierrors.StatusError{
		"waiting: ConfigMap a: failed calling webhook":             apierrors.NewInternalError(errors.New("failed calling webhook")),
		`waiting: ConfigMap a: serviceaccount "default" not found`: forbidden(`serviceaccount "default" not found`),
		"blocked: ConfigMap a is refused: exceeded quota":          forbidden("exceeded quota"),
		"blocked: ConfigMap a is refused: .data.pin: expected string": unschematic(
			"failed to create typed patch object (/a; /v1, Kind=ConfigMap): .data.pin: expected string, got &value.valueUnstructured{Value:1234}"),
	} {
		s := newServer(t)
		s.refusals["configmaps/default/a"] = answer
		cause := reason.Of(s.try(t, configMap("a"), configMap("b")))
		if got := string(cause.Level) + ": " + cause.Line(); got != want || !strings.HasPrefix(cause.Detail, "a.yaml, document 1, line 1: ") {
			t.Errorf("got %q with detail %q, want %q", got, cause.Detail, want)
		}
		s.wantKeys(t, "configmaps/default/b")
	}
}

func TestObjectThatIsBeingDeletedIsAwaited(t *testing.T) {
	s := newServer(t)
	s.apply(t, shop)
	s.objects["namespaces//shop"].SetDeletionTimestamp(new(metav1.Now()))
	wantReason(t, s.try(t, shop, configMap("a")), reason.LevelWaiting, CodePending, "Namespace shop is being deleted")
}
