package netpolicy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"leadline/lib/base/loop"
	"leadline/lib/kube"
)

func TestMain(m *testing.M) {
	watch.DefaultChanSize = 1000 // A fake watch panics when it is behind by more.
	m.Run()
}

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

// api is the fake one, which here goes by selectors. It counts the pods and entries that it sends.
type api struct {
	*fake.Clientset
	sent atomic.Int64
}

func clientOf(t *testing.T, tracker clienttesting.ObjectTracker) *api {
	a := &api{Clientset: new(fake.Clientset)}
	selected := func(object runtime.Object, byLabel labels.Selector, byField fields.Selector) bool {
		head := object.(metav1.Object)
		set := fields.Set{"metadata.name": head.GetName(), "metadata.namespace": head.GetNamespace()}
		pod, isPod := object.(*corev1.Pod)
		if isPod {
			set["spec.nodeName"] = pod.Spec.NodeName
		}
		matches := byLabel.Matches(labels.Set(head.GetLabels())) && byField.Matches(set)
		if matches && (isPod || strings.HasPrefix(head.GetName(), entryPrefix)) {
			a.sent.Add(1)
		}
		return matches
	}
	a.AddReactor("list", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		_, list, err := clienttesting.ObjectReaction(tracker)(action)
		items, listErr := meta.ExtractList(list)
		only := action.(clienttesting.ListAction).GetListRestrictions()
		items = slices.DeleteFunc(items, func(item runtime.Object) bool { return !selected(item, only.Labels, only.Fields) })
		return true, list, errors.Join(err, listErr, meta.SetList(list, items))
	})
	a.AddReactor("*", "*", clienttesting.ObjectReaction(tracker))
	a.AddWatchReactor("*", func(action clienttesting.Action) (bool, watch.Interface, error) {
		asked := action.(clienttesting.WatchActionImpl)
		all, err := tracker.Watch(action.GetResource(), action.GetNamespace(), asked.ListOptions)
		some := watch.NewRaceFreeFake()
		go func() {
			for event := range all.ResultChan() {
				if some.IsStopped() {
					break
				}
				if !selected(event.Object, asked.WatchRestrictions.Labels, asked.WatchRestrictions.Fields) {
					event.Type = watch.Deleted // It may have been selected before.
				}
				some.Action(event.Type, event.Object)
			}
			all.Stop()
		}()
		t.Cleanup(all.Stop)
		return true, some, err
	})
	return a
}

// cluster is a node named "here", and what a test does around it. It runs in a synctest bubble.
type cluster struct {
	t            *testing.T
	objects      clienttesting.ObjectTracker
	master, node *api
	// mayList is whether the node may list all pods.
	mayList atomic.Bool
	seen    loop.Guarded[snapshot]
}

func newCluster(t *testing.T, objects ...runtime.Object) *cluster {
	c := &cluster{t: t, objects: fake.NewSimpleClientset(append(objects, namespace("shop"), namespace("far"), runningPod("own", "here", "10.1.0.2"))...).Tracker()}
	c.master, c.node = clientOf(t, c.objects), clientOf(t, c.objects)
	c.node.PrependReactor("list", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		_, own := action.(clienttesting.ListAction).GetListRestrictions().Fields.RequiresExactMatch("spec.nodeName")
		return !own && !c.mayList.Load(), nil, errors.New("forbidden")
	})
	t.Cleanup(func() { time.Sleep(time.Minute) }) // The loops end after their pause.
	return c
}

func namespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}}}
}

func farPod(i int) *corev1.Pod {
	pod := runningPod(fmt.Sprint("far-", i), "there", fmt.Sprintf("10.2.%d.%d", i/256, i%256))
	pod.Namespace = "far"
	return pod
}

func policyOf(t *testing.T, namespace, name, spec string) *networkingv1.NetworkPolicy {
	policy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	must(t, yaml.UnmarshalStrict([]byte("---\n"+spec), &policy.Spec))
	return policy
}

func (c *cluster) follow() {
	go newFollower(c.node, place{gate: Gate{c.t.TempDir()}, node: "here"}, make(chan struct{}, 1)).run(c.t.Context(), c.seen.Set)
}

func (c *cluster) publish() context.CancelFunc {
	ctx, stop := context.WithCancel(c.t.Context())
	go Publish(ctx, c.master, "master")
	return stop
}

func (c *cluster) add(objects ...runtime.Object) {
	for _, object := range objects {
		must(c.t, c.objects.Add(object))
	}
}

// sees returns the node's policies, and its pods with their addresses and ports.
func (c *cluster) sees() string {
	var words []string
	for _, policy := range c.seen.Get().policies {
		words = append(words, policy.Name)
	}
	for _, pod := range c.seen.Get().pods {
		if pod.Name != "trial" {
			words = append(words, fmt.Sprint(pod.Labels["app"], "@", pod.Status.PodIPs[0].IP, ":", pod.Spec.Containers[0].Ports[0].Name))
		}
	}
	return strings.Join(words, " ")
}

