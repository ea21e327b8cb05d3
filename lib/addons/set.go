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

	"leadline/lib/base/loop"
	"leadline/lib/kube"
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
	Client *kube.Client
	Wait   *loop.Budget
	// ledgers are those of all Sets, or nil if they have not been read since the last change.
	ledgers *corev1.ConfigMapList
	// spared is what each Set has left in place.
	spared map[string][]spared
}

// Apply makes the cluster hold the Set, and then deletes what the Set made
// earlier and no longer lists. What holds data stays, and Spared names it.
func (k *Keeper) Apply(ctx context.Context, set Set) error {
	book, last, settled, err := k.compare(ctx, set)
	if err != nil {
		return err
	}
	if settled && len(last.Spared) == 0 {
		return nil
	}
	c, err := connect(k.Client)
	if err != nil {
		return err
	}
	next := last
	if !settled {
		k.ledgers = nil
		if next, err = k.replace(ctx, applier{cluster: c, set: set.Name}, book, last, set); err != nil {
			return err
		}
	}
	next.Spared = c.stillSpared(ctx, set.Name, next.Spared)
	k.noteSpared(set.Name, next.Spared)
	if settled && len(next.Spared) == len(last.Spared) {
		return nil
	}
	k.ledgers = nil
	if len(next.Objects)+len(next.Spared) == 0 {
		return book.remove(ctx)
	}
	return book.save(ctx, next)
}

// Settled reports whether Apply would apply and delete nothing.
func (k *Keeper) Settled(ctx context.Context, set Set) bool {
	_, _, settled, err := k.compare(ctx, set)
	return settled && err == nil
}

func (k *Keeper) compare(ctx context.Context, set Set) (book *ledger, last inventory, settled bool, err error) {
	if problems := validation.IsDNS1123Label(set.Name); len(problems) > 0 {
		return nil, last, false, fmt.Errorf("cannot name add-ons %q: %s", set.Name, problems[0])
	}
	digest, err := set.digest()
	if err != nil {
		return nil, last, false, err
	}
	if book, err = k.open(ctx, set.Name); err != nil {
		return nil, last, false, err
	}
	last, err = book.inventory()
	return book, last, len(set.Objects)+len(set.Typed) == 0 && book.stored == nil || last.Digest == digest && book.intact(last), err
}

// replace takes the cluster from an inventory to the Set, and returns the inventory to save.
func (k *Keeper) replace(ctx context.Context, a applier, book *ledger, last inventory, set Set) (next inventory, err error) {
	objects, err := set.arranged()
	if err != nil {
		return next, err
	}
	next.Objects = make([]ref, len(objects))
	for i, object := range objects {
		next.Objects[i] = object.ref()
	}
	stale := slices.DeleteFunc(last.Objects, func(r ref) bool { return slices.Contains(next.Objects, r) })
	// Recorded first, so that a hook killed half way leaves nothing untracked.
	if err := book.save(ctx, inventory{Objects: slices.Concat(next.Objects, stale), Spared: last.Spared}); err != nil {
		return next, err
	}
	live, err := a.apply(ctx, k.Wait, objects)
	if err != nil {
		return next, err
	}
	p := pruner{applier: a, stale: stale, keep: live, spared: slices.DeleteFunc(last.Spared, func(s spared) bool { return listed(live, s.UID) })}
	if err := p.prune(ctx, k.Wait); err != nil {
		return next, err
	}
	next.Spared = p.spared
	if next.Witnessed, err = book.witness(ctx, live); err != nil {
		return next, err
	}
	next.Digest, err = set.digest()
	return next, err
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
