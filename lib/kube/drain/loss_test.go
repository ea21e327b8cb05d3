package drain

import (
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"leadline/lib/base/reason"
)

func TestStepDestroysNothingWithoutConsent(t *testing.T) {
	bare, scratch := pod(metav1.ObjectMeta{Name: "bare"}, corev1.PodPending), running("cache")
	scratch.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	for _, test := range []struct {
		pod     *corev1.Pod
		consent Consent
		refusal string
	}{
		{bare, Consent{}, "no controller would bring back shop/bare"},
		{bare, Consent{DeleteEmptyDirData: true}, "no controller would bring back shop/bare"},
		{bare, Consent{Force: true}, ""},
		{scratch, Consent{}, "emptyDir data of shop/cache would be lost"},
		{scratch, Consent{DeleteEmptyDirData: true}, ""},
		{scratch, Consent{Force: true}, ""},
	} {
		client := node(t, func(string) error { return nil }, test.pod, running("web"))
		_, err := step(t.Context(), client, test.consent)
		left, _ := Pods(t.Context(), client, "n1")
		if test.refusal == "" && (err != nil || len(left) > 0) || test.refusal != "" && (err == nil || reason.Of(err).Summary != test.refusal || len(left) != 2) {
			t.Errorf("%s with %+v: got %v and %v left, want the refusal %q", test.pod.Name, test.consent, err, Names(left), test.refusal)
		}
	}
}

func TestPinnedAreThosePodsWhoseVolumeIsOnTheirNode(t *testing.T) {
	var objects []runtime.Object
	var pods []corev1.Pod
	for name, places := range map[string][]string{"db": {"n1"}, "zonal": {"zone-a"}, "shared": {"n1", "n2"}, "unclaimed": nil} {
		user := running(name)
		user.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}}
		if pods = append(pods, *user); places == nil {
			continue
		}
		terms := []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Operator: corev1.NodeSelectorOpIn, Values: places}}}}
		objects = append(objects,
			&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: name}},
			&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
				NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}},
			}})
	}
	client := fake.NewSimpleClientset(objects...)
	if pinned, err := Pinned(t.Context(), client, pods); err != nil || !slices.Equal(Names(pinned), []string{"shop/db"}) {
		t.Errorf("got %v, %v, want shop/db", Names(pinned), err)
	}
	client.PrependReactor("get", "persistentvolumes", func(k8stesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("no answer") })
	if _, err := Pinned(t.Context(), client, pods); err == nil {
		t.Error("a volume that cannot be read passes for one that can move")
	}
}
