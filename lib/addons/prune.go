package addons

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
)

// pruner deletes what a Set has made and no longer lists, unless data would go with it.
type pruner struct {
	*cluster
	stale []ref
	// keep are the objects that it lists, as the server holds them.
	keep []*unstructured.Unstructured
	// spared are the stale objects that it has left in place.
	spared []spared
	// deleted are those that it has deleted.
	deleted []types.UID
	// dependents names, for each object whose deletion would cascade to data, that data. It is nil until it is needed.
	dependents map[types.UID]ref
}

// prune goes in the reverse of the order of applying.
func (p *pruner) prune(ctx context.Context, budget *loop.Budget) error {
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
func (p *pruner) pruneStage(ctx context.Context, current stage) (lingering *unstructured.Unstructured, err error) {
	for _, r := range p.stale {
		if r.stage() != current {
			continue
		}
		switch old, err := p.discard(ctx, r); {
		case err != nil && !apierrors.IsNotFound(err):
			return nil, causeOf(r, err).WithDetail("cannot prune %s: %v", r, err)
		case err == nil && old != nil && len(old.GetFinalizers()) > 0:
			lingering = old
		}
	}
	return lingering, nil
}

// discard returns the object as it was, or nil if it is none to delete.
func (p *pruner) discard(ctx context.Context, r ref) (*unstructured.Unstructured, error) {
	old, collection, err := p.fetch(ctx, r)
	if old == nil || err != nil {
		return nil, err
	}
	// The same object may still be listed, under another API version or spelling.
	if listed(p.keep, old.GetUID()) || old.GetAnnotations()[madeBy] != p.set || slices.ContainsFunc(p.spared, func(s spared) bool { return s.UID == old.GetUID() }) {
		return nil, nil
	}
	if err := p.checkUnused(r, old); err != nil || old.GetDeletionTimestamp() != nil {
		return old, err
	}
	switch why, err := p.whyToSpare(ctx, old); {
	case err != nil:
		return nil, reason.Waiting(CodePending, "%s stays until it is known what it holds: %v", r, err)
	case why != "":
		p.spared = append(p.spared, spared{ref: Object{Unstructured: old}.ref(), UID: old.GetUID(), Why: why})
		return nil, nil
	}
	err = collection.Delete(ctx, r.Name, metav1.DeleteOptions{
		Preconditions:     metav1.NewUIDPreconditions(string(old.GetUID())),
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if err == nil {
		p.deleted = append(p.deleted, old.GetUID())
	}
	return old, err
}

func listed(live []*unstructured.Unstructured, uid types.UID) bool {
	return slices.ContainsFunc(live, func(object *unstructured.Unstructured) bool { return object.GetUID() == uid })
}

// checkUnused refuses a namespace or a CRD whose deletion would take along an object that is still listed.
func (p *pruner) checkUnused(r ref, old *unstructured.Unstructured) error {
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
		name = "CRD " + r.Name
		holds = func(live *unstructured.Unstructured) bool { return live.GroupVersionKind().GroupKind() == crd.kind() }
	}
	if i := slices.IndexFunc(p.keep, holds); i >= 0 {
		return reason.Blocked(CodeRefused, "deleting %s would delete %s", name, Object{Unstructured: p.keep[i]}).WithFix("list both or neither")
	}
	return nil
}
