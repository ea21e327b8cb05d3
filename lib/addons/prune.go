package addons

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"leadline/lib/patience"
	"leadline/lib/reason"
)

// pruner deletes what a Set has made and no longer lists.
type pruner struct {
	applier
	stale []ref
	// keep are the objects that it lists, as the server holds them.
	keep []*unstructured.Unstructured
}

// prune goes in the reverse of the order of applying.
func (p pruner) prune(ctx context.Context, budget *patience.Budget) error {
	// An operator must outlive its custom resources, or none would clear their finalizers.
	var lingering *unstructured.Unstructured
	var err error
	budget.Until(ctx, func() bool {
		lingering, err = p.pruneStage(ctx, stageCustom)
		return lingering == nil || err != nil
	})
	if err != nil {
		// A dead webhook or aggregated API fails its own resources for as long as it is registered.
		_, _ = p.pruneStage(ctx, stageAdmission)
		return err
	}
	if lingering != nil {
		return reason.Waiting(CodePending, "%s is being deleted, and waits for the finalizer %s",
			Object{Unstructured: lingering}, strings.Join(lingering.GetFinalizers(), ", "))
	}
	for current := stageAdmission; current >= stageFoundation && err == nil; current-- {
		_, err = p.pruneStage(ctx, current)
	}
	return err
}

// pruneStage returns one of the objects that a finalizer holds back, if there is any.
func (p pruner) pruneStage(ctx context.Context, current stage) (lingering *unstructured.Unstructured, err error) {
	for _, r := range p.stale {
		if r.stage() != current {
			continue
		}
		switch old, err := p.discard(ctx, r); {
		case err != nil && !apierrors.IsNotFound(err):
			return nil, judge(r, err).WithDetail("cannot prune %s: %v", r, err)
		case err == nil && old != nil && len(old.GetFinalizers()) > 0:
			lingering = old
		}
	}
	return lingering, nil
}

// discard returns the object as it was, or nil if it is none to delete.
func (p pruner) discard(ctx context.Context, r ref) (*unstructured.Unstructured, error) {
	collection, err := p.collectionOf(ctx, r)
	if collection == nil {
		return nil, err
	}
	old, err := collection.Get(ctx, r.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	// The same object may still be listed, under another API version or spelling.
	kept := slices.ContainsFunc(p.keep, func(live *unstructured.Unstructured) bool { return live.GetUID() == old.GetUID() })
	if kept || old.GetAnnotations()[madeBy] != p.set {
		return nil, nil
	}
	if err := p.checkUnused(r, old); err != nil || old.GetDeletionTimestamp() != nil {
		return old, err
	}
	return old, collection.Delete(ctx, r.Name, metav1.DeleteOptions{
		Preconditions:     metav1.NewUIDPreconditions(string(old.GetUID())),
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
}

// collectionOf returns nil for a kind that is unknown or cannot be applied, of which nothing was made.
func (p pruner) collectionOf(ctx context.Context, r ref) (dynamic.ResourceInterface, error) {
	collection, err := p.locate(ctx, r)
	if collection == nil && err == nil {
		collection, err = p.relocate(ctx, &r)
	}
	if cause := reason.Of(err); cause != nil && cause.Code == CodeRefused {
		return nil, nil
	}
	return collection, err
}

// checkUnused refuses a namespace or a CRD whose deletion would take along an object that is still listed.
func (p pruner) checkUnused(r ref, old *unstructured.Unstructured) error {
	if r.stage() != stageFoundation {
		return nil
	}
	name := r.String()
	holds := func(live *unstructured.Unstructured) bool { return live.GetNamespace() == r.Name }
	if r.Kind == crdKind {
		crd, err := readDefinition(old)
		if err != nil {
			return err
		}
		_, group, _ := strings.Cut(r.Name, ".")
		name = "CRD " + r.Name
		holds = func(live *unstructured.Unstructured) bool {
			return live.GroupVersionKind().Group == group && live.GetKind() == crd.Spec.Names.Kind
		}
	}
	if i := slices.IndexFunc(p.keep, holds); i >= 0 {
		return reason.Blocked(CodeRefused, "deleting %s would delete %s", name, Object{Unstructured: p.keep[i]}).WithFix("list both or neither")
	}
	return nil
}
