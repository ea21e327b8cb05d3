package nodeagent

import (
	"context"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"leadline/lib/node/mesh"
)

func TestTheListKeepsNothingOfANodesPodsAndNoNodeThatHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		named := func(name string) *corev1.Node {
			return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
				Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}, NodeInfo: corev1.NodeSystemInfo{KubeletVersion: "v1"},
				Images: []corev1.ContainerImage{{}}, VolumesInUse: []corev1.UniqueVolumeName{"data"},
			}}
		}
		client := fake.NewSimpleClientset(named("a"), named("b"), named("c"))
		l := &nodeList{byName: map[string]mesh.Peer{}, whole: map[string]*corev1.Node{}, changed: func() {}}
		leave := func(name string) {
			if err := client.CoreV1().Nodes().Delete(t.Context(), name, metav1.DeleteOptions{}); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
		}
		first, outage := context.WithCancel(t.Context())
		l.watch(first, client)
		outage()
		synctest.Wait()
		leave("b")
		l.watch(t.Context(), client)
		synctest.Wait()
		leave("c")
		if peers := l.all(); len(peers) != 1 || !peers[0].Ready || !peers[0].Started {
			t.Fatalf("got %v", peers)
		}
		if status := l.object("a").Status; len(status.Images)+len(status.VolumesInUse) > 0 {
			t.Errorf("it keeps %v", status)
		}
	})
}
