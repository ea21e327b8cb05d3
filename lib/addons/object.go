// Package addons reads Kubernetes manifests and keeps them applied, in whatever
// order they were written.
package addons

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"leadline/lib/base/reason"
)

// Object is one Kubernetes resource.
type Object struct {
	*unstructured.Unstructured
	// Origin says where it was read, and is empty for a typed object.
	Origin string
	// Shared is set on one that others may bring too. It is then made if it is missing, and never taken from them.
	Shared bool
	// Once is set on one that is made if it is missing, and never changed.
	Once bool
}

// String names the object as a status does, such as "Service kube-system/kube-dns".
func (o Object) String() string { return o.ref().String() }

// FromTyped converts an object of a built-in kind.
func FromTyped(typed runtime.Object) (Object, error) {
	kinds, _, err := scheme.Scheme.ObjectKinds(typed)
	if err != nil {
		return Object{}, err
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed.DeepCopyObject())
	if err != nil {
		return Object{}, err
	}
	fields["apiVersion"], fields["kind"] = kinds[0].ToAPIVersionAndKind()
	return newObject(fields, "")
}

// newObject checks what every object needs, and drops what only a server may
// set, so that the output of `kubectl get -o yaml` can be applied.
func newObject(fields map[string]any, origin string) (Object, error) {
	for _, field := range []string{"apiVersion", "kind", "metadata.name"} {
		value, _, _ := unstructured.NestedFieldNoCopy(fields, strings.Split(field, ".")...)
		if value == nil || value == "" {
			return Object{}, errors.New("no " + field)
		}
		if _, ok := value.(string); !ok {
			return Object{}, errors.New(field + " is not text; put it in quotes")
		}
	}
	delete(fields, "status")
	for _, field := range []string{"creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"} {
		unstructured.RemoveNestedField(fields, "metadata", field)
	}
	o := Object{Unstructured: &unstructured.Unstructured{Object: fields}, Origin: origin}
	return o, o.validate()
}

// validate refuses what the accessors of Unstructured would silently read as empty.
func (o Object) validate() error {
	if version, err := schema.ParseGroupVersion(o.GetAPIVersion()); err != nil || version.Version == "" {
		return fmt.Errorf("%q is no apiVersion", o.GetAPIVersion())
	}
	metadata, _ := o.Object["metadata"].(map[string]any)
	if namespace := metadata["namespace"]; namespace != nil && namespace != o.GetNamespace() {
		return errors.New("metadata.namespace is not text; put it in quotes")
	}
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(metadata, field); err != nil {
			return fmt.Errorf("a value in metadata.%s is not text; put it in quotes", field)
		}
	}
	kind := o.GroupVersionKind()
	for _, name := range []string{kind.Group, kind.Version, o.GetNamespace(), o.GetName()} {
		if problems := content.IsPathSegmentName(name); len(problems) > 0 {
			return fmt.Errorf("the name %q %s", name, problems[0])
		}
	}
	return nil
}

// ref is enough to find an object again.
type ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

func (o Object) ref() ref {
	return ref{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
}

// ownerRef finds an owner of an object in a namespace. Where its kind has no namespaces, that is ignored.
func ownerRef(namespace string, owner metav1.OwnerReference) ref {
	return ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: namespace, Name: owner.Name}
}

func (r ref) kind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind)
}

// identity is the same under any API version, and whether or not the default namespace is named.
func (r ref) identity() ref {
	r.APIVersion, r.Namespace = r.kind().Group, cmp.Or(r.Namespace, metav1.NamespaceDefault)
	return r
}

func (r ref) String() string { return r.Kind + " " + strings.TrimPrefix(r.Namespace+"/"+r.Name, "/") }

// stage orders objects. Those of one stage do not need each other.
type stage int

const (
	stageFoundation stage = iota // namespaces and CRDs
	stageSupport                 // what a pod must find when it is created
	stageWorkload
	stageAdmission // could refuse the very workloads that serve it
	stageCustom
)

const crdKind = "CustomResourceDefinition"

func (r ref) stage() stage {
	switch group := r.kind().Group; {
	case group == "" && r.Kind == "Namespace", group == crdResource().Group:
		return stageFoundation
	case group == "admissionregistration.k8s.io", group == "apiregistration.k8s.io":
		return stageAdmission
	case !scheme.Scheme.IsGroupRegistered(group):
		return stageCustom
	case group == "apps", group == "batch", r.Kind == "Pod":
		return stageWorkload
	}
	return stageSupport
}

// arrange returns the objects by stage, each once.
func (s Set) arrange() ([]Object, error) {
	objects := slices.Clone(s.Objects)
	for _, typed := range s.Typed {
		object, err := FromTyped(typed)
		if err != nil {
			return nil, fmt.Errorf("cannot convert a %T: %w", typed, err)
		}
		objects = append(objects, object)
	}
	var arranged []Object
	seen := map[ref]Object{}
	for _, o := range objects {
		key := o.ref().identity()
		first, twice := seen[key]
		if !twice {
			seen[key], arranged = o, append(arranged, o)
		} else if !reflect.DeepEqual(first.Object, o.Object) {
			return nil, reason.Blocked(CodeInvalid, "%s is given twice, differently", o).
				WithFix("keep one").WithDetail("%s\n%s", first.Origin, o.Origin)
		}
	}
	slices.SortStableFunc(arranged, func(a, b Object) int { return cmp.Compare(a.ref().stage(), b.ref().stage()) })
	return arranged, nil
}
