package workload

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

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
