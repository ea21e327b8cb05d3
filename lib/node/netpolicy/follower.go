package netpolicy

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/loop"
	"leadline/lib/kube"
)

const (
	// peersWithin is how long a change waits for its peers to be listed, so that none of them is refused meanwhile.
	// It outlasts the change to another publisher, and ends before a new pod gives up at the gate.
	peersWithin = 20 * time.Second
	// pausePerPeer spaces the syncs for other nodes' pods, since each takes longer the more there are.
	pausePerPeer = 200 * time.Microsecond
)

// follower keeps the node's snapshot current. The node's own pods come from the API and from
// its gate, so that their protection needs no master's agent. Of the others it follows only their peers.
type follower struct {
	place
	client  kubernetes.Interface
	changed chan struct{}
	// begun is closed after the first snapshot, and heard is the number of peers that are known so far.
	begun chan struct{}
	heard loop.Guarded[int]

	// complete are the peers as they were when all were last listed, and lackingSince is since when some are not.
	complete     []*corev1.Pod
	everComplete bool
	lackingSince time.Time
}

func newFollower(client kubernetes.Interface, here place, changed chan struct{}) *follower {
	return &follower{place: here, client: client, changed: changed, begun: make(chan struct{})}
}

// run calls update whenever the snapshot changes, until ctx ends.
func (f *follower) run(ctx context.Context, update func(snapshot)) {
	// These fail only when ctx ends, and then the loop does not begin.
	policies, namespaces := followRules(ctx, f.client, f.changed)
	own, _ := kube.Follow(ctx, f.client.CoreV1().Pods(""), kube.Selection[*corev1.Pod]{
		Fields: followedPods(fields.OneTermEqualSelector("spec.nodeName", f.node)), Trim: trimPod, Changed: f.changed,
	})
	news := make(chan struct{}, 1)
	go loop.RepeatOr(ctx, news, func() time.Duration {
		loop.Nudge(f.changed)
		loop.Sleep(ctx, time.Duration(f.heard.Get())*pausePerPeer)
		return time.Hour
	})
	others := newReader(ctx, f.client, news)
	var last snapshot
	loop.RepeatOr(ctx, f.changed, func() time.Duration {
		rules, here := sorted(policies.All()), own.All()
		peers, wait := f.settle(others.peers(ctx, groupsOf(governing(rules, here))))
		if wait > 0 {
			return wait
		}
		now := f.list(here, peers)
		if now.policies, now.namespaces = rules, sorted(namespaces.All()); !reflect.DeepEqual(now, last) {
			if update(now); last.pods == nil {
				close(f.begun)
			}
			last = now
			time.Sleep(leastPause)
		}
		return time.Hour
	})
}

// settle returns the other nodes' pods to go by, or how long to wait for more of them.
func (f *follower) settle(peers []*corev1.Pod, complete bool) (_ []*corev1.Pod, wait time.Duration) {
	peers = slices.DeleteFunc(peers, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == f.node })
	f.heard.Set(len(peers))
	switch {
	case complete:
		f.complete, f.everComplete, f.lackingSince = peers, true, time.Time{}
		return peers, 0
	case !f.everComplete:
		return nil, time.Hour // The rules that the kernel has are better than any that it could be given.
	}
	f.lackingSince = cmp.Or(f.lackingSince, time.Now())
	return append(peers, f.complete...), peersWithin - time.Since(f.lackingSince)
}

// awaitFirst returns once there is a snapshot, or after a minute in which no more peers were listed.
func (f *follower) awaitFirst(ctx context.Context) error {
	for {
		before := f.heard.Get()
		select {
		case <-f.begun:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Minute):
		}
		if f.heard.Get() <= before {
			return errors.New("no master's agent lists the cluster's pods")
		}
	}
}

// followRules mirrors what decides which pods are peers. It returns once both are whole, or ctx has ended.
func followRules(ctx context.Context, client kubernetes.Interface, changed chan<- struct{}) (kube.Mirror[*networkingv1.NetworkPolicy], kube.Mirror[*corev1.Namespace]) {
	policies, _ := kube.Follow(ctx, client.NetworkingV1().NetworkPolicies(""), kube.Selection[*networkingv1.NetworkPolicy]{
		Changed: changed, Trim: func(p *networkingv1.NetworkPolicy) *networkingv1.NetworkPolicy {
			return &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name}, Spec: p.Spec}
		},
	})
	namespaces, _ := kube.Follow(ctx, client.CoreV1().Namespaces(), kube.Selection[*corev1.Namespace]{
		Changed: changed, Trim: func(n *corev1.Namespace) *corev1.Namespace {
			return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}}
		},
	})
	return policies, namespaces
}

// sorted keeps the order of objects that have one name.
func sorted[T metav1.Object](objects []T) []T {
	slices.SortStableFunc(objects, byName)
	return objects
}

func byName[T metav1.Object](a, b T) int {
	return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}
