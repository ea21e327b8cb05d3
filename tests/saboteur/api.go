package saboteur

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
)

// API is the cluster's own objects: those of no namespace, of Kubernetes' namespaces, and of the charms'.
type API struct {
	REST *rest.Config
	// Node is the one Node that may be damaged.
	Node string
}

// Kinds returns all that can be damaged through the API.
func (a API) Kinds() []Kind { return []Kind{{"objects", 1, a.objects}} }

func (a API) objects(ctx context.Context) (damages []Damage, err error) {
	config := rest.CopyConfig(a.REST)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	discoverer, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	served, err := discoverer.ServerPreferredResources()
	if len(served) == 0 {
		return nil, fmt.Errorf("the API lists no resources: %w", err)
	}
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "create", "update", "delete"}}, served))
	if err != nil {
		return nil, err
	}
	for resource := range resources {
		list, err := client.Resource(resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, item := range list.Items {
			if a.mayDamage(resource, &item) {
				damages = append(damages, object{client.Resource(resource).Namespace(item.GetNamespace()), &item}.damages()...)
			}
		}
	}
	slices.SortFunc(damages, func(a, b Damage) int { return strings.Compare(a.Name, b.Name) })
	return damages, nil
}

func (a API) mayDamage(resource schema.GroupVersionResource, item *unstructured.Unstructured) bool {
	system := func(namespace string) bool {
		return strings.HasPrefix(namespace, "kube-") || strings.HasPrefix(namespace, "leadline")
	}
	name := item.GetName()
	switch resource.Resource {
	case "events", "persistentvolumes", "ipaddresses":
		return false
	case "nodes", "csinodes":
		return name == a.Node
	case "namespaces":
		return system(name)
	case "clusterroles", "clusterrolebindings":
		// The saboteur needs its own access to undo what it did.
		return name != "cluster-admin" && !strings.Contains(fmt.Sprint(item.Object["subjects"]), "leadline:admins")
	}
	namespace := item.GetNamespace()
	return namespace == "" || system(namespace) || namespace == metav1.NamespaceDefault && name == "kubernetes"
}

type object struct {
	api dynamic.ResourceInterface
	was *unstructured.Unstructured
}

// edit is one field with the value that spoils it.
type edit struct {
	verb  string
	path  []string
	value any
}

// edits go by the fields that the object has, whatever its kind.
func (o object) edits() []edit {
	edits := slices.DeleteFunc([]edit{
		{"scale to 0", []string{"spec", "replicas"}, int64(0)},
		{"change the selector of", []string{"spec", "selector"}, map[string]any{"sabotage": "yes"}},
		{"empty the rules of", []string{"rules"}, nil},
		{"empty the subjects of", []string{"subjects"}, nil},
		{"empty the data of", []string{"data"}, nil},
		{"remove the labels of", []string{"metadata", "labels"}, nil},
		{"remove the annotations of", []string{"metadata", "annotations"}, nil},
		{"change the account of", []string{"spec", "template", "spec", "serviceAccountName"}, "sabotage"},
	}, func(e edit) bool { return field(o.was, e.path) == nil })
	if data, ok := o.was.Object["data"].(map[string]any); ok {
		for key := range data {
			// It is garbage as text, and as base64.
			edits = append(edits, edit{"corrupt " + key + " in", []string{"data", key}, "c2Fib3RhZ2Uh"})
		}
	}
	if o.was.GetKind() == "Node" {
		edits = append(edits, edit{"cordon", []string{"spec", "unschedulable"}, true})
	}
	return edits
}

func field(item *unstructured.Unstructured, path []string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(item.Object, path...) // a path that does not fit has no value
	return value
}

func (o object) damages() []Damage {
	damage := func(verb string, cause func(context.Context) error, undo Undo, about ...string) Damage {
		return Damage{
			Name:  fmt.Sprintf("%s %s %s", verb, o.was.GetKind(), strings.TrimPrefix(o.was.GetNamespace()+"/"+o.was.GetName(), "/")),
			About: append(about, o.was.GetName()), group: o.was.GetKind(),
			cause: func(ctx context.Context) (Undo, error) { return undo, cause(ctx) },
		}
	}
	remove := func(ctx context.Context) error { return o.api.Delete(ctx, o.was.GetName(), metav1.DeleteOptions{}) }
	damages := []Damage{damage("delete", remove, o.recreate)}
	for _, edit := range o.edits() {
		before := field(o.was, edit.path)
		damages = append(damages, damage(edit.verb,
			func(ctx context.Context) error { return o.swap(ctx, edit.path, before, edit.value) },
			func(ctx context.Context) error { return o.swap(ctx, edit.path, edit.value, before) }, edit.verb))
	}
	return damages
}

// swap sets a field, unless someone else has changed it.
func (o object) swap(ctx context.Context, path []string, from, to any) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		now, err := o.api.Get(ctx, o.was.GetName(), metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && !reflect.DeepEqual(field(now, path), from) {
			return nil
		}
		if err == nil {
			err = unstructured.SetNestedField(now.Object, to, path...)
		}
		if err == nil {
			_, err = o.api.Update(ctx, now, metav1.UpdateOptions{})
		}
		return err
	})
}

// recreate leaves to their makers what a controller, kubelet or an agent makes.
func (o object) recreate(ctx context.Context) error {
	if len(o.was.GetOwnerReferences()) > 0 || slices.Contains([]string{"Node", "Pod", "Lease"}, o.was.GetKind()) {
		return nil
	}
	item := o.was.DeepCopy()
	item.SetResourceVersion("")
	item.SetUID("")
	item.SetManagedFields(nil)
	now, err := o.api.Get(ctx, item.GetName(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
	case err != nil || now.GetDeletionTimestamp() == nil || len(now.GetFinalizers()) == 0:
		return err
	default:
		// A finalizer may hold it for as long as it is in use.
		now.SetFinalizers(nil)
		if _, err := o.api.Update(ctx, now, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	_, err = o.api.Create(ctx, item, metav1.CreateOptions{})
	return err
}
