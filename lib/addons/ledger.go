package addons

import (
	"cmp"
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"leadline/lib/kube"
	"leadline/lib/reason"
	"leadline/lib/stored"
)

const (
	inventoryKey = "inventory"
	witnessLabel = kube.Prefix + "witness-of"
)

// inventory is what the cluster remembers of a Set.
type inventory struct {
	// Digest is empty until the Set is applied and pruned in full.
	Digest string `json:"digest,omitempty"`
	// Objects are all that the Set may have made.
	Objects []ref `json:"objects"`
	// Witnessed is the number of owners of each namespace's witness.
	Witnessed map[string]int `json:"witnessed,omitempty"`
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
	stored *corev1.ConfigMap
}

func (l *ledger) name() string { return "leadline-inventory-" + l.set }

func (l *ledger) load(ctx context.Context) (inventory, error) {
	var last inventory
	entry, err := l.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, l.name(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return last, nil
	} else if err != nil {
		return last, l.cannot("read", err)
	}
	if l.stored = entry; entry.Data[inventoryKey] == "" {
		return last, nil
	}
	last, err = stored.Decode[inventory]("the inventory of "+l.set, []byte(entry.Data[inventoryKey]))
	if err != nil && !stored.TooNew(err) {
		return last, reason.Blocked(CodeInvalid, "an add-on inventory is damaged").
			WithFix("kubectl -n kube-system delete configmap %s", l.name()).WithDetail("%v", err)
	}
	return last, err
}

func (l *ledger) save(ctx context.Context, next inventory) error {
	data, err := stored.Encode(next)
	if err != nil {
		return l.cannot("encode", err)
	}
	configMaps := l.client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	update := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: l.name()}, Data: map[string]string{inventoryKey: string(data)}}
	switch {
	case l.stored == nil:
		l.stored, err = configMaps.Create(ctx, update, metav1.CreateOptions{})
	case !maps.Equal(l.stored.Data, update.Data):
		// With the version, a deposed leader cannot overwrite its successor's record.
		update.ResourceVersion = l.stored.ResourceVersion
		l.stored, err = configMaps.Update(ctx, update, metav1.UpdateOptions{})
	}
	return l.cannot("write", err)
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

func (l *ledger) witnesses(ctx context.Context, version string) ([]corev1.ConfigMap, error) {
	list, err := l.client.CoreV1().ConfigMaps("").List(ctx, metav1.ListOptions{LabelSelector: witnessLabel + "=" + l.set, ResourceVersion: version})
	if err != nil {
		return nil, l.cannot("check", err)
	}
	return list.Items, nil
}

// intact reports whether every object of the inventory is still there.
func (l *ledger) intact(ctx context.Context, last inventory) (bool, error) {
	witnesses, err := l.witnesses(ctx, kube.Recent)
	owners := map[string]int{}
	for _, witness := range witnesses {
		owners[witness.Namespace] = len(witness.OwnerReferences)
	}
	return err == nil && maps.Equal(owners, last.Witnessed), err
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
	old, err := l.witnesses(ctx, "")
	if err != nil {
		return nil, err
	}
	for _, witness := range old {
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
		witness := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Name: "leadline-witness-" + l.set, Labels: map[string]string{witnessLabel: l.set}, OwnerReferences: references,
		}}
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
