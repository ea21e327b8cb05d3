package netpolicy

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"leadline/lib/base/loop"
	"leadline/lib/kube"
)

func runningPod(name, node, ip string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, Labels: map[string]string{"app": name}, Annotations: map[string]string{"note": "hunter2"}},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{
			Env: []corev1.EnvVar{{Name: "PASSWORD", Value: "hunter2"}}, Args: []string{"hunter2"}, Ports: []corev1.ContainerPort{{Name: "web", ContainerPort: 80}},
		}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIP: ip},
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TestDirectory takes a node through a refresh of the masters.
func TestDirectory(t *testing.T) {
	ctx := t.Context()
	ended := runningPod("ended", "there", "10.1.1.9")
	ended.Status.Phase = corev1.PodSucceeded
	master := fake.NewSimpleClientset(runningPod("till", "there", "10.1.1.2"), ended)

	// The node sees the same directory, and may list all pods only until the refresh.
	var refreshed atomic.Bool
	node := fake.NewSimpleClientset(runningPod("own", "here", "10.1.0.2"))
	node.PrependReactor("*", "configmaps", clienttesting.ObjectReaction(master.Tracker()))
	node.PrependReactor("list", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if _, own := action.(clienttesting.ListAction).GetListRestrictions().Fields.RequiresExactMatch("spec.nodeName"); own {
			return false, nil, nil
		}
		if refreshed.Load() {
			return true, nil, errors.New("forbidden")
		}
		return clienttesting.ObjectReaction(master.Tracker())(action)
	})
	node.PrependWatchReactor("configmaps", master.WatchReactionChain[0].React)

	var seen loop.Guarded[string]
	go place{gate: Gate{t.TempDir()}, node: "here"}.followPods(ctx, node, make(chan struct{}, 1), func(list podList) {
		var words []string
		for _, pod := range list.pods[1:] { // The trial pod sorts first.
			words = append(words, fmt.Sprint(pod.Labels["app"], "@", pod.Status.PodIPs[0].IP, ":", pod.Spec.Containers[0].Ports[0].Name))
		}
		seen.Set(strings.Join(words, " "))
	})
	want := func(when, pods string) {
		t.Helper()
		sees := func(context.Context) (bool, error) { return seen.Get() == pods, nil }
		if wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 30*time.Second, true, sees) != nil {
			t.Fatalf("%s the node sees %q, want %q", when, seen.Get(), pods)
		}
	}
	want("with no directory", "own@10.1.0.2:web till@10.1.1.2:web")

	refreshed.Store(true)
	go Publish(ctx, master, "master")
	pods, directory := master.CoreV1().Pods("shop"), master.CoreV1().ConfigMaps(kube.DirectoryNamespace)
	_, err := pods.Create(ctx, runningPod("clerk", "there", "10.1.1.3"), metav1.CreateOptions{})
	must(t, err)
	want("with the directory", "clerk@10.1.1.3:web own@10.1.0.2:web till@10.1.1.2:web")

	_, err = pods.Update(ctx, runningPod("clerk", "there", "10.1.1.4"), metav1.UpdateOptions{})
	must(t, err)
	must(t, pods.Delete(ctx, "till", metav1.DeleteOptions{}))
	want("after changes", "clerk@10.1.1.4:web own@10.1.0.2:web")
	items, err := directory.List(ctx, metav1.ListOptions{})
	must(t, err)
	if len(items.Items) != 2 || strings.Contains(items.String(), "hunter2") {
		t.Errorf("the directory holds %v", items)
	}

	// The fake API does not go by field selectors, so the test does.
	for _, action := range append(master.Actions(), node.Actions()...) {
		if watch, ok := action.(clienttesting.WatchAction); ok && action.Matches("watch", "pods") {
			sees := func(namespace string) bool {
				return watch.GetWatchRestrictions().Fields.Matches(fields.Set{"metadata.namespace": namespace, "spec.nodeName": "here"})
			}
			if !sees("shop") || sees(kube.ProbeNamespace) {
				t.Errorf("pods are followed by %q", watch.GetWatchRestrictions().Fields)
			}
		}
	}
}
