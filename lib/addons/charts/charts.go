// Package charts turns the Helm charts among the add-ons into plain objects. Helm's code is
// in a program of the payload, which runs only when a chart or its values have changed.
package charts

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/addons"
)

// Renderer returns the text of each file of a chart, for its nth revision.
type Renderer func(ctx context.Context, chart addons.Chart, revision int) (map[string]string, error)

// Set returns all that an archive holds, as the operator's set.
func Set(archive addons.Archive, client kubernetes.Interface, render Renderer) addons.Set {
	set := addons.Set{Name: addons.Resource, Objects: archive.Objects}
	if len(archive.Charts) == 0 {
		return set
	}
	for _, chart := range archive.Charts {
		set.Deferred.Digest += digest(chart)
	}
	set.Deferred.Read = func(ctx context.Context) (objects []addons.Object, err error) {
		for _, chart := range archive.Charts {
			more, err := objectsOf(ctx, chart, client, render)
			if err != nil {
				return nil, err
			}
			objects = append(objects, more...)
		}
		return withNamespaces(objects, archive)
	}
	return set
}

func digest(chart addons.Chart) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s %s %x %x",
		chart.Release, chart.Namespace, sha256.Sum256(chart.Package.Data), sha256.Sum256(chart.Values.Data))))
}

// objectsOf renders a chart once for each change, and keeps the result in the cluster beside its objects.
// Templates make up passwords and keys, which neither a repair nor a new leader may replace.
func objectsOf(ctx context.Context, chart addons.Chart, client kubernetes.Interface, render Renderer) ([]addons.Object, error) {
	kept, err := recall(ctx, client, chart)
	if err != nil {
		return nil, err
	}
	if kept.Digest != digest(chart) {
		kept = rendering{Digest: digest(chart), Revision: kept.Revision + 1}
		if kept.Files, err = render(ctx, chart, kept.Revision); err != nil {
			return nil, err
		}
	}
	objects, err := kept.objects(chart)
	if err != nil {
		return nil, err
	}
	record, err := kept.secret(chart)
	return append(objects, record), err
}

func (r rendering) objects(chart addons.Chart) ([]addons.Object, error) {
	var files []addons.File
	for _, name := range slices.Sorted(maps.Keys(r.Files)) {
		if path.Base(name) != "NOTES.txt" {
			files = append(files, addons.File{Name: name + " as rendered", Data: []byte(r.Files[name])})
		}
	}
	parsed, err := addons.ParseAll(files)
	var objects []addons.Object
	for _, object := range parsed {
		if !strings.Contains(object.Origin, "/crds/") {
			// A kind that has no namespaces passes it over.
			object.SetNamespace(cmp.Or(object.GetNamespace(), chart.Namespace))
		}
		if events, isHook := object.GetAnnotations()["helm.sh/hook"]; !isHook || r.takeHook(&object, events) {
			objects = append(objects, object)
		}
	}
	return objects, err
}

// takeHook reports whether a hook belongs to this revision. A Job or a Pod runs once, so each revision has its own.
func (r rendering) takeHook(object *addons.Object, events string) bool {
	runs := object.GetKind() == "Job" || object.GetKind() == "Pod"
	installs, upgrades := strings.Contains(events, "-install"), strings.Contains(events, "-upgrade")
	if !runs {
		object.Once = !upgrades // What an installation has made, such as a password, outlasts an upgrade.
		return installs || upgrades
	}
	const longestStem = 55 // A Job's name must fit in a label.
	name := object.GetName()
	unstructured.RemoveNestedField(object.Object, "spec", "ttlSecondsAfterFinished") // One that is gone would be made again.
	object.SetName(fmt.Sprintf("%s-%d", strings.TrimRight(name[:min(len(name), longestStem)], "-."), r.Revision))
	return r.Revision == 1 && installs || r.Revision > 1 && upgrades
}

// withNamespaces adds those of the releases, unless the archive or Kubernetes has them.
func withNamespaces(objects []addons.Object, archive addons.Archive) ([]addons.Object, error) {
	for _, chart := range archive.Charts {
		name := chart.Namespace
		listed := slices.ContainsFunc(slices.Concat(objects, archive.Objects), func(o addons.Object) bool { return o.GetKind() == "Namespace" && o.GetName() == name })
		if listed || name == metav1.NamespaceDefault || name == metav1.NamespaceSystem {
			continue
		}
		namespace, err := addons.FromTyped(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
		if err != nil {
			return nil, err
		}
		objects = append(objects, namespace)
	}
	return objects, nil
}
