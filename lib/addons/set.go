package addons

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"leadline/lib/kube"
	"leadline/lib/patience"
	"leadline/lib/reason"
)

// Set is a group of objects that is kept applied as a whole.
type Set struct {
	// Name is a DNS label, and the same for the life of the cluster.
	Name    string
	Objects []Object
}

// Apply makes the cluster hold the Set, and then deletes what the Set made
// earlier and no longer lists. When the Set is the one last applied and none of
// it has been deleted, it makes two reads and no write.
func Apply(ctx context.Context, client *kube.Client, budget *patience.Budget, set Set) error {
	if problems := validation.IsDNS1123Label(set.Name); len(problems) > 0 {
		return fmt.Errorf("cannot name add-ons %q: %s", set.Name, problems[0])
	}
	objects, err := arrange(set.Objects)
	if err != nil {
		return err
	}
	digest, err := digestOf(objects)
	if err != nil {
		return err
	}
	book := &ledger{client: client, set: set.Name}
	last, err := book.load(ctx)
	if err != nil {
		return err
	}
	if len(objects) == 0 && book.stored == nil {
		return nil
	}
	if last.Digest == digest {
		if intact, err := book.intact(ctx, last); intact || err != nil {
			return err
		}
	}

	wanted := make([]ref, len(objects))
	for i, object := range objects {
		wanted[i] = object.ref()
	}
	stale := slices.DeleteFunc(last.Objects, func(r ref) bool { return slices.Contains(wanted, r) })
	// Recorded first, so that a hook killed half way leaves nothing untracked.
	if err := book.save(ctx, inventory{Objects: slices.Concat(wanted, stale)}); err != nil {
		return err
	}
	c, err := connect(client)
	if err != nil {
		return err
	}
	a := applier{cluster: c, set: set.Name}
	live, err := a.apply(ctx, budget, objects)
	if err != nil {
		return err
	}
	if err := a.prune(ctx, stale, live); err != nil {
		return err
	}
	witnessed, err := book.witness(ctx, live)
	if err != nil {
		return err
	}
	if len(objects) == 0 {
		return book.remove(ctx)
	}
	return book.save(ctx, inventory{Digest: digest, Objects: wanted, Witnessed: witnessed})
}

func digestOf(objects []Object) (string, error) {
	hash := sha256.New()
	for _, object := range objects {
		if err := json.NewEncoder(hash).Encode(object.Object); err != nil {
			return "", fmt.Errorf("cannot encode %s: %w", object, err)
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

// prune deletes in the reverse of the order of applying.
func (a applier) prune(ctx context.Context, stale []ref, keep []*unstructured.Unstructured) error {
	slices.SortStableFunc(stale, func(a, b ref) int { return cmp.Compare(b.stage(), a.stage()) })
	for _, r := range stale {
		if err := a.discard(ctx, r, keep); err != nil && !apierrors.IsNotFound(err) {
			return judge(r, err).WithDetail("cannot prune %s: %v", r, err)
		}
	}
	return nil
}

func (a applier) discard(ctx context.Context, r ref, keep []*unstructured.Unstructured) error {
	collection, err := a.locate(ctx, r)
	if collection == nil && err == nil {
		collection, err = a.relocate(ctx, &r)
	}
	if collection == nil {
		// Nothing was made of a kind that is unknown, or that cannot be applied.
		if cause := reason.Of(err); cause != nil && cause.Code == CodeRefused {
			return nil
		}
		return err
	}
	old, err := collection.Get(ctx, r.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	// The same object may still be listed, under another API version or spelling.
	kept := slices.ContainsFunc(keep, func(live *unstructured.Unstructured) bool { return live.GetUID() == old.GetUID() })
	if kept || old.GetAnnotations()[madeBy] != a.set {
		return nil
	}
	return collection.Delete(ctx, r.Name, metav1.DeleteOptions{
		Preconditions:     metav1.NewUIDPreconditions(string(old.GetUID())),
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
}
