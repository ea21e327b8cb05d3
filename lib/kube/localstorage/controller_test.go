package localstorage

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"leadline/lib/base/reason"
	"leadline/lib/interfaces/control"
	"leadline/lib/kube"
)

const dataFolder = "pvc-1_shop_data"

func noon() time.Time { return time.Date(2026, time.May, 1, 12, 0, 0, 0, time.UTC) }

// hostPathVolume is on node "old", and of the kind for which kubelet makes a folder.
func hostPathVolume() *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "pvc-1", UID: "first", CreationTimestamp: metav1.NewTime(noon()), Annotations: map[string]string{nodeAnnotation: "old"}},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef: &corev1.ObjectReference{Namespace: "shop", Name: "data", UID: "claim"},
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				HostPath: &corev1.HostPathVolumeSource{Path: kube.VolumeFolder + "/" + dataFolder, Type: new(corev1.HostPathDirectoryOrCreate)},
			},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
	}
}

func holding(folders ...string) *control.Volumes {
	return &control.Volumes{Folders: folders, Changed: noon().Add(time.Hour)}
}

// wantGuarded checks that the volume is on a node, bound as before, and makes no folder.
func wantGuarded(t *testing.T, client *fake.Clientset, node string) {
	t.Helper()
	pv, err := client.CoreV1().PersistentVolumes().Get(t.Context(), "pvc-1", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if v := (volume{pv}); v.unguarded() || v.node() != node || v.folder() != dataFolder || v.Spec.ClaimRef.UID != "claim" || !v.made().Equal(noon()) {
		t.Errorf("the volume is %v, want it guarded and on %s", pv, node)
	}
	if node != "old" && !slices.Equal(pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values, []string{node}) {
		t.Errorf("its affinity is %v, want %s", pv.Spec.NodeAffinity, node)
	}
}

func TestAVolumeFollowsItsDataAndMountsNowhereElse(t *testing.T) {
	type nodes = map[string]*control.Volumes
	const (
		missing  = "blocked: no data on old for claim shop/data: put its folder back, or delete the claim and its pod"
		stranded = "active: claim shop/data is on removed node old: bring its data, or delete it"
	)
	for name, test := range map[string]struct {
		nodes        nodes
		oldNodeLives bool
		home, status string
	}{
		"its node holds it":                {nodes: nodes{"old": holding(dataFolder), "new": holding(dataFolder)}, home: "old"},
		"its node cannot tell":             {nodes: nodes{"old": nil, "new": holding(dataFolder)}, home: "old"},
		"its node has yet to see it":       {nodes: nodes{"old": {Changed: noon().Add(-time.Minute)}}, home: "old"},
		"a new node has the old name":      {nodes: nodes{"old": holding()}, home: "old", status: missing},
		"the storage is on another unit":   {nodes: nodes{"old": holding(), "new": holding(dataFolder)}, home: "new"},
		"its node is gone":                 {nodes: nodes{"new": holding()}, home: "old", status: stranded},
		"a replacement has the storage":    {nodes: nodes{"new": holding(dataFolder)}, home: "new"},
		"the old node may still write":     {nodes: nodes{"new": holding(dataFolder)}, oldNodeLives: true, home: "old", status: stranded},
		"it is unclear which copy is good": {nodes: nodes{"a": holding(dataFolder), "b": holding(dataFolder)}, home: "old", status: stranded},
	} {
		t.Run(name, func(t *testing.T) {
			objects := []runtime.Object{hostPathVolume()}
			if test.oldNodeLives {
				objects = append(objects, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "old"}})
			}
			client := fake.NewSimpleClientset(objects...)
			for hook := range 2 {
				client.ClearActions()
				w := Controller{Client: client, Nodes: test.nodes}
				if again, err := w.Reconcile(t.Context()); err != nil || again != test.oldNodeLives {
					t.Fatalf("got %t, %v", again, err)
				}
				var status string
				if cause := reason.Of(w.Unmountable()); cause != nil {
					status = fmt.Sprintf("%s: %s", cause.Level, cause.Line())
				}
				if wantGuarded(t, client, test.home); status != test.status {
					t.Errorf("the status is %q, want %q", status, test.status)
				}
				if writes := slices.ContainsFunc(client.Actions(), func(a k8stesting.Action) bool { return a.GetVerb() == "create" }); writes && hook > 0 {
					t.Errorf("a settled hook did %v", client.Actions())
				}
			}
		})
	}
}

func TestAReplacementThatIsCutShortIsFinished(t *testing.T) {
	for cut, done := 0, false; !done; cut++ {
		client, left := fake.NewSimpleClientset(hostPathVolume()), cut
		client.PrependReactor("*", "*", func(k8stesting.Action) (bool, runtime.Object, error) {
			left--
			return left < 0, nil, errors.New("the hook is killed")
		})
		_, err := (&Controller{Client: client}).Reconcile(t.Context())
		done, left = err == nil, 100
		if _, err := (&Controller{Client: client}).Reconcile(t.Context()); err != nil {
			t.Fatalf("after a cut at request %d: %v", cut, err)
		}
		wantGuarded(t, client, "old")
		if _, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(t.Context(), journalName, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			t.Errorf("after a cut at request %d the journal stays: %v", cut, err)
		}
	}
}

func TestAVolumeStaysIfItsSuccessorWouldBeRefused(t *testing.T) {
	client := fake.NewSimpleClientset(hostPathVolume())
	client.PrependReactor("create", "persistentvolumes", func(k8stesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(corev1.Resource("persistentvolumes"), "pvc-1", errors.New("no hostPath"))
	})
	w := Controller{Client: client, Nodes: map[string]*control.Volumes{"old": holding(dataFolder)}}
	_, err := w.Reconcile(t.Context())
	if _, gone := client.CoreV1().PersistentVolumes().Get(t.Context(), "pvc-1", metav1.GetOptions{}); gone != nil || err == nil || reason.Of(err).Level != reason.LevelBlocked {
		t.Errorf("got %v, and for the volume %v", err, gone)
	}
	if !w.Safe() {
		t.Error("nodes are kept out for a volume that has its data")
	}
	if w.Nodes["old"] = holding(); w.Safe() {
		t.Error("a node is let in that would mount an empty folder")
	}
}

func TestOthersVolumesAreLeftAlone(t *testing.T) {
	elsewhere, byHand := hostPathVolume(), hostPathVolume()
	elsewhere.Spec.HostPath.Path = "/opt/local-path-provisioner/" + dataFolder
	byHand.Name, byHand.Annotations = "by-hand", nil
	client := fake.NewSimpleClientset(elsewhere, byHand)
	w := Controller{Client: client}
	if _, err := w.Reconcile(t.Context()); err != nil || w.Unmountable() != nil || len(client.Actions()) != 2 {
		t.Errorf("got %v and %v after %v", err, w.Unmountable(), client.Actions())
	}
}
