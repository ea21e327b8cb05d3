package netpolicy

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

func TestASyncGoesByOneSnapshot(t *testing.T) {
	f := new(feed)
	_, err := f.Namespaces().AddEventHandler(cache.ResourceEventHandlerFuncs{})
	must(t, err)
	pods, policies, namespaces := f.Pods().GetIndexer(), f.NetworkPolicies().GetIndexer(), listers.NewNamespaceLister(f.Namespaces().GetIndexer())
	f.offered.Set(snapshot{
		pods: []*corev1.Pod{farPod(0)}, namespaces: []*corev1.Namespace{namespace("far")}, policies: []*networkingv1.NetworkPolicy{policyOf(t, "far", "inside", fromShop)},
	})
	listed := pods.List()
	f.offered.Set(snapshot{})
	if found, err := namespaces.List(labels.Everything()); err != nil || len(listed) != 1 || len(found) != 1 || len(policies.List()) != 1 {
		t.Errorf("got %v, %v and %v (%v)", listed, found, policies.List(), err)
	}
}
