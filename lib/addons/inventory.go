package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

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
	ledgerLabel  = kube.Prefix + "ledger-of"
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

// ledger keeps one Set's inventory and witnesses, which are ConfigMaps.
//
// A witness is empty, and names the Set's objects as its owners. When one of them
// is deleted, Kubernetes' garbage collector strikes it from that list, so one read
// of the witnesses tells whether any is gone. An owner cannot be in another
// namespace, hence one witness in each.
type ledger struct {
	client *kube.Client
	set    string
	// stored is the inventory's ConfigMap, or nil if there is none.
	stored    *corev1.ConfigMap
	witnesses []corev1.ConfigMap
}

func (k *Keeper) open(ctx context.Context, set string) (*ledger, error) {
	l := &ledger{client: k.Client, set: set}
	if k.ledgers == nil {
		list, err := k.Client.CoreV1().ConfigMaps("").List(ctx, metav1.ListOptions{LabelSelector: ledgerLabel})
		if err != nil {
			return nil, l.cannot("read", err)
		}
		k.ledgers = list
	}
	for _, entry := range k.ledgers.Items {
		switch {
		case entry.Name == l.name() && entry.Namespace == metav1.NamespaceSystem:
			l.stored = &entry
		case entry.Name == l.witnessName():
			l.witnesses = append(l.witnesses, entry)
		}
	}
	return l, nil
}

func (l *ledger) name() string        { return "leadline-inventory-" + l.set }
func (l *ledger) witnessName() string { return "leadline-witness-" + l.set }

func (l *ledger) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{ledgerLabel: l.set}}
}

// inventory works a damaged one out again from the witnesses. What they do not name is never pruned.
func (l *ledger) inventory() (inventory, error) {
	if l.stored == nil {
		return inventory{}, nil
	}
	last, err := stored.Decode[inventory]("the inventory of "+l.set, []byte(l.stored.Data[inventoryKey]))
	if !stored.Damaged(err) {
		return last, err
	}
	for _, witness := range l.witnesses {
		for _, owner := range witness.OwnerReferences {
			last.Objects = append(last.Objects, ownerRef(witness.Namespace, owner))
		}
	}
	return last, nil
}

func (l *ledger) save(ctx context.Context, next inventory) error {
	data, err := stored.Encode(next)
	if err != nil {
		return l.cannot("encode", err)
	}
	configMaps := l.client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	update := &corev1.ConfigMap{ObjectMeta: l.meta(l.name()), Data: map[string]string{inventoryKey: string(data)}}
	switch {
	case l.stored == nil:
		if l.stored, err = configMaps.Create(ctx, update, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
			// Someone has taken its label off, or another leader has just made it.
			return l.relabel(ctx)
		}
	case !maps.Equal(l.stored.Data, update.Data):
		// With the version, a deposed leader cannot overwrite its successor's record.
		update.ResourceVersion = l.stored.ResourceVersion
		l.stored, err = configMaps.Update(ctx, update, metav1.UpdateOptions{})
	}
	return l.cannot("write", err)
}

// relabel has the next hook find the inventory.
func (l *ledger) relabel(ctx context.Context) error {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, ledgerLabel, l.set)
	_, err := l.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Patch(ctx, l.name(), types.MergePatchType, patch, metav1.PatchOptions{})
	return l.cannot("write", cmp.Or(err, errors.New("it has just been found")))
}

func (l *ledger) remove(ctx context.Context) error {
	return l.cannot("delete", l.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).
		Delete(ctx, l.name(), *metav1.NewRVDeletionPrecondition(l.stored.ResourceVersion)))
}

func (l *ledger) cannot(verb string, err error) error {
	if err == nil {
		return nil
	}
	return reason.Waiting(CodePending, "cannot %s the inventory of %s: %v", verb, l.set, err).WithDetail("%v", err)
}

// intact reports whether every object of the inventory is still there.
func (l *ledger) intact(last inventory) bool {
	owners := map[string]int{}
	for _, witness := range l.witnesses {
		owners[witness.Namespace] = len(witness.OwnerReferences)
	}
	return maps.Equal(owners, last.Witnessed)
}

// witness makes the witnesses name exactly these objects.
func (l *ledger) witness(ctx context.Context, live []*unstructured.Unstructured) (map[string]int, error) {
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
	for _, witness := range l.witnesses {
		if owners[witness.Namespace] != nil {
			continue
		}
		err := l.client.CoreV1().ConfigMaps(witness.Namespace).Delete(ctx, witness.Name, metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, l.cannot("tidy", err)
		}
	}
	counts := map[string]int{}
	for namespace, references := range owners {
		configMaps := l.client.CoreV1().ConfigMaps(namespace)
		witness := &corev1.ConfigMap{ObjectMeta: l.meta(l.witnessName())}
		witness.OwnerReferences = references
		written, err := configMaps.Update(ctx, witness, metav1.UpdateOptions{})
		if apierrors.IsNotFound(err) {
			written, err = configMaps.Create(ctx, witness, metav1.CreateOptions{})
		}
		if err != nil {
			return nil, judge(ref{Kind: "ConfigMap", Namespace: namespace, Name: witness.Name}, err)
		}
		counts[namespace] = len(written.OwnerReferences)
	}
	return counts, nil
}