func (c *cluster) want(when, seen string) {
	c.t.Helper()
	if time.Sleep(5 * time.Second); c.sees() != seen {
		c.t.Fatalf("%s the node sees %q, want %q", when, c.sees(), seen)
	}
}

func (c *cluster) directory() *corev1.ConfigMapList {
	items, err := clientOf(c.t, c.objects).CoreV1().ConfigMaps(kube.DirectoryNamespace).List(c.t.Context(), metav1.ListOptions{})
	must(c.t, err)
	return items
}

const fromShop = "{ingress: [{from: [{podSelector: {}}]}]}"

// TestDirectory takes a node through the refreshes of the masters: from no directory, to one of all pods, to one of groups.
func TestDirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended, till, probe := runningPod("ended", "there", "10.1.1.9"), runningPod("till", "there", "10.1.1.2"), runningPod("probe", "here", "10.1.0.9")
		ended.Status.Phase, probe.Namespace = corev1.PodSucceeded, kube.ProbeNamespace
		c := newCluster(t, ended, till, probe, farPod(0), policyOf(t, "shop", "inside", fromShop))
		c.mayList.Store(true)
		c.follow()
		c.want("with no directory", "inside far-0@10.2.0.0:web own@10.1.0.2:web till@10.1.1.2:web")

		c.mayList.Store(false)
		for _, pod := range []*corev1.Pod{till, farPod(1)} {
			item, err := entryOf(pod).configMap(nil)
			must(t, err)
			c.add(item)
		}
		c.add(directoryItem(whole))
		c.want("with a directory of all pods", "inside far-1@10.2.0.1:web own@10.1.0.2:web till@10.1.1.2:web")

		c.publish()
		c.add(runningPod("clerk", "there", "10.1.1.3"))
		c.want("with groups", "inside clerk@10.1.1.3:web own@10.1.0.2:web till@10.1.1.2:web")

		pods := c.master.CoreV1().Pods("shop")
		_, err := pods.Update(t.Context(), runningPod("clerk", "there", "10.1.1.4"), metav1.UpdateOptions{})
		must(t, errors.Join(err, pods.Delete(t.Context(), "till", metav1.DeleteOptions{})))
		c.want("after changes", "inside clerk@10.1.1.4:web own@10.1.0.2:web")
		// They are two pods, the group's mark, and the two of the whole directory.
		if items := c.directory(); len(items.Items) != 5 || strings.Contains(items.String(), "hunter2") {
			t.Errorf("the directory holds %v", items)
		}
	})
}

func TestPodsThatAreNobodysPeersCostNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, runningPod("till", "there", "10.1.1.2"), policyOf(t, "shop", "till", "{ingress: [{from: [{namespaceSelector: {}, podSelector: {matchLabels: {app: till}}}]}]}"))
		c.publish()
		c.follow()
		const sees = "till own@10.1.0.2:web till@10.1.1.2:web"
		c.want("at first", sees)
		toMaster, toNode := c.master.sent.Load(), c.node.sent.Load()
		for i := range 50 {
			c.add(farPod(i))
		}
		if c.want("with more pods", sees); c.master.sent.Load() != toMaster {
			t.Errorf("the master was sent %d more objects", c.master.sent.Load()-toMaster)
		}
		// Nor does a node pay for the peers of other nodes' pods.
		c.add(policyOf(t, "far", "inside", fromShop))
		if c.want("with a policy for those", "inside "+sees); c.node.sent.Load() != toNode || len(c.directory().Items) < 50 {
			t.Errorf("the node was sent %d more objects, of %d", c.node.sent.Load()-toNode, len(c.directory().Items))
		}

		arrived := farPod(50)
		arrived.Spec.NodeName = "here"
		c.add(arrived)
		if time.Sleep(time.Second); strings.Count(c.sees(), "far-") != 51 {
			t.Errorf("with such a pod of its own, the node sees %s", c.sees())
		}
		must(t, c.master.CoreV1().Pods("far").Delete(t.Context(), arrived.Name, metav1.DeleteOptions{}))
		c.want("once that has gone", "inside "+sees)
	})
}

func TestAPolicyComesIntoForceWithItsPeers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, runningPod("till", "there", "10.1.1.2"), farPod(0), policyOf(t, "shop", "inside", fromShop))
		stop := c.publish()
		c.follow()
		const before = "own@10.1.0.2:web till@10.1.1.2:web"
		c.want("at first", "inside "+before)

		stop()
		c.add(policyOf(t, "shop", "team", "{ingress: [{from: [{namespaceSelector: {matchLabels: {team: a}}}]}]}"))
		c.want("while no master lists its peers", "inside "+before)
		time.Sleep(peersWithin)
		c.want("when that has taken too long", "inside team "+before)

		c.publish()
		far := namespace("far")
		far.Labels["team"] = "a"
		_, err := c.master.CoreV1().Namespaces().Update(t.Context(), far, metav1.UpdateOptions{})
		must(t, err)
		c.want("once a namespace has the label", "inside team far-0@10.2.0.0:web "+before)
	})
}

func TestALargeGroupIsMarkedLastAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		mirror, err := kube.Follow(t.Context(), c.master.CoreV1().ConfigMaps(kube.DirectoryNamespace), kube.Selection[*corev1.ConfigMap]{})
		must(t, err)
		policies, pods := []*networkingv1.NetworkPolicy{policyOf(t, "shop", "inside", fromShop)}, []*corev1.Pod{}
		pass := func(wantMore bool, wantItems int) {
			t.Helper()
			more, err := directory{c.master, mirror}.hold(t.Context(), newListing(groupsOf(policies), []*corev1.Namespace{namespace("shop"), namespace("far")}), pods)
			if synctest.Wait(); err != nil || more != wantMore || len(mirror.All()) != wantItems {
				t.Fatalf("got %d items and %t (%v), want %d and %t", len(mirror.All()), more, err, wantItems, wantMore)
			}
		}
		pass(false, 3)
		for i := range backlogPerPass + 10 {
			pods = append(pods, farPod(i))
		}
		policies, pods = append(policies, policyOf(t, "far", "inside", fromShop)), append(pods, runningPod("till", "there", "10.1.1.2"))
		pass(true, 3+1+backlogPerPass)
		pass(false, 3+len(pods)+1)
		policies = policies[:1]
		pass(true, 3+1+10)
	})
}

func TestGroupsOfAPolicy(t *testing.T) {
	for spec, want := range map[string]string{
		"{ingress: [{}], egress: [{ports: [{port: 80}]}, {to: [{ipBlock: {cidr: 10.0.0.0/8}}]}]}":            "",
		"{ingress: [{from: [{podSelector: {}}]}], egress: [{to: [{podSelector: {}}]}]}":                      "shop||",
		"{egress: [{to: [{namespaceSelector: {matchLabels: {a: b}}, podSelector: {matchLabels: {c: d}}}]}]}": "|a=b|c=d",
		"{egress: [{ports: [{port: web}]}]}":                                                                 "||",
		"{egress: [{ports: [{port: 1053}]}]}":                                                                "|kubernetes.io/metadata.name in (kube-system)|k8s-app in (kube-dns)",
	} {
		got := ""
		for _, g := range groupsOf([]*networkingv1.NetworkPolicy{policyOf(t, "shop", "policy", spec)}) {
			got += fmt.Sprint(g.namespace, "|", g.namespaces, "|", g.pods)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

// Masters and nodes of different releases must agree on these names.
func TestAGroupKeepsItsName(t *testing.T) {
	groups := groupsOf([]*networkingv1.NetworkPolicy{policyOf(t, "shop", "policy", `{ingress: [{from: [{podSelector: {matchLabels: {b: c},
		matchExpressions: [{key: a, operator: NotIn, values: [z, x]}]}}]}]}`)})
	if _, found := groups["group-8ec51724d46e046629da241ca6a786d9"]; !found {
		t.Errorf("got %v", groups)
	}
}

func TestAHugeSelectorIsKeptFromTheAPI(t *testing.T) {
	spec := "{ingress: [{from: [{podSelector: {matchExpressions: [{key: app, operator: In, values: [" + strings.Repeat("other, ", 1000) + "till]}]}}]}]}"
	l := newListing(groupsOf([]*networkingv1.NetworkPolicy{policyOf(t, "shop", "huge", spec)}), []*corev1.Namespace{namespace("shop")})
	entries, err := l.entries([]*corev1.Pod{runningPod("till", "there", "10.1.1.2"), runningPod("clerk", "there", "10.1.1.3")})
	if err != nil || len(entries) != 1 || !slices.Equal(l.scopes, []kube.Scope{{Namespace: "shop", Fields: followedPods()}}) {
		t.Errorf("got %v from %.99s (%v)", entries, l.scopes, err)
	}
}

func TestManyGroupsShareOneWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var objects []runtime.Object
		for i := range mostScopes + 1 {
			objects = append(objects, policyOf(t, "shop", fmt.Sprint(i), fmt.Sprintf("{ingress: [{from: [{namespaceSelector: {}, podSelector: {matchLabels: {app: far-%d}}}]}]}", i)))
		}
		c := newCluster(t, append(objects, farPod(7), farPod(mostScopes+1))...)
		c.publish()
		c.follow()
		if time.Sleep(5 * time.Second); !strings.HasSuffix(c.sees(), " 9 far-7@10.2.0.7:web own@10.1.0.2:web") {
			t.Errorf("the node sees %s", c.sees())
		}
		watches := slices.DeleteFunc(append(c.master.Actions(), c.node.Actions()...), func(a clienttesting.Action) bool { return a.GetVerb() != "watch" })
		if len(watches) > 10 {
			t.Errorf("there are %d watches", len(watches))
		}
	})
}
