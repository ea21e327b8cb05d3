package netpolicy

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

func publish(ctx context.Context, client kubernetes.Interface) {
	changed := make(chan struct{}, 1)
	// These fail only when ctx ends, and then the loop does not begin.
	pods, _ := kube.Follow(ctx, client.CoreV1().Pods(""), kube.Selection[*corev1.Pod]{Fields: followedPods(), Trim: trimPod, Changed: changed})
	items, _ := followDirectory(ctx, client, changed)
	loop.RepeatOr(ctx, changed, func() time.Duration {
		defer time.Sleep(leastPause)
		if err := (directory{client, items}).hold(ctx, pods.All()); err != nil {
			slog.Warn("cannot list the pods for other nodes", "error", err)
			return loop.Busy
		}
		return time.Hour
	})
}

func followDirectory(ctx context.Context, client kubernetes.Interface, changed chan<- struct{}) (kube.Mirror[*corev1.ConfigMap], error) {
	return kube.Follow(ctx, client.CoreV1().ConfigMaps(kube.DirectoryNamespace), kube.Selection[*corev1.ConfigMap]{Labels: entryLabel, Trim: trimItem, Changed: changed})
}

// directory is the publisher's hold on it.
type directory struct {
	client kubernetes.Interface
	items  kube.Mirror[*corev1.ConfigMap]
}

// hold makes the directory list these pods and no others.
func (d directory) hold(ctx context.Context, pods []*corev1.Pod) error {
	const atOnce = 16
	wanted := map[string]*corev1.ConfigMap{}
	for _, pod := range pods {
		if e := entryOf(pod); e.IP != "" {
			item, err := e.configMap()
			if err != nil {
				return err
			}
			wanted[item.Name] = item
		}
	}
	var writes errgroup.Group
	writes.SetLimit(atOnce)
	for _, item := range d.items.All() {
		if wanted[item.Name] == nil && item.Name != whole {
			writes.Go(func() error { return d.drop(ctx, item.Name) })
		}
	}
	for _, item := range wanted {
		if old, found := d.items.Get(item.Namespace, item.Name); !found || !maps.Equal(old.Data, item.Data) {
			writes.Go(func() error { return d.put(ctx, item, found) })
		}
	}
	err := writes.Wait()
	if _, found := d.items.Get(kube.DirectoryNamespace, whole); err != nil || found {
		return err
	}
	return d.put(ctx, directoryItem(whole, nil), false)
}

func (d directory) put(ctx context.Context, item *corev1.ConfigMap, exists bool) (err error) {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	if items := d.client.CoreV1().ConfigMaps(item.Namespace); exists {
		_, err = items.Update(ctx, item, metav1.UpdateOptions{})
	} else {
		_, err = items.Create(ctx, item, metav1.CreateOptions{})
	}
	// A pod with a megabyte of labels must not hold up the others.
	if err == nil || apierrors.IsAlreadyExists(err) || apierrors.IsInvalid(err) {
		return nil
	}
	return fmt.Errorf("cannot write %s: %w", item.Name, err)
}

func (d directory) drop(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	if err := d.client.CoreV1().ConfigMaps(kube.DirectoryNamespace).Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("cannot delete %s: %w", name, err)
	}
	return nil
}
