package clustercheck

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/repair"
	"leadline/lib/kube"
	"leadline/lib/kube/localstorage"
	"leadline/lib/kube/probes"
	"leadline/lib/machine/probe"
)

// world is what a test can break. The zero value is a cluster that works.
type world struct {
	// refusals are by resource, and logged is the controller manager's last error.
	refusals                                         map[string]error
	logged                                           string
	noControllers, noCollector, staleDNS, noNodeRole bool
	pods                                             []*corev1.Pod
	claims                                           []*corev1.PersistentVolumeClaim
	namespaces                                       []corev1.Namespace
	services                                         []APIService
}

func start(t *testing.T, now *loop.Guarded[world]) *Checker {
	var trialPod loop.Guarded[*corev1.Pod]
	resident := probes.Trim(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{probes.ResidentLabel: "a"}},
		Spec:       corev1.PodSpec{NodeName: "a"}, Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "10.244.0.2"},
	})
	client := fake.NewSimpleClientset(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: localstorage.Class}}, &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "chart"}, Webhooks: []admissionv1.MutatingWebhook{{Name: "a.example.com"}},
	})
	client.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		w, resource := now.Get(), action.GetResource().Resource
		switch verb := action.GetVerb(); {
		case verb == "create" && w.refusals[resource] != nil:
			return true, nil, w.refusals[resource]
		case resource == "subjectaccessreviews":
			return true, &authorizationv1.SubjectAccessReview{Status: authorizationv1.SubjectAccessReviewStatus{Allowed: !w.noNodeRole}}, nil
		case resource == "servicecidrs":
			return false, nil, nil
		case resource == "namespaces":
			return true, &corev1.NamespaceList{Items: w.namespaces}, nil
		case verb == "delete-collection" && !w.noCollector:
			trialPod.Set(nil)
		case verb == "get":
			return true, &appsv1.Deployment{}, nil
		case verb == "create":
			object := action.(clienttesting.CreateAction).GetObject()
			if deployment, is := object.(*appsv1.Deployment); is && !w.noControllers {
				trialPod.Set(&corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Status: corev1.PodStatus{Conditions: make([]corev1.PodCondition, 1)}})
			}
			return true, object, nil
		}
		return false, nil, nil
	})
	ready := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
	c := &Checker{Cluster: Cluster{
		Client: client, Nodes: func() []*corev1.Node { return []*corev1.Node{ready} }, Refusal: func() error { return now.Get().refusals["pods"] },
		Probes: func() []*corev1.Pod {
			pods := append([]*corev1.Pod{resident}, trimmed(now.Get().pods, probes.Trim)...)
			if pod := trialPod.Get(); pod != nil {
				pods = append(pods, pod)
			}
			return pods
		},
		Claims:      func() []*corev1.PersistentVolumeClaim { return trimmed(now.Get().claims, TrimClaim) },
		APIServices: func(context.Context) ([]APIService, error) { return now.Get().services, nil },
		LastError:   func(context.Context, string, time.Time, ...string) string { return now.Get().logged },
		Ask: func(context.Context, netip.Addr, string) (probe.Answer, error) {
			if now.Get().staleDNS {
				return probe.Answer{Code: "NXDOMAIN"}, nil
			}
			return probe.Answer{Addrs: []netip.Addr{netip.MustParseAddr(resident.Status.PodIP)}}, nil
		},
	}}
	go c.Run(t.Context())
	return c
}

func said(c *Checker) string {
	verdict := c.Verdict()
	if len(verdict.Causes) == 0 {
		return fmt.Sprint("known: ", verdict.Known)
	}
	return fmt.Sprintf("%s %s %s", verdict.Causes[0].Level, verdict.Causes[0].Code, verdict.Causes[0].Line())
}

func awayAPI(madeBy string) world {
	service := APIService{ObjectMeta: metav1.ObjectMeta{Name: "v1.example.com", Annotations: map[string]string{kube.MadeByAnnotation: madeBy}}}
	service.Status.Conditions = []metav1.Condition{{Type: "Available", Status: metav1.ConditionFalse, Reason: "ServiceNotFound", LastTransitionTime: metav1.Now()}}
	return world{services: []APIService{service}}
}

