package probes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"leadline/lib/kube"
	"leadline/lib/kube/drain"
)

// node returns a Ready one. Its traits are letters: broken, tainted by us, a master, cordoned, down, under pressure, old.
func node(i int, traits string) *corev1.Node {
	is := func(trait string) corev1.ConditionStatus {
		if strings.Contains(traits, trait) {
			return corev1.ConditionTrue
		}
		return corev1.ConditionFalse
	}
	not := map[corev1.ConditionStatus]corev1.ConditionStatus{corev1.ConditionTrue: corev1.ConditionFalse, corev1.ConditionFalse: corev1.ConditionTrue}
	n := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i), Annotations: map[string]string{ImageAnnotation: "smoke:1"}},
		Spec:       corev1.NodeSpec{PodCIDR: fmt.Sprintf("10.244.%d.0/24", i), Unschedulable: strings.Contains(traits, "c")},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: not[is("d")]}, {Type: Condition, Status: not[is("b")]}, {Type: corev1.NodeDiskPressure, Status: is("p")},
		}},
	}
	for trait, key := range map[string]string{"t": BrokenTaint, "m": kube.ControlPlaneLabel} {
		if strings.Contains(traits, trait) {
			n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
		}
	}
	if strings.Contains(traits, "o") {
		n.Annotations = nil
	}
	return n
}

func cluster(t *testing.T, layout string) (*fake.Clientset, []*corev1.Node) {
	client := fake.NewSimpleClientset()
	var nodes []*corev1.Node
	for i, traits := range strings.Fields(layout) {
		nodes = append(nodes, node(i, traits))
		if err := client.Tracker().Add(nodes[i]); err != nil {
			t.Fatal(err)
		}
	}
	return client, nodes
}

func TestTheTaintIsNeverTheOutage(t *testing.T) {
	for layout, want := range map[string]string{
		"m b -": "1", "m b b - -": "12", "m bt -": "1",
		"m b": "", "m b b -": "", "m bt bt -": "", "m b c": "", "m b d": "", "m t -": "", "mb - -": "", "mb m m": "0",
	} {
		client, nodes := cluster(t, layout)
		if err := Taint(t.Context(), client, nodes); err != nil {
			t.Fatal(err)
		}
		got := ""
		for _, before := range nodes {
			after, err := client.CoreV1().Nodes().Get(t.Context(), before.Name, metav1.GetOptions{})
			if err != nil || poolOf(after) != poolOf(before) {
				t.Fatalf("%s: another taint has changed: %v, %v", layout, after, err)
			}
			if slices.Contains(after.Spec.Taints, corev1.Taint{Key: BrokenTaint, Effect: corev1.TaintEffectNoSchedule}) {
				got += after.Name
			}
		}
		if got != want {
			t.Errorf("%s: tainted %q, want %q", layout, got, want)
		}
	}
}

func TestPodsGoOnlyWhereTheyTellSomething(t *testing.T) {
	client, nodes := cluster(t, "m c d p o")
	stale := Resident.Pod(node(1, ""))
	stale.Spec.Containers[0].Ports[0].HostIP = "10.244.9.1"
	if err := client.Tracker().Add(stale); err != nil {
		t.Fatal(err)
	}
	pods, err := kube.Follow(t.Context(), client.CoreV1().Pods(kube.ProbeNamespace), kube.Selection[*corev1.Pod]{Trim: Trim})
	if err == nil {
		err = Keep(t.Context(), client, nodes, pods)
	}
	list, listErr := client.CoreV1().Pods(kube.ProbeNamespace).List(t.Context(), metav1.ListOptions{})
	if err != nil || listErr != nil {
		t.Fatal(err, listErr)
	}
	var names []string
	for _, pod := range list.Items {
		if names = append(names, pod.Name); !drain.Stays(pod) {
			t.Errorf("%s would hold up a drain", pod.Name)
		}
	}
	if slices.Sort(names); fmt.Sprint(names) != "[resident-0 starter-0 starter-1]" {
		t.Errorf("got %v; the resident of another subnet must go first", names)
	}
}
