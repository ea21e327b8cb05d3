package addons

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"leadline/lib/kube"
	"leadline/lib/patience"
)

// Set is a group of objects that is kept applied as a whole.
type Set struct {
	// Name is a DNS label, and the same for the life of the cluster.
	Name    string
	Objects []Object
	// Typed are more objects, of the built-in kinds. They need no TypeMeta.
	Typed []runtime.Object
}

// Keeper keeps Sets applied, during one hook. While each is the one last applied
// and none of it has been deleted, it makes one read for them all, and no write.
type Keeper struct {
	Client   *kube.Client
	Patience *patience.Budget
	// ledgers are those of all Sets, or nil if they have not been read since the last change.
	ledgers *corev1.ConfigMapList
}

// Apply makes the cluster hold the Set, and then deletes what the Set made
// earlier and no longer lists.
func (k *Keeper) Apply(ctx context.Context, set Set) error {
	if problems := validation.IsDNS1123Label(set.Name); len(problems) > 0 {
		return fmt.Errorf("cannot name add-ons %q: %s", set.Name, problems[0])
	}
	digest, err := set.digest()
	if err != nil {
		return err
	}
	book, err := k.open(ctx, set.Name)
	if err != nil {
		return err
	}
	last, err := book.inventory()
	if err != nil {
		return err
	}
	if len(set.Objects)+len(set.Typed) == 0 && book.stored == nil || last.Digest == digest && book.intact(last) {
		return nil
	}
	k.ledgers = nil
	objects, err := set.arranged()
	if err != nil {
		return err
	}
	return k.replace(ctx, book, last, objects, digest)
}

// replace takes the cluster from an inventory to these objects.
func (k *Keeper) replace(ctx context.Context, book *ledger, last inventory, objects []Object, digest string) error {
	wanted := make([]ref, len(objects))
	for i, object := range objects {
		wanted[i] = object.ref()
	}
	stale := slices.DeleteFunc(last.Objects, func(r ref) bool { return slices.Contains(wanted, r) })
	// Recorded first, so that a hook killed half way leaves nothing untracked.
	if err := book.save(ctx, inventory{Objects: slices.Concat(wanted, stale)}); err != nil {
		return err
	}
	c, err := connect(k.Client)
	if err != nil {
		return err
	}
	a := applier{cluster: c, set: book.set}
	live, err := a.apply(ctx, k.Patience, objects)
	if err != nil {
		return err
	}
	if err := (pruner{applier: a, stale: stale, keep: live}).prune(ctx, k.Patience); err != nil {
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

func (s Set) arranged() ([]Object, error) {
	converted, err := fromObjects(s.Typed...)
	if err != nil {
		return nil, err
	}
	return arrange(slices.Concat(s.Objects, converted))
}

// digest sums typed objects as protobuf, since converting them would take much of a settled hook's time.
func (s Set) digest() (string, error) {
	all := slices.Clone(s.Typed)
	for _, object := range s.Objects {
		all = append(all, object.Unstructured)
	}
	hash := sha256.New()
	for _, object := range all {
		var data []byte
		var err error
		if message, typed := object.(interface{ Marshal() ([]byte, error) }); typed {
			data, err = message.Marshal()
		} else {
			data, err = json.Marshal(object)
		}
		if err != nil {
			return "", fmt.Errorf("cannot encode the add-ons %s: %w", s.Name, err)
		}
		fmt.Fprintf(hash, "%T %d %s", object, len(data), data)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}
