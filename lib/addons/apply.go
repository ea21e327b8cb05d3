package addons

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
)

const (
	// madeBy is the annotation by which a Set knows what it created. An object
	// that was there before never gets it, and so is never pruned.
	madeBy = kube.MadeByAnnotation
	// atOnce is how many objects are sent at a time.
	atOnce = 8
)

// ApplyOnce applies objects and keeps no record of them.
func ApplyOnce(ctx context.Context, client *kube.Client, budget *loop.Budget, objects []Object) error {
	objects, err := Set{Objects: objects}.arrange()
	if err != nil {
		return err
	}
	c, err := connect(client, "")
	if err != nil {
		return err
	}
	_, err = c.apply(ctx, budget, objects)
	return err
}

// task is one object on its way into the cluster.
type task struct {
	Object
	live *unstructured.Unstructured
	// cause is why the last try failed.
	cause *reason.Reason
}

// apply uses server-side apply, and tries until every object is in, or all that are left are
// refused, or the budget is spent. It returns the objects as the server holds them.
func (c *cluster) apply(ctx context.Context, budget *loop.Budget, objects []Object) ([]*unstructured.Unstructured, error) {
	tasks := make([]*task, len(objects))
	for i, object := range objects {
		tasks[i] = &task{Object: object}
	}
	left := slices.Clone(tasks)
	budget.Until(ctx, func() bool {
		c.pass(ctx, left)
		before := len(left)
		left = slices.DeleteFunc(left, func(t *task) bool { return t.live != nil })
		// What went in may be just what a refused object lacked.
		return len(left) == 0 || len(left) == before && !slices.ContainsFunc(left, (*task).waits)
	})
	if len(left) > 0 {
		return nil, rootCause(left)
	}
	live := make([]*unstructured.Unstructured, len(tasks))
	for i, t := range tasks {
		live[i] = t.live
	}
	return live, nil
}

func (t *task) waits() bool { return t.cause == nil || t.cause.Level != reason.LevelBlocked }

// pass tries each task once, stage by stage. It gives up when the server stops
// answering, since every further try would take a whole time-out.
func (c *cluster) pass(ctx context.Context, tasks []*task) {
	var silent atomic.Bool
	settle := func(t *task, err error) {
		if t.cause = nil; err != nil {
			t.cause = causeOf(t.ref(), err)
		}
		if _, unanswered := errors.AsType[*url.Error](err); unanswered || apierrors.IsTimeout(err) || ctx.Err() != nil {
			silent.Store(true)
		}
	}
	for current := stageFoundation; current <= stageCustom; current++ {
		clear(c.kinds) // The stage before may have added some.
		var group errgroup.Group
		group.SetLimit(atOnce)
		missing := map[string]error{}
		for _, t := range tasks {
			if t.ref().stage() != current || silent.Load() {
				continue
			}
			collection, err := c.locate(ctx, t.ref())
			if collection != nil {
				group.Go(func() error { settle(t, c.send(ctx, collection, t)); return nil })
			} else if kind := t.GroupVersionKind().String(); err != nil {
				settle(t, err)
			} else {
				// The first of a kind speaks for all.
				if missing[kind] == nil {
					missing[kind] = c.whyMissing(ctx, t.ref())
				}
				settle(t, missing[kind])
			}
		}
		_ = group.Wait() // Each task holds its own error.
	}
}

func (c *cluster) send(ctx context.Context, collection dynamic.ResourceInterface, t *task) error {
	object := t.DeepCopy()
	// The request's path holds the namespace, where the kind has one.
	object.SetNamespace("")
	var old *unstructured.Unstructured
	if c.set != "" {
		var err error
		if old, err = collection.Get(ctx, t.GetName(), metav1.GetOptions{}); apierrors.IsNotFound(err) {
			old = nil
		} else if err != nil {
			return err
		}
		if old != nil && (t.Once || t.Shared && old.GetAnnotations()[madeBy] != c.set) {
			t.live = old
			return nil
		}
		if err := c.conflict(old); err != nil {
			return err
		}
		unstructured.RemoveNestedField(object.Object, "metadata", "annotations", madeBy)
		if old == nil || old.GetAnnotations()[madeBy] == c.set {
			annotations := map[string]string{madeBy: c.set}
			maps.Copy(annotations, object.GetAnnotations())
			object.SetAnnotations(annotations)
		}
	}
	live, err := c.write(ctx, collection, Object{Unstructured: object, Shared: t.Shared}, old)
	if err != nil {
		return err
	}
	if damage := damageOf(old, live); damage != "" && c.mended != nil {
		c.mended(t.ref().String(), damage)
	}
	if err := usable(t.ref(), live); err != nil {
		return err
	}
	t.live = live
	return nil
}

// fieldManager is the server's name for whoever applies.
func (c *cluster) fieldManager() string { return strings.TrimSuffix("leadline-"+c.set, "-") }

func usable(r ref, live *unstructured.Unstructured) error {
	if live.GetDeletionTimestamp() != nil {
		return reason.Waiting(CodePending, "%s is being deleted, and will be made again", r)
	}
	if r.Kind != crdKind {
		return nil
	}
	crd, err := readDefinition(live)
	if err != nil {
		return err
	}
	if names := meta.FindStatusCondition(crd.Status.Conditions, "NamesAccepted"); names != nil && names.Status == metav1.ConditionFalse {
		return reason.Blocked(CodeRefused, "CRD %s is refused: %s", r.Name, names.Message)
	}
	if !meta.IsStatusConditionTrue(crd.Status.Conditions, "Established") {
		return reason.Waiting(CodePending, "CRD %s is not established yet", r.Name)
	}
	return nil
}

// rootCause picks what to report: a namespace or CRD, since the rest may follow
// from it, or else what needs a person. Its detail lists them all.
func rootCause(left []*task) error {
	left = slices.DeleteFunc(left, func(t *task) bool { return t.cause == nil })
	var detail strings.Builder
	for _, t := range left {
		fmt.Fprintln(&detail, strings.TrimPrefix(t.Origin+": "+t.cause.Error(), ": "))
	}
	root := left[0]
	blocked := slices.IndexFunc(left, func(t *task) bool { return !t.waits() })
	if blocked >= 0 && (root.ref().stage() != stageFoundation || left[blocked].ref().stage() == stageFoundation) {
		root = left[blocked]
	}
	const maxDetail = 8 << 10
	return root.cause.WithDetail("%s", reason.Cut(strings.TrimSpace(detail.String()), maxDetail))
}