func pendingClaim(mode corev1.PersistentVolumeAccessMode) world {
	return world{claims: []*corev1.PersistentVolumeClaim{{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data", Annotations: map[string]string{"volume.kubernetes.io/selected-node": "a"}},
		Spec:       corev1.PersistentVolumeClaimSpec{StorageClassName: new(localstorage.Class), AccessModes: []corev1.PersistentVolumeAccessMode{mode}},
		Status:     corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending},
	}}}
}

func deletedNamespace(conditions ...corev1.NamespaceCondition) world {
	return world{namespaces: []corev1.Namespace{{
		ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())},
		Spec:       corev1.NamespaceSpec{Finalizers: []corev1.FinalizerName{corev1.FinalizerKubernetes}}, Status: corev1.NamespaceStatus{Conditions: conditions},
	}}}
}

func contentFailure(message string) corev1.NamespaceCondition {
	return corev1.NamespaceCondition{Type: corev1.NamespaceDeletionContentFailure, Status: corev1.ConditionTrue, Message: message}
}

var errRangeFull = errors.New("failed to allocate a serviceIP: range is full")

func TestWhatTheClusterSaysAfterAMinute(t *testing.T) {
	const well = "known: true"
	refuse := func(resource string, err error) func() world {
		return func() world { return world{refusals: map[string]error{resource: err}} }
	}
	is := func(w world) func() world { return func() world { return w } }
	denial := errors.New(`admission webhook "a.example.com" denied the request: no team label`)
	for name, test := range map[string]struct {
		world func() world
		want  string
	}{
		"a dead webhook": {
			refuse("pods", apierrors.NewInternalError(errors.New(`failed calling webhook "a.example.com": no endpoints`))),
			"blocked webhook-down webhook a.example.com is down, so a new pod is refused: mend or delete MutatingWebhookConfiguration chart",
		},
		"an unknown error":       {refuse("services", errors.New("out of sorts")), "blocked cluster-failing a new Service is refused: out of sorts"},
		"a full range":           {refuse("services", errRangeFull), "blocked service-range-full no address is left for a new Service: add a ServiceCIDR"},
		"a user's policy":        {refuse("pods", denial), "active cluster-untried"},
		"a policy on claims":     {refuse("persistentvolumeclaims", denial), well},
		"no controllers":         {is(world{noControllers: true}), "waiting cluster-failing a Deployment gets no pod: kube-controller-manager does not act"},
		"no garbage collector":   {is(world{noCollector: true}), "waiting cluster-failing a deleted Deployment's pod does not go away"},
		"no endpoints":           {is(world{staleDNS: true}), "waiting cluster-failing a new Service gets no endpoints"},
		"no right for nodes":     {is(world{noNodeRole: true}), "blocked role-missing system:nodes may not watch endpointslices"},
		"another's APIService":   {func() world { return awayAPI("") }, "blocked apiservice-down APIService v1.example.com is down (ServiceNotFound)"},
		"ours, on the move":      {func() world { return awayAPI("metrics-server") }, well},
		"a claim":                {is(pendingClaim(corev1.ReadWriteOnce)), "waiting claim-pending claim shop/data gets no volume"},
		"no default class":       {is(world{claims: []*corev1.PersistentVolumeClaim{{Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}}}}), "active claim-pending claims wait"},
		"an impossible claim":    {is(pendingClaim(corev1.ReadWriteMany)), well},
		"an untouched namespace": {func() world { return deletedNamespace() }, "waiting cluster-failing deleted namespaces do not go away"},
		"a user's finalizer": {func() world {
			return deletedNamespace(corev1.NamespaceCondition{Type: corev1.NamespaceFinalizersRemaining, Status: corev1.ConditionTrue})
		}, well},
		"a pod that is slow to end": {func() world { return deletedNamespace(contentFailure("unexpected items still remain in namespace")) }, well},
		"a deletion that fails":     {func() world { return deletedNamespace(contentFailure("out of sorts")) }, "blocked cluster-failing deleted namespaces do not go away: out of sorts"},
		"another's error in the log": {
			is(world{noControllers: true, logged: `secrets "webhook" is forbidden: the namespace is being terminated`}), "waiting cluster-failing a Deployment gets no pod",
		},
		"no scheduler": {func() world {
			return world{pods: []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.Now()}}}}
		}, "waiting cluster-failing new pods are not scheduled"},
		"a lost role": {
			is(world{noControllers: true, logged: `pods is forbidden: User "system:serviceaccount:kube-system:replicaset-controller" cannot create resource "pods"`}),
			"blocked role-missing replicaset-controller may not create pods",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var now loop.Guarded[world]
				c := start(t, &now)
				if time.Sleep(63 * time.Second); said(c) != well {
					t.Fatalf("a healthy cluster: %s", said(c))
				}
				now.Set(test.world())
				if time.Sleep(58 * time.Second); !strings.HasPrefix(said(c), test.want) {
					t.Errorf("got %q, want %q", said(c), test.want)
				}
				if time.Sleep(3 * time.Minute); strings.HasPrefix(said(c), "waiting") {
					t.Errorf("what does not pass by itself stays %s", said(c))
				}
				now.Set(world{})
				if time.Sleep(45 * time.Second); said(c) != well {
					t.Errorf("once mended: %s", said(c))
				}
			})
		})
	}
}

