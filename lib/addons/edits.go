package addons

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/kube"
)

const (
	// CodeConflict is an object that two sets name.
	CodeConflict reason.Code = "addon-conflict"
	// CodeReplaced is an edit of one of the charm's objects that had to give way, and of which a copy is kept.
	CodeReplaced reason.Code = "addon-edit-replaced"
)

const (
	// appliedAnnotation holds the digest of an editable object as the charm last applied it.
	appliedAnnotation = kube.Prefix + "applied"
	// editsName is the ConfigMap in kube-system with the copies.
	editsName = "leadline-edits"
)

var notInKey = regexp.MustCompile(`[^-.\w]`)

// claims reads from the inventories which Sets, other than one, list each object.
func (k *Keeper) claims(other string) map[ref][]string {
	claims := map[ref][]string{}
	for _, entry := range k.configMaps.Items {
		set := entry.Labels[recordLabel]
		if text, has := entry.Data[inventoryKey]; has && set != other {
			// One that cannot be read is worked out again by its own Set.
			listed, _ := stored.Decode[inventory](set, []byte(text))
			for _, object := range listed.Objects {
				claims[object.identity()] = append(claims[object.identity()], set)
			}
		}
	}
	return claims
}

// conflict refuses an object that another Set has made and still lists.
func (c *cluster) conflict(old *unstructured.Unstructured) error {
	if old == nil {
		return nil
	}
	object, maker := Object{Unstructured: old}, old.GetAnnotations()[madeBy]
	switch {
	case !slices.Contains(c.claims[object.ref().identity()], maker):
		return nil
	case maker == Resource:
		return reason.Blocked(CodeConflict, "%s is in both %s and the built-in %s", object, Resource, c.set).WithFix("drop it, or turn that off")
	}
	return reason.Blocked(CodeConflict, "%s is in both %s and the built-in %s", object, c.set, maker).WithFix("drop it, and use the options")
}

// editable reports whether people edit objects of this kind on purpose.
func (o Object) editable() bool { return o.GetKind() == "ConfigMap" || o.GetKind() == "StorageClass" }

// write applies an object. Where someone has edited one of the charm's own, an editable one stays
// as it is until the charm has a change of its own for it, and what must give way is copied first.
func (c *cluster) write(ctx context.Context, collection dynamic.ResourceInterface, o Object, old *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	ours := c.set != "" && c.set != Resource
	apply := func(force bool) (*unstructured.Unstructured, error) {
		return collection.Apply(ctx, o.GetName(), o.Unstructured, metav1.ApplyOptions{FieldManager: c.fieldManager(), Force: force})
	}
	if ours && o.editable() {
		data, err := json.Marshal(o.Object)
		if err != nil {
			return nil, err
		}
		digest := fmt.Sprintf("%.8x", sha256.Sum256(data))
		if err := unstructured.SetNestedField(o.Object, digest, "metadata", "annotations", appliedAnnotation); err != nil {
			return nil, err
		}
	}
	live, err := apply(!ours || old == nil)
	switch {
	case !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict):
		return live, err
	case o.Shared, o.editable() && old.GetAnnotations()[appliedAnnotation] == o.GetAnnotations()[appliedAnnotation]:
		return old, nil
	case c.mended == nil || o.editable(): // A repair is told of as one.
		if err := c.keepCopy(ctx, old, err); err != nil {
			return nil, reason.Waiting(CodePending, "%s was edited, and no copy can be kept: %v", Object{Unstructured: old}, err)
		}
	}
	return apply(true)
}

func (c *cluster) keepCopy(ctx context.Context, edited *unstructured.Unstructured, conflict error) error {
	edited = edited.DeepCopy()
	edited.SetManagedFields(nil)
	delete(edited.Object, "status")
	if edited.GetKind() == "Secret" {
		delete(edited.Object, "data") // More people may read a ConfigMap.
		edited.SetAnnotations(nil)
	}
	text, err := yaml.Marshal(edited.Object)
	if err != nil {
		return err
	}
	key := notInKey.ReplaceAllString(strings.Join([]string{edited.GetKind(), edited.GetName(), edited.GetResourceVersion()}, "_"), "-") + ".yaml"
	copies := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: editsName, Labels: map[string]string{recordLabel: "edits"}},
		Data:       map[string]string{key: "# " + strings.ReplaceAll(conflict.Error(), "\n", "\n# ") + "\n" + string(text)},
	}
	configMaps := c.client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	if _, err := configMaps.Create(ctx, copies, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return err
	}
	patch, err := json.Marshal(copies)
	if err == nil {
		_, err = configMaps.Patch(ctx, editsName, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}

// Replaced returns a note of the edits that have had to give way, until someone deletes their copies.
func (k *Keeper) Replaced(ctx context.Context) error {
	if err := k.list(ctx); err != nil {
		return reason.Waiting(CodePending, "cannot read the add-ons' inventories: %v", err)
	}
	for _, entry := range k.configMaps.Items {
		if entry.Namespace == metav1.NamespaceSystem && entry.Name == editsName && len(entry.Data) > 0 {
			keys := slices.Sorted(maps.Keys(entry.Data))
			parts := append(strings.Split(keys[0], "_"), "")
			return reason.Note(CodeReplaced, "replaced an edit of %s %s", parts[0], parts[1]).WithFix("see ConfigMap kube-system/%s", editsName).
				WithDetail("It holds %s. Say with the options what you need of these, and then delete it.", strings.Join(keys, ", "))
		}
	}
	return nil
}
