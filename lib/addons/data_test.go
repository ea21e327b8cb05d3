package addons

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
)

const (
	secret      = "{apiVersion: v1, kind: Secret, metadata: {name: mine, namespace: shop}}"
	claim       = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-0, namespace: shop}}"
	volume      = "{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}}"
	statefulSet = "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: shop}}"
	dbPod       = "{apiVersion: v1, kind: Pod, metadata: {name: db-0, namespace: shop}}"

	claimKey, statefulSetKey = "persistentvolumeclaims/shop/data-db-0", "statefulsets/shop/db"
)

// others makes objects that belong to no Set.
func (s *server) others(t *testing.T, documents ...string) {
	t.Helper()
	if err := ApplyOnce(t.Context(), s.client, new(loop.Budget), setOf(t, documents...).Objects); err != nil {
		t.Fatal(err)
	}
}

func (s *server) own(owner, dependent string) {
	s.objects[dependent].SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(s.objects[owner], s.objects[owner].GroupVersionKind())})
}

// wantSpared empties the Set, and checks the command in the status.
func (s *server) wantSpared(t *testing.T, command string) {
	t.Helper()
	keeper := s.keeper(0)
	if err := keeper.Apply(t.Context(), setOf(t)); err != nil {
		t.Fatal(err)
	}
	switch note := reason.Of(keeper.Spared()); {
	case note == nil && command == "":
	case note == nil || note.Level != reason.LevelNote || note.Fix != command:
		t.Errorf("the note is %v, want the command %q", note, command)
	}
}

func TestANamespaceWithOthersObjectsStaysUntilAPersonDeletesIt(t *testing.T) {
	s := newServer(t)
	s.apply(t, shop, configMap("made, namespace: shop"))
	s.others(t, secret)
	s.wantSpared(t, "kubectl delete ns shop")
	s.wantKeys(t, "namespaces//shop", "secrets/shop/mine")

	s.delete("secrets/shop/mine")
	s.writes = 0
	if s.wantSpared(t, "kubectl delete ns shop"); s.writes > 0 {
		t.Errorf("a settled Set made %d writes", s.writes)
	}
	s.delete("namespaces//shop")
	if s.wantSpared(t, ""); len(s.objects) > 0 {
		t.Errorf("it left %v", s.objects)
	}
}

func TestWhatIsSparedIsNamedByTheDigestAlone(t *testing.T) {
	s := newServer(t)
	s.apply(t, shop, configMap("a"))
	s.others(t, secret)
	s.apply(t, configMap("a"))
	digest, _ := setOf(t, configMap("a")).Digest()
	for _, noted := range []bool{true, false} {
		keeper := s.keeper(0)
		if held, err := keeper.Holds(t.Context(), "test", digest); !held || err != nil || (keeper.Spared() != nil) != noted {
			t.Errorf("got %t (%v) and the note %v, want a note: %t", held, err, keeper.Spared(), noted)
		}
		s.objects["namespaces//shop"].SetAnnotations(nil)
	}
	s.wantKeys(t, "configmaps/default/a", "namespaces//shop", "secrets/shop/mine")
}

func TestWhatIsSparedCanBeListedAgainOrAdopted(t *testing.T) {
	s := newServer(t)
	s.apply(t, shop)
	s.others(t, secret)
	s.wantSpared(t, "kubectl delete ns shop")
	keeper := s.keeper(0)
	if err := keeper.Apply(t.Context(), setOf(t, shop)); err != nil || keeper.Spared() != nil {
		t.Errorf("got %v and %v for a namespace that is listed again", err, keeper.Spared())
	}
	s.wantSpared(t, "kubectl delete ns shop")
	s.objects["namespaces//shop"].SetAnnotations(nil)
	s.wantSpared(t, "")
	s.wantKeys(t, "namespaces//shop", "secrets/shop/mine")
}