func TestQueueOfNamespacesFailsOnlyOnceItStandsStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var deleted []corev1.Namespace
		for i := range 20 {
			deleted = append(deleted, deletedNamespace().namespaces...)
			deleted[i].UID = types.UID(fmt.Sprint(i))
		}
		var now loop.Guarded[world]
		c := start(t, &now)
		for ; len(deleted) > 1; deleted = deleted[1:] {
			now.Set(world{namespaces: deleted})
			if time.Sleep(15 * time.Second); len(c.Verdict().Causes) > 0 {
				t.Fatalf("with %d left: %s", len(deleted), said(c))
			}
		}
		if time.Sleep(time.Minute); !strings.Contains(said(c), "deleted namespaces do not go away") {
			t.Errorf("got %q", said(c))
		}
	})
}

func TestOnlyADeletedRangeIsMadeAgain(t *testing.T) {
	for _, deleted := range []*metav1.Time{nil, new(metav1.Now())} {
		old := &networkingv1.ServiceCIDR{
			ObjectMeta: metav1.ObjectMeta{Name: defaultRange, DeletionTimestamp: deleted, Finalizers: []string{"in-use"}},
			Spec:       networkingv1.ServiceCIDRSpec{CIDRs: []string{"10.96.0.0/16"}},
		}
		client := fake.NewSimpleClientset(old)
		client.PrependReactor("create", "services", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errRangeFull })
		// An object that is being deleted goes with its last finalizer.
		client.PrependReactor("update", "servicecidrs", func(action clienttesting.Action) (bool, runtime.Object, error) {
			if len(action.(clienttesting.UpdateAction).GetObject().(*networkingv1.ServiceCIDR).Finalizers) > 0 {
				return false, nil, nil
			}
			return true, old, client.Tracker().Delete(action.GetResource(), "", defaultRange)
		})
		c := &Checker{Cluster: Cluster{Client: client, Repairs: repair.Log{Paths: layout.Paths{Root: t.TempDir(), Role: layout.Master}}}}
		if c.givesAddress(t.Context(), metav1.OwnerReference{}) == nil {
			t.Error("a refused Service passes")
		}
		now, err := client.NetworkingV1().ServiceCIDRs().Get(t.Context(), defaultRange, metav1.GetOptions{})
		if err != nil || now.DeletionTimestamp != nil || !slices.Equal(now.Spec.CIDRs, old.Spec.CIDRs) {
			t.Fatalf("deleted at %v: got %v, %v", deleted, now, err)
		}
		if repairs := c.Repairs.All(); (len(repairs) == 1) != (deleted != nil) {
			t.Errorf("deleted at %v: repairs %v", deleted, repairs)
		}
	}
}

// trimmed returns objects as the agent keeps them.
func trimmed[T interface{ DeepCopy() T }](objects []T, trim func(T) T) (kept []T) {
	for _, object := range objects {
		kept = append(kept, trim(object.DeepCopy()))
	}
	return kept
}
