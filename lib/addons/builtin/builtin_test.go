package builtin

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"

	"leadline/lib/addons"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/options"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/kube/localstorage"
	"leadline/lib/kube/workload"
	"leadline/lib/node/enrol"
	"leadline/lib/release/payload"
)

// applied holds the objects of each Set, as it was last applied.
type applied map[string][]runtime.Object

func (a applied) Apply(_ context.Context, set addons.Set) error {
	a[set.Name] = set.Typed
	return nil
}

// example returns a cluster of one node that wants every add-on, has every image, and holds these objects.
func example(t *testing.T, objects ...runtime.Object) Cluster {
	t.Helper()
	ca, err := pki.NewAuthority("test", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	images := []payload.Image{{Name: localstorage.Helper, Ref: localstorage.Helper + ":new"}}
	for _, system := range Systems() {
		images = append(images, payload.Image{Name: system.Name, Ref: system.Name + ":new"})
	}
	pool, err := options.ParsePool("192.0.2.64/28")
	if err != nil {
		t.Fatal(err)
	}
	return Cluster{
		Plane: controlplane.Plane{
			Unit:     unit.New(layout.Master, juju.NewHook(juju.Env{Unit: "master/0"}, nil), unit.Machine{Root: t.TempDir(), Now: time.Now, Wait: new(loop.Budget)}),
			Payload:  &payload.Payload{Manifest: payload.Manifest{Images: images}},
			Settings: controlplane.Settings{LocalStorage: true, Metrics: true, Ingress: true, Pool: pool},
			Keys:     controlplane.Keys{CA: pki.Trust{Authority: ca}, Identity: control.Identity{ServiceRange: netip.MustParsePrefix("10.96.0.0/16"), Domain: "example.test"}},
		},
		Pods: &workload.Monitor{Client: fake.NewSimpleClientset(objects...), Systems: Systems()},
	}
}

// run returns what an add-on applies, and how its flag comes out.
func run(t *testing.T, addon Addon, c Cluster, newKubelet bool) (applied, *reason.Reason) {
	sets := applied{}
	c.Sets, addon.rival = sets, nil // The fake client has no raw requests.
	return sets, reason.Of(addon.Run(t.Context(), c, newKubelet))
}

func eachAddon(t *testing.T, test func(*testing.T, Addon)) {
	for _, addon := range All() {
		t.Run(addon.Name, func(t *testing.T) { test(t, addon) })
	}
}

// find returns the first object of a type, or nil.
func find[T runtime.Object](objects []runtime.Object) (none T) {
	for _, object := range objects {
		if found, is := object.(T); is {
			return found
		}
	}
	return none
}

// workloadsOf returns the selector and the pod of each Deployment and DaemonSet.
func workloadsOf(objects []runtime.Object) (all []appsv1.ReplicaSetSpec) {
	for _, object := range objects {
		switch o := object.(type) {
		case *appsv1.Deployment:
			all = append(all, appsv1.ReplicaSetSpec{Selector: o.Spec.Selector, Template: o.Spec.Template})
		case *appsv1.DaemonSet:
			all = append(all, appsv1.ReplicaSetSpec{Selector: o.Spec.Selector, Template: o.Spec.Template})
		}
	}
	return all
}

func TestObjectsAreValidAndInTheAddonsNamespace(t *testing.T) {
	mapper := testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme)
	eachAddon(t, func(t *testing.T, addon Addon) {
		sets, _ := run(t, addon, example(t), false)
		if problems := validation.NameIsDNSLabel(addon.Name, false); len(problems) > 0 {
			t.Errorf("no Set can have this name: %v", problems)
		}
		for _, object := range sets[addon.Name] {
			if _, custom := object.(runtime.Unstructured); custom {
				continue
			}
			kinds, _, err := scheme.Scheme.ObjectKinds(object)
			if err != nil {
				t.Fatal(err)
			}
			mapping, err := mapper.RESTMapping(kinds[0].GroupKind())
			metadata, namespaced := object.(metav1.Object), err == nil && mapping.Scope == meta.RESTScopeNamespace
			namespaced = namespaced && kinds[0].Kind != "IngressClass" // The mapper takes it for one.
			validName := func(name string, _ bool) []string { return content.IsPathSegmentName(name) }
			problems := validation.ValidateObjectMetaAccessor(metadata, namespaced, validName, field.NewPath("metadata"))
			if len(problems) > 0 || namespaced && metadata.GetNamespace() != addon.Namespace {
				t.Errorf("%s %s/%s: %v", kinds[0].Kind, metadata.GetNamespace(), metadata.GetName(), problems)
			}
		}
		var pods []runtime.Object
		for _, w := range workloadsOf(sets[addon.Name]) {
			pod := w.Template
			if !labels.SelectorFromSet(w.Selector.MatchLabels).Matches(labels.Set(pod.Labels)) {
				t.Errorf("a workload does not select its pods: %v", w.Selector)
			}
			if !slices.ContainsFunc(sets[addon.Name], func(o runtime.Object) bool {
				account, is := o.(*corev1.ServiceAccount)
				return is && account.Name == pod.Spec.ServiceAccountName
			}) {
				t.Errorf("it runs as %s, and makes no such account", pod.Spec.ServiceAccountName)
			}
			pod.Namespace, pod.Name = addon.Namespace, pod.Spec.ServiceAccountName
			pods = append(pods, &corev1.Pod{ObjectMeta: pod.ObjectMeta, Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}})
		}
		if _, cause := run(t, addon, example(t, pods...), false); cause != nil {
			t.Errorf("with a ready pod: %v", cause)
		}
	})
}

