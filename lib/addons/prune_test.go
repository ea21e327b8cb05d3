package addons

import (
	"errors"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
)

func TestPrunesOnlyWhatTheSetMade(t *testing.T) {
	s := newServer(t)
	theirs := func(name string) {
		if err := ApplyOnce(t.Context(), s.client, new(loop.Budget), setOf(t, configMap(name)).Objects); err != nil {
			t.Fatal(err)
		}
	}
	theirs("adopted")
	s.apply(t, configMap("adopted"), configMap("dropped"), configMap("kept"), configMap("replaced"), widget, crd, shop)
	s.delete("configmaps/default/replaced")
	theirs("replaced")

	s.apply(t, configMap("kept, namespace: default"))
	s.wantKeys(t, "configmaps/default/adopted", "configmaps/default/kept", "configmaps/default/replaced")
	if s.apply(t); len(s.objects) != 2 {
		t.Errorf("an empty Set left %v", s.objects)
	}
	s.reads, s.writes = 0, 0
	if s.apply(t); s.reads != 1 || s.writes != 0 {
		t.Errorf("an empty Set made %d reads and %d writes, want 1 and 0", s.reads, s.writes)
	}
}

func TestFailedApplyPrunesNothingAndForgetsNothing(t *testing.T) {
	s := newServer(t)
	s.apply(t, configMap("old"))
	if s.try(t, configMap("half-way"), widget, "{apiVersion: v1, kind: Binding, metadata: {name: b}}") == nil {
		t.Fatal("a Widget was applied with no CRD")
	}
	s.wantKeys(t, "configmaps/default/half-way", "configmaps/default/old")
	s.apply(t, configMap("old"))
	s.wantKeys(t, "configmaps/default/old")
}

func TestWhatIsStillListedKeepsItsNamespaceAndCRD(t *testing.T) {
	s := newServer(t)
	s.apply(t, widget, crd, shop)
	wantReason(t, s.try(t, widget, crd), reason.LevelBlocked, CodeRefused, "deleting Namespace shop would delete Widget shop/w: list both or neither")
	wantReason(t, s.try(t, widget, shop), reason.LevelBlocked, CodeRefused, "deleting CRD widgets.example.com would delete Widget shop/w")
	s.wantKeys(t, widgetCRD, "namespaces//shop", "widgets/shop/w")

	// Without the annotation it is the operator's, and may leave the file.
	s.objects["namespaces//shop"].SetAnnotations(nil)
	s.apply(t, widget, crd)
	s.wantKeys(t, widgetCRD, "namespaces//shop", "widgets/shop/w")
}

func TestAnOperatorOutlivesItsResources(t *testing.T) {
	s := newServer(t)
	s.apply(t, strings.Replace(widget, "name: w", "name: w, finalizers: [example.com/tidy]", 1), crd, shop, configMap("operator"))
	for range 2 {
		wantReason(t, s.try(t), reason.LevelWaiting, CodePending, "Widget shop/w is being deleted, and waits for the finalizer example.com/tidy")
	}
	s.wantKeys(t, "configmaps/default/operator", widgetCRD, "namespaces//shop", "widgets/shop/w")
	s.delete("widgets/shop/w")
	s.apply(t)
	s.wantKeys(t)
}

func TestADeadWebhookDoesNotHoldUpItsOwnRemoval(t *testing.T) {
	s := newServer(t)
	s.apply(t, widget, crd, shop, "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: dead}}")
	s.beforeDelete = func(key string) *apierrors.StatusError {
		if key == "widgets/shop/w" && s.objects["validatingwebhookconfigurations//dead"] != nil {
			return apierrors.NewInternalError(errors.New("failed calling webhook"))
		}
		return nil
	}
	wantReason(t, s.try(t), reason.LevelWaiting, CodePending, "failed calling webhook")
	s.apply(t)
	s.wantKeys(t)
}

func TestAnObjectThatIsReplacedWhileItIsPrunedStays(t *testing.T) {
	s := newServer(t)
	s.apply(t, configMap("a"))
	s.beforeDelete = func(key string) *apierrors.StatusError {
		s.objects[key].SetUID("another's")
		return nil
	}
	wantReason(t, s.try(t), reason.LevelWaiting, CodePending, "it has changed")
	s.wantKeys(t, "configmaps/default/a")
}

func TestADeposedLeaderLeavesItsSuccessorsInventory(t *testing.T) {
	for name, documents := range map[string][]string{"with other objects": {configMap("late")}, "with none": nil} {
		s := newServer(t)
		s.apply(t, configMap("first"))
		deposed := s.keeper(0)
		if err := deposed.Apply(t.Context(), setOf(t, configMap("first"))); err != nil {
			t.Fatal(err)
		}
		s.apply(t, configMap("first"), configMap("second"))
		if deposed.Apply(t.Context(), setOf(t, documents...)) == nil {
			t.Errorf("%s: it has written over a later inventory", name)
		}
		s.wantKeys(t, "configmaps/default/first", "configmaps/default/second")
	}
}
