package netpolicy

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/kube"
)

// backlogPerPass bounds the writes for groups that come or go, so that a large one holds up no news of those in use.
const backlogPerPass = 200

// directory is the publisher's hold on it.
type directory struct {
	client kubernetes.Interface
	items  kube.Mirror[*corev1.ConfigMap]
}

// change is one write. It has no old item for one that comes, and no new one for one that goes.
type change struct{ old, new *corev1.ConfigMap }

// hold makes the directory list those of the pods that are in a group, and no others. It reports whether it has left work for another pass.
func (d directory) hold(ctx context.Context, l *listing, pods []*corev1.Pod) (more bool, err error) {
	wanted, err := l.entries(pods)
	if err != nil {
		return false, err
	}
	// A group's mark goes before its pods do, and comes after them.
	first, last := d.missing(directoryItem(grouped)), d.missing(directoryItem(whole))
	inUse := map[string]bool{}
	for name := range l.groups {
		mark := d.missing(directoryItem(name, name))
		last, inUse[groupLabel(name)] = append(last, mark...), len(mark) == 0
	}
	var puts, drops []change
	for _, item := range d.items.All() {
		switch _, isGroup := l.groups[item.Name]; {
		case isGroup || item.Name == whole || item.Name == grouped || wanted[item.Name] != nil:
		case strings.HasPrefix(item.Name, entryPrefix):
			drops = append(drops, change{old: item})
		default:
			first = append(first, change{old: item})
		}
	}
	for _, item := range wanted {
		puts = append(puts, d.missing(item)...)
	}

	var news, backlog []change
	for _, c := range slices.Concat(puts, drops) {
		if c.touches(inUse) {
			news = append(news, c)
		} else {
			backlog = append(backlog, c)
		}
	}
	if more = len(backlog) > backlogPerPass; more {
		if backlog[backlogPerPass].new != nil {
			last = nil
		}
		backlog = backlog[:backlogPerPass]
	}
	for _, changes := range [][]change{first, append(news, backlog...), last} {
		if err := d.write(ctx, changes); err != nil {
			return false, err
		}
	}
	return more, nil
}

// missing returns the change that gives the directory an item, or none if it has just that.
func (d directory) missing(item *corev1.ConfigMap) []change {
	old, found := d.items.Get(item.Namespace, item.Name)
	if found && maps.Equal(old.Data, item.Data) && maps.Equal(old.Labels, item.Labels) {
		return nil
	}
	return []change{{old, item}}
}

// touches reports whether the item has one of these labels, before or after.
func (c change) touches(labels map[string]bool) bool {
	return slices.ContainsFunc([]*corev1.ConfigMap{c.old, c.new}, func(item *corev1.ConfigMap) bool {
		return item != nil && slices.ContainsFunc(slices.Collect(maps.Keys(item.Labels)), func(label string) bool { return labels[label] })
	})
}

func (d directory) write(ctx context.Context, changes []change) error {
	const atOnce = 16
	var writes errgroup.Group
	writes.SetLimit(atOnce)
	for _, c := range changes {
		writes.Go(func() error { return d.apply(ctx, c) })
	}
	return writes.Wait()
}

func (d directory) apply(ctx context.Context, c change) (err error) {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	switch items := d.client.CoreV1().ConfigMaps(kube.DirectoryNamespace); {
	case c.new == nil:
		if err := items.Delete(ctx, c.old.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("cannot delete %s: %w", c.old.Name, err)
		}
	case c.old == nil:
		_, err = items.Create(ctx, c.new, metav1.CreateOptions{})
	default:
		_, err = items.Update(ctx, c.new, metav1.UpdateOptions{})
	}
	// A pod with a megabyte of labels must not hold up the others.
	if err == nil || apierrors.IsAlreadyExists(err) || apierrors.IsInvalid(err) {
		return nil
	}
	return fmt.Errorf("cannot write %s: %w", c.new.Name, err)
}