func TestOnlyAnAddonThatIsEssentialOrAskedForHoldsUpTheMaster(t *testing.T) {
	eachAddon(t, func(t *testing.T, addon Addon) {
		noImage, holdsUp := example(t), addon.Essential || addon.askedFor
		noImage.Payload.Images = nil
		for name, test := range map[string]struct {
			Cluster
			newKubelet, applies bool
			note                string
		}{
			"no pod":      {example(t), false, true, addon.Name + " has no pod yet"},
			"new kubelet": {example(t), true, holdsUp, addon.Name + " has no pod yet"},
			"no image":    {noImage, false, false, "the payload has no " + addon.Name},
		} {
			sets, cause := run(t, addon, test.Cluster, test.newKubelet)
			if cause == nil || cause.Code == "" || (cause.Level == reason.LevelNote) == holdsUp || !addon.Essential && !strings.HasPrefix(cause.Line(), test.note) {
				t.Errorf("%s: got %#v", name, cause)
			}
			if _, applies := sets[addon.Name]; applies != test.applies {
				t.Errorf("%s: applied is %t", name, applies)
			}
		}
	})
}

func TestTurningOffRemovesAllButTheEssential(t *testing.T) {
	eachAddon(t, func(t *testing.T, addon Addon) {
		c := example(t)
		c.Settings = controlplane.Settings{}
		sets, cause := run(t, addon, c, true)
		objects, applies := sets[addon.Name]
		if removed := applies && len(objects) == 0 && cause == nil; removed == addon.Essential {
			t.Errorf("applied %d objects in %d sets, with %v", len(objects), len(sets), cause)
		}
	})
}

func TestImagesStayUntilEveryNodeHasTheNewOnes(t *testing.T) {
	eachAddon(t, func(t *testing.T, addon Addon) {
		before := example(t)
		var behind enrol.Applicant
		for i, image := range before.Payload.Images {
			before.Payload.Images[i].Ref = image.Name + ":old"
			behind.Images = append(behind.Images, image.Name+":old")
		}
		old, _ := run(t, addon, before, false)
		running := slices.DeleteFunc(old[addon.Name], func(o runtime.Object) bool { return workloadsOf([]runtime.Object{o}) == nil })
		for name, test := range map[string]struct {
			running   []runtime.Object
			other     enrol.Applicant
			want, not string
		}{
			"a node is behind":       {running, behind, ":old", ":new"},
			"no node is behind":      {running, enrol.Applicant{}, ":new", ":old"},
			"nothing runs there yet": {nil, behind, ":new", ":old"},
		} {
			c := example(t, test.running...)
			c.Others = []enrol.Applicant{test.other}
			sets, _ := run(t, addon, c, false)
			for _, w := range workloadsOf(sets[addon.Name]) {
				container := w.Template.Spec.Containers[0]
				if container.Image != container.Name+test.want || slices.ContainsFunc(container.Args, func(arg string) bool { return strings.HasSuffix(arg, test.not) }) {
					t.Errorf("%s: runs %s with %q", name, container.Image, container.Args)
				}
			}
		}
	})
}
