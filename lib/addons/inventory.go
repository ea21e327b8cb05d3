package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/kube"
)

const (
	inventoryKey = "inventory"
	recordLabel  = kube.LedgerLabel
)

// inventory is what the cluster remembers of a Set.
type inventory struct {
	// Digest is empty until the Set is applied and pruned in full.
	Digest string `json:"digest,omitempty"`
	// Objects are all that the Set may have made.
	Objects []ref `json:"objects"`
	// Witnessed is the number of owners of each namespace's witness.
	Witnessed map[string]int `json:"witnessed,omitempty"`
	// Spared are no longer in the Set, and only a person deletes them.
	Spared []spared `json:"spared,omitempty"`
}

// record is one Set's inventory and witnesses, which are ConfigMaps.
//
// A witness is empty, and names the Set's objects as its owners. When one of them
// is deleted, Kubernetes' garbage collector strikes it from that list, so one read
// of the witnesses tells whether any is gone. An owner cannot be in another
// namespace, hence one witness in each.
type record struct {
	client *kube.Client
	set    string
	// stored is the inventory's ConfigMap, or nil if there is none.
	stored    *corev1.ConfigMap
	witnesses []corev1.ConfigMap
	last      inventory
	// digest is that of the Set as it is now.
	digest string
	// settled is set if that is the Set last applied, and none of it has been deleted.
	settled bool
}

func (k *Keeper) read(ctx context.Context, set, digest string) (r *record, err error) {
	r = &record{client: k.Client, set: set, digest: digest}
	if err := k.list(ctx); err != nil {
		return nil, r.cannot("read", err)
	}
	owners := map[string]int{}
	for _, entry := range k.configMaps.Items {
		switch {
		case entry.Name == r.name() && entry.Namespace == metav1.NamespaceSystem:
			r.stored = &entry
		case entry.Name == r.witnessName():
			r.witnesses, owners[entry.Namespace] = append(r.witnesses, entry), len(entry.OwnerReferences)
		}
	}
	if r.stored == nil {
		empty, err := Set{}.Digest()
		r.settled = digest == empty
		return r, err
	}
	r.last, err = r.inventory()
	r.settled = r.last.Digest == r.digest && maps.Equal(owners, r.last.Witnessed)
	if r.settled && set == Resource {
		// An earlier charm let the operator's set take the others' objects.
		claims := k.claims(set)
		r.settled = !slices.ContainsFunc(r.last.Objects, func(object ref) bool { return len(claims[object.identity()]) > 0 })
	}
	return r, err
}

func (k *Keeper) list(ctx context.Context) error {
	if k.configMaps != nil {
		return nil
	}
	list, err := k.Client.CoreV1().ConfigMaps("").List(ctx, metav1.ListOptions{LabelSelector: recordLabel})
	if err == nil {
		k.configMaps = list
	}
	return err
}

func (r *record) name() string        { return "leadline-inventory-" + r.set }
func (r *record) witnessName() string { return "leadline-witness-" + r.set }

func (r *record) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{recordLabel: r.set}}
}

// inventory works a damaged one out again from the witnesses. What they do not name is never pruned.
func (r *record) inventory() (inventory, error) {
	last, err := stored.Decode[inventory]("the inventory of "+r.set, []byte(r.stored.Data[inventoryKey]))
	if !stored.Damaged(err) {
		return last, err
	}
	for _, witness := range r.witnesses {
		for _, owner := range witness.OwnerReferences {
			last.Objects = append(last.Objects, ownerRef(witness.Namespace, owner))
		}
	}
	return last, nil
}

func (r *record) save(ctx context.Context, next inventory) error {
	data, err := stored.Encode(next)
	if err != nil {
		return r.cannot("encode", err)
	}
	configMaps := r.client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	update := &corev1.ConfigMap{ObjectMeta: r.meta(r.name()), Data: map[string]string{inventoryKey: string(data)}}
	switch {
	case r.stored == nil:
		if r.stored, err = configMaps.Create(ctx, update, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
			// Someone has taken its label off, or another leader has just made it.
			return r.relabel(ctx)
		}
	case !maps.Equal(r.stored.Data, update.Data):
		// With the version, a deposed leader cannot overwrite its successor's record.
		update.ResourceVersion = r.stored.ResourceVersion
		r.stored, err = configMaps.Update(ctx, update, metav1.UpdateOptions{})
	}
	return r.cannot("write", err)
}

// relabel has the next hook find the inventory.
func (r *record) relabel(ctx context.Context) error {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, recordLabel, r.set)
	_, err := r.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Patch(ctx, r.name(), types.MergePatchType, patch, metav1.PatchOptions{})
	return r.cannot("write", cmp.Or(err, errors.New("it has just been found")))
}

func (r *record) remove(ctx context.Context) error {
	return r.cannot("delete", r.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).
		Delete(ctx, r.name(), *metav1.NewRVDeletionPrecondition(r.stored.ResourceVersion)))
}

func (r *record) cannot(verb string, err error) error {
	if err == nil {
		return nil
	}
	return reason.Waiting(CodePending, "cannot %s the inventory of %s: %v", verb, r.set, err).WithDetail("%v", err)
}

// witness makes the witnesses name exactly these objects.
func (r *record) witness(ctx context.Context, live []*unstructured.Unstructured) (map[string]int, error) {
	owners := map[string][]metav1.OwnerReference{}
	for _, object := range live {
		// A Job that deletes itself would run again in every hook.
		if _, expires, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "ttlSecondsAfterFinished"); expires || object.GetUID() == "" {
			continue
		}
		namespace := cmp.Or(object.GetNamespace(), metav1.NamespaceSystem)
		owners[namespace] = append(owners[namespace], metav1.OwnerReference{
			APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Name: object.GetName(), UID: object.GetUID(),
		})
	}
	for _, witness := range r.witnesses {
		if owners[witness.Namespace] != nil {
			continue
		}
		err := r.client.CoreV1().ConfigMaps(witness.Namespace).Delete(ctx, witness.Name, metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, r.cannot("tidy", err)
		}
	}
	counts := map[string]int{}
	for namespace, references := range owners {
		configMaps := r.client.CoreV1().ConfigMaps(namespace)
		witness := &corev1.ConfigMap{ObjectMeta: r.meta(r.witnessName())}
		witness.OwnerReferences = references
		written, err := configMaps.Update(ctx, witness, metav1.UpdateOptions{})
		if apierrors.IsNotFound(err) {
			written, err = configMaps.Create(ctx, witness, metav1.CreateOptions{})
		}
		if err != nil {
			return nil, causeOf(ref{Kind: "ConfigMap", Namespace: namespace, Name: witness.Name}, err)
		}
		counts[namespace] = len(written.OwnerReferences)
	}
	return counts, nil
}
