package workload

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"leadline/lib/kube"
)

func TestOnlyAnAddonsPodThatIsStuckIsNoted(t *testing.T) {
	for _, test := range []struct {
		madeBy string
		status corev1.PodStatus
		want   string
	}{
		{kube.UsersSet, waiting("ImagePullBackOff"), "add-on web cannot pull image web:1"},
		{kube.UsersSet, waiting("ContainerCreating"), ""},
		{kube.UsersSet, ready(), ""},
		{"", waiting("ImagePullBackOff"), ""},
	} {
		deployment := &appsv1.Deployment{ObjectMeta: web().Meta(), Spec: appsv1.DeploymentSpec{Selector: web().Selector()}, Status: appsv1.DeploymentStatus{Replicas: 1}}
		deployment.Annotations = map[string]string{kube.MadeByAnnotation: test.madeBy}
		witness := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: web().Namespace, Name: "witness", Labels: map[string]string{kube.LedgerLabel: kube.UsersSet}}}
		note, err := StuckAddon(t.Context(), fake.NewSimpleClientset(witness, deployment, podOf(web(), "a", test.status)), time.Now())
		var got string
		if note != nil {
			got = note.Summary
		}
		if got != test.want || err != nil {
			t.Errorf("got %q (%v), want %q", got, err, test.want)
		}
	}
}

func TestNoPodsButTheAddonsAreRead(t *testing.T) {
	meta := web().Meta()
	meta.Annotations = map[string]string{kube.MadeByAnnotation: kube.UsersSet}
	whole := &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Selector: web().Selector()}}
	bare := podOf(web(), "bare", waiting("ImagePullBackOff"))
	client := fake.NewSimpleClientset(whole, bare, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: meta.Namespace, Name: "witness", Labels: map[string]string{kube.LedgerLabel: kube.UsersSet},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: bare.Name}, {APIVersion: "apps/v1", Kind: "Deployment", Name: meta.Name}},
	}})
	if note, err := StuckAddon(t.Context(), client, time.Now()); err != nil || note == nil || note.Summary != "add-on "+bare.Name+" cannot pull image web:1" {
		t.Errorf("got %v (%v)", note, err)
	}
	var lists []string
	for _, action := range client.Actions() {
		if action.Matches("list", "pods") {
			lists = append(lists, action.(clienttesting.ListAction).GetListRestrictions().Fields.String())
		}
	}
	if fmt.Sprint(lists) != "[metadata.name="+bare.Name+"]" {
		t.Errorf("pods are listed by %q", lists)
	}
}
