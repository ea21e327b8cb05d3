package netpolicy

import (
	"context"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"leadline/lib/base/loop"
	"leadline/lib/kube"
)

// leastPause is between passes over all pods, however many change.
const leastPause = 100 * time.Millisecond

// Publish keeps the directory until ctx ends, whenever this master is the one of them that holds its Lease.
func Publish(ctx context.Context, client kubernetes.Interface, node string) {
	loop.Repeat(ctx, func() time.Duration {
		leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta: metav1.ObjectMeta{Namespace: kube.DirectoryNamespace, Name: "publisher"},
				Client:    client.CoordinationV1(), LockConfig: resourcelock.ResourceLockConfig{Identity: node},
			},
			LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second, ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(ctx context.Context) { publish(ctx, client) },
				OnStoppedLeading: func() {},
			},
		})
		return loop.Busy
	})
}

// Withdraw empties the directory.
func Withdraw(ctx context.Context, client kubernetes.Interface) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return client.CoreV1().ConfigMaps(kube.DirectoryNamespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: entryLabel})
}

// publish follows only the pods that some policy names as its peers.
func publish(ctx context.Context, client kubernetes.Interface) {
	changed, regrouped := make(chan struct{}, 1), make(chan struct{}, 1)
	// These fail only when ctx ends, and then the loop does not begin.
	policies, namespaces := followRules(ctx, client, regrouped)
	items, _ := kube.Follow(ctx, client.CoreV1().ConfigMaps(kube.DirectoryNamespace), kube.Selection[*corev1.ConfigMap]{Labels: entryLabel, Trim: trimItem, Changed: changed})
	pods := podMirrors(client, changed)
	var current *listing
	for ctx.Err() == nil {
		if current == nil {
			current = newListing(groupsOf(policies.All()), namespaces.All())
		}
		pause := time.Hour
		if peers, known := pods.Keep(ctx, current.scopes...); known {
			if more, err := (directory{client, items}).hold(ctx, current, peers); err != nil {
				slog.Warn("cannot list the pods for other nodes", "error", err)
				pause = loop.Busy
			} else if more {
				pause = 0
			}
		}
		time.Sleep(leastPause)
		select {
		case <-regrouped:
			current = nil
		case <-changed:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}
