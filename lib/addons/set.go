package addons

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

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
	// Deferred are yet more, which are read only when the Set is to be applied.
	Deferred Deferred
}

// Deferred are objects that take long to come by.
type Deferred struct {
	// Digest changes whenever they would, and is not empty if there are any.
	Digest string
	Read   func(context.Context) ([]Object, error)
}

// whole returns the objects by stage, the deferred ones too.
func (s Set) whole(ctx context.Context) ([]Object, error) {
	if s.Deferred.Read != nil {
		more, err := s.Deferred.Read(ctx)
		if err != nil {
			return nil, err
		}
		s.Objects = slices.Concat(s.Objects, more)
	}
	return s.arrange()
}

// Keeper keeps Sets applied, during one hook. While each is the one last applied
// and none of it has been deleted, it makes one read for them all, and no write.
type Keeper struct {
	Client *kube.Client
	Wait   *loop.Budget
	// Mended, if set, hears of each object that is put back, and whether it had been "deleted" or "edited". Any goroutine may call it.
	Mended func(object, damage string)
	// configMaps are the inventories and witnesses of all Sets, or nil if they have not been read since the last change.
	configMaps *corev1.ConfigMapList
	// spared is what each Set has left in place.
	spared map[string][]spared
	// settled are the Sets that needed no apply, and configurations their ConfigMaps.
	settled        map[string]Set
	configurations map[string][]*corev1.ConfigMap
}

// Apply makes the cluster hold the Set, and then deletes what the Set made
// earlier and no longer lists. What holds data stays, and Spared names it.
func (k *Keeper) Apply(ctx context.Context, set Set) error {
	digest, err := set.Digest()
	if err != nil {
		return err
	}
	r, err := k.read(ctx, set.Name, digest)
	if err != nil {
		return err
	}
	if r.settled {
		k.remember(set)
	}
	return k.keep(ctx, r, set)
}

// Holds reports whether the cluster holds all of the Set that has this name and Digest.
// If so it does what is left of Apply, and the caller need not read the Set.
func (k *Keeper) Holds(ctx context.Context, name, digest string) (bool, error) {
	r, err := k.read(ctx, name, digest)
	if err != nil || !r.settled {
		return false, err
	}
	return true, k.keep(ctx, r, Set{Name: name})
}

// keep needs only the Set's name if its record is settled.
func (k *Keeper) keep(ctx context.Context, r *record, set Set) error {
	if r.settled && len(r.last.Spared) == 0 {
		return nil
	}
	c, err := connect(k.Client, set.Name)
	if err != nil {
		return err
	}
	next := r.last
	if !r.settled {
		c.claims, k.configMaps = k.claims(set.Name), nil
		if r.last.Digest == r.digest {
			c.mended = k.Mended // The Set is the same, so whatever changes had been damaged.
		}
		if next, err = c.replace(ctx, k.Wait, r, set); err != nil {
			return err
		}
	}
	next.Spared = c.stillSpared(ctx, next.Spared)
	if k.spared == nil {
		k.spared = map[string][]spared{}
	}
	k.spared[set.Name] = next.Spared
	if r.settled && len(next.Spared) == len(r.last.Spared) {
		return nil
	}
	k.configMaps = nil
	if len(next.Objects)+len(next.Spared) == 0 {
		return r.remove(ctx)
	}
	return r.save(ctx, next)
}

// replace takes the cluster from the last inventory to the Set, and returns the inventory to save.
func (c *cluster) replace(ctx context.Context, budget *loop.Budget, r *record, set Set) (next inventory, err error) {
	objects, err := set.whole(ctx)
	if err != nil {
		return next, err
	}
	next = inventory{Digest: r.digest, Objects: make([]ref, len(objects))}
	for i, object := range objects {
		next.Objects[i] = object.ref()
	}
	stale := slices.DeleteFunc(r.last.Objects, func(old ref) bool { return slices.Contains(next.Objects, old) })
	// Recorded first, so that a hook killed half way leaves nothing untracked.
	if err := r.save(ctx, inventory{Objects: slices.Concat(next.Objects, stale), Spared: r.last.Spared}); err != nil {
		return next, err
	}
	live, err := c.apply(ctx, budget, objects)
	if err != nil {
		return next, err
	}
	// A shared object that another has made stays theirs.
	next.Objects = nil
	for i, object := range objects {
		if !object.Shared || live[i].GetAnnotations()[madeBy] == set.Name {
			next.Objects = append(next.Objects, object.ref())
		}
	}
	p := pruner{cluster: c, stale: stale, keep: live, spared: slices.DeleteFunc(r.last.Spared, func(s spared) bool { return listed(live, s.UID) })}
	if err := p.prune(ctx, budget); err != nil {
		return next, err
	}
	next.Spared = p.spared
	next.Witnessed, err = r.witness(ctx, live)
	return next, err
}

// Digest changes whenever the Set does. It sums typed objects as protobuf, since converting them would take much of a settled hook's time.
func (s Set) Digest() (string, error) {
	all := slices.Clone(s.Typed)
	for _, object := range s.Objects {
		all = append(all, object.Unstructured)
	}
	hash := sha256.New()
	fmt.Fprint(hash, s.Deferred.Digest)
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