func TestNothingThatHoldsDataIsPruned(t *testing.T) {
	for name, test := range map[string]struct {
		made, others []string
		// chain lists objects of which each owns the next.
		chain, stay []string
		command     string
	}{
		"a CRD with others' objects": {made: []string{crd}, others: []string{widget},
			stay: []string{widgetCRD, "widgets/shop/w"}, command: "kubectl delete crd widgets.example.com"},
		"a claim":  {made: []string{claim}, stay: []string{claimKey}, command: "kubectl -n shop delete pvc data-db-0"},
		"a volume": {made: []string{volume}, stay: []string{"persistentvolumes//disk"}, command: "kubectl delete pv disk"},
		"a StatefulSet that deletes its claims": {made: []string{statefulSet}, others: []string{claim}, chain: []string{statefulSetKey, claimKey},
			stay: []string{claimKey, statefulSetKey}, command: "kubectl -n shop delete statefulset.apps db"},
		"a StatefulSet that retains them": {made: []string{statefulSet}, others: []string{claim}, stay: []string{claimKey}},
		"an operator's resource": {made: []string{crd, widget}, others: []string{statefulSet, claim}, chain: []string{"widgets/shop/w", statefulSetKey, claimKey},
			stay: []string{widgetCRD, claimKey, statefulSetKey, "widgets/shop/w"}, command: "kubectl -n shop delete widget.example.com w"},
		"a pod's ephemeral claim": {made: []string{dbPod}, others: []string{strings.Replace(claim, "data-db-0", "db-0-tmp", 1)},
			chain: []string{"pods/shop/db-0", "persistentvolumeclaims/shop/db-0-tmp"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			s.others(t, shop)
			s.apply(t, test.made...)
			s.others(t, test.others...)
			for i := 1; i < len(test.chain); i++ {
				s.own(test.chain[i-1], test.chain[i])
			}
			s.wantSpared(t, test.command)
			s.wantKeys(t, slices.Sorted(slices.Values(append(test.stay, "namespaces//shop")))...)
		})
	}
}

func TestASecretThatAnotherHasFilledStays(t *testing.T) {
	for fields, command := range map[string]string{`{"f:data":{"f:key":{}}}`: "kubectl -n shop delete secret mine", `{"f:metadata":{"f:labels":{}}}`: ""} {
		s := newServer(t)
		s.apply(t, shop, secret)
		s.objects["secrets/shop/mine"].SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "vault", FieldsV1: metav1.NewFieldsV1(fields)}})
		s.wantSpared(t, command)
	}
}

func TestWhatFollowsFromTheSetDoesNotKeepItsNamespace(t *testing.T) {
	s := newServer(t)
	s.apply(t, shop, statefulSet)
	s.others(t, dbPod, configMap("kube-root-ca.crt, namespace: shop"))
	// The garbage collector has yet to come for the pod.
	s.objects["pods/shop/db-0"].SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "db", UID: "an earlier one"}})
	s.wantSpared(t, "")
	s.wantKeys(t)
}

func TestWhatCannotBeListedIsNotTakenForEmpty(t *testing.T) {
	for _, path := range []string{"/apis", "/apis/batch/v1", "/api/v1/namespaces/shop/secrets", "/api/v1/persistentvolumeclaims", "/apis/example.com/v1/widgets"} {
		s := newServer(t)
		s.apply(t, crd, shop)
		s.failing = path
		wantReason(t, s.try(t), reason.LevelWaiting, CodePending, "stays until it is known what it holds")
		if s.objects["namespaces//shop"] == nil {
			t.Errorf("with %s failing the namespace was deleted", path)
		}
		s.failing = ""
		s.wantSpared(t, "")
		s.wantKeys(t)
	}
}

func TestADamagedInventoryIsWorkedOutAgain(t *testing.T) {
	for _, text := range []string{"", "{"} {
		s := newServer(t)
		s.apply(t, shop, configMap("a"), configMap("b"))
		s.others(t, secret)
		s.objects["configmaps/kube-system/leadline-inventory-test"].Object["data"] = map[string]any{inventoryKey: text}
		s.apply(t, configMap("a"))
		if got := fmt.Sprint(s.keys()); got != "[configmaps/default/a namespaces//shop secrets/shop/mine]" {
			t.Errorf("with the inventory %q the cluster holds %s", text, got)
		}
	}
}
