package addons

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"leadline/lib/base/reason"
)

// CodeEdited is a ConfigMap of a built-in add-on that someone has edited, and whose add-on fails.
const CodeEdited reason.Code = "addon-edited"

// Restore undoes the edits to a Set that this Keeper has found settled. It leaves the
// ConfigMaps and the StorageClasses, which people edit on purpose.
func (k *Keeper) Restore(ctx context.Context, name string) error {
	set, settled := k.settled[name]
	if !settled {
		return nil
	}
	delete(k.settled, name) // Once a hook is enough.
	objects, err := set.whole(ctx)
	if err != nil {
		return err
	}
	c, err := connect(k.Client, name)
	if err != nil {
		return err
	}
	c.mended = k.Mended
	_, err = c.apply(ctx, k.Wait, slices.DeleteFunc(objects, Object.editable))
	return err
}

// EditedConfigMap returns one of a Set's whose data is not what this Keeper was asked to apply, or nil.
func (k *Keeper) EditedConfigMap(ctx context.Context, name string) *corev1.ConfigMap {
	for _, want := range k.configurations[name] {
		if have, err := k.Client.CoreV1().ConfigMaps(want.Namespace).Get(ctx, want.Name, metav1.GetOptions{}); err == nil && !maps.Equal(have.Data, want.Data) {
			return have
		}
	}
	return nil
}

// remember keeps what Restore and EditedConfigMap need of a Set that is settled.
func (k *Keeper) remember(set Set) {
	if k.settled == nil {
		k.settled, k.configurations = map[string]Set{}, map[string][]*corev1.ConfigMap{}
	}
	k.settled[set.Name], k.configurations[set.Name] = set, nil
	for _, object := range set.Typed {
		if configMap, is := object.(*corev1.ConfigMap); is {
			k.configurations[set.Name] = append(k.configurations[set.Name], configMap)
		}
	}
}

// damageOf says what had happened to an object that an apply of the same Set has changed, or "" if it has not.
// A controller may write a workload's status at any moment, so its generation is what counts.
func damageOf(before, after *unstructured.Unstructured) string {
	switch {
	case before == nil:
		return "deleted"
	case before.GetGeneration() != after.GetGeneration(), after.GetGeneration() == 0 && after.GetKind() != "APIService" && before.GetResourceVersion() != after.GetResourceVersion():
		return "edited"
	}
	return ""
}
