package addons

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

const (
	claimKind  = "PersistentVolumeClaim"
	volumeKind = "PersistentVolume"
)

// dataKinds are those whose objects stand for data outside the API.
func dataKinds() []ref {
	const snapshots = "snapshot.storage.k8s.io/v1"
	return []ref{
		{APIVersion: "v1", Kind: claimKind}, {APIVersion: "v1", Kind: volumeKind},
		{APIVersion: snapshots, Kind: "VolumeSnapshot"}, {APIVersion: snapshots, Kind: "VolumeSnapshotContent"},
	}
}

func (r ref) isData() bool {
	return slices.ContainsFunc(dataKinds(), func(data ref) bool { return data.kind().GroupKind() == r.kind().GroupKind() })
}

// whyToSpare says what would be lost with an object, or "" if nothing but what the Set made.
func (p *pruner) whyToSpare(ctx context.Context, old *unstructured.Unstructured) (string, error) {
	r := Object{Unstructured: old}.ref()
	if r.isData() {
		return "holds data", nil
	}
	if old.GetAnnotations()["helm.sh/resource-policy"] == "keep" {
		return "is marked by its chart to be kept", nil
	}
	if writer := p.otherWriter(old); writer != "" {
		return "holds data from " + writer, nil
	}
	if err := p.findDependents(ctx); err != nil {
		return "", err
	}
	if data, owns := p.dependents[old.GetUID()]; owns {
		return "owns " + data.String(), nil
	}
	if r.stage() != stageFoundation {
		return "", nil
	}
	contents := p.namespaceContents
	if r.Kind == crdKind {
		contents = p.instances
	}
	found, err := contents(ctx, old)
	if err != nil {
		return "", err
	}
	for _, one := range found {
		if one.isAutomatic() {
			continue
		}
		if going, err := p.going(ctx, one.Metadata, nil); err != nil || !going {
			return "holds " + one.String(), err
		}
	}
	return "", nil
}

// otherWriter names someone else who has put a value into a Secret or a ConfigMap.
func (p *pruner) otherWriter(old *unstructured.Unstructured) string {
	// Kubernetes fills in an account's token, which must end when its Secret is dropped.
	if old.GetAPIVersion() != "v1" || old.Object["type"] == string(corev1.SecretTypeServiceAccountToken) {
		return ""
	}
	for _, entry := range old.GetManagedFields() {
		var fields struct {
			Data       map[string]struct{} `json:"f:data"`
			BinaryData map[string]struct{} `json:"f:binaryData"`
		}
		if entry.Manager == p.fieldManager() || entry.FieldsV1 == nil {
			continue
		}
		if json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil || len(fields.Data)+len(fields.BinaryData) > 0 {
			return entry.Manager
		}
	}
	return ""
}

// partial is an object of which only the metadata was read.
type partial struct {
	ref
	Metadata metav1.Object
}

// isAutomatic reports whether Kubernetes or a program keeps such an object for its own use.
func (p partial) isAutomatic() bool {
	switch p.kind().GroupKind().String() {
	case "Event", "Event.events.k8s.io", "Endpoints", "Lease.coordination.k8s.io":
		return true
	case "ServiceAccount":
		return p.Name == "default"
	case "ConfigMap":
		return p.Name == "kube-root-ca.crt" || p.Metadata.GetLabels()[recordLabel] != ""
	}
	return false
}

// listMetadata lists the objects of one kind, in one namespace or in all.
func (c *cluster) listMetadata(ctx context.Context, kind schema.GroupVersionKind, resource, namespace string) (found []partial, err error) {
	list, err := c.metadata.Resource(kind.GroupVersion().WithResource(resource)).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot list %s: %w", resource, err)
	}
	for _, item := range list.Items {
		found = append(found, partial{ref{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Namespace: item.Namespace, Name: item.Name}, &item})
	}
	return found, nil
}

// namespaceContents returns all that Kubernetes would delete with a namespace.
func (c *cluster) namespaceContents(ctx context.Context, namespace *unstructured.Unstructured) (found []partial, err error) {
	versions, err := c.versions(ctx)
	if err != nil {
		return nil, err
	}
	seen := map[schema.GroupResource]bool{}
	for _, version := range versions {
		resources, err := c.resourcesOf(ctx, version)
		if err != nil {
			return nil, fmt.Errorf("the API %s does not answer: %w", version, err)
		}
		for _, resource := range resources {
			name := version.WithResource(resource.Name).GroupResource()
			if seen[name] || !resource.Namespaced || !slices.Contains(resource.Verbs, "list") || !slices.Contains(resource.Verbs, "delete") {
				continue
			}
			objects, err := c.listMetadata(ctx, version.WithKind(resource.Kind), resource.Name, namespace.GetName())
			if err != nil {
				return nil, err
			}
			seen[name], found = true, append(found, objects...)
		}
	}
	return found, nil
}

// instances returns the objects that a CRD defines.
func (c *cluster) instances(ctx context.Context, object *unstructured.Unstructured) ([]partial, error) {
	crd, err := readDefinition(object)
	if err != nil || !meta.IsStatusConditionTrue(crd.Status.Conditions, "Established") {
		return nil, err
	}
	served := slices.IndexFunc(crd.Spec.Versions, func(version crdVersion) bool { return version.Served })
	if served < 0 {
		return nil, fmt.Errorf("no version of %s is served", crd.Name)
	}
	return c.listMetadata(ctx, crd.kind().WithVersion(crd.Spec.Versions[served].Name), schema.ParseGroupResource(crd.Name).Resource, "")
}

// going reports whether an object is being deleted, or is left to the garbage collector. Below are the dependents that led to it.
func (p *pruner) going(ctx context.Context, object metav1.Object, below []types.UID) (bool, error) {
	if object.GetDeletionTimestamp() != nil {
		return true, nil
	}
	if slices.Contains(below, object.GetUID()) {
		return false, nil
	}
	for _, owner := range object.GetOwnerReferences() {
		if slices.Contains(p.deleted, owner.UID) {
			continue
		}
		live, collection, err := p.fetch(ctx, ownerRef(object.GetNamespace(), owner))
		if err != nil || collection == nil {
			return false, err
		}
		if live == nil || live.GetUID() != owner.UID {
			continue
		}
		if going, err := p.going(ctx, live, append(below, object.GetUID())); !going {
			return false, err
		}
	}
	return len(object.GetOwnerReferences()) > 0, nil
}

// findDependents follows the owners upwards from each object that is data, or is full of others' objects.
func (p *pruner) findDependents(ctx context.Context) error {
	if p.dependents != nil {
		return nil
	}
	dependents := map[types.UID]ref{}
	for _, kind := range append(dataKinds(), ref{APIVersion: "v1", Kind: "Namespace"}, ref{APIVersion: crdResource().GroupVersion().String(), Kind: crdKind}) {
		resource, err := p.resourceOf(ctx, kind)
		if err != nil {
			return err
		}
		if resource == nil {
			continue
		}
		found, err := p.listMetadata(ctx, kind.kind(), resource.Name, "")
		if err != nil {
			return err
		}
		for _, data := range slices.DeleteFunc(found, partial.isEphemeral) {
			if err := p.markOwners(ctx, dependents, data.Metadata, data.ref); err != nil {
				return err
			}
		}
	}
	p.dependents = dependents
	return nil
}

// isEphemeral reports whether this is the claim of a pod's ephemeral volume, which no restart outlives.
func (p partial) isEphemeral() bool {
	pod := metav1.GetControllerOf(p.Metadata)
	return p.Kind == claimKind && pod != nil && pod.Kind == "Pod" && strings.HasPrefix(p.Name, pod.Name+"-")
}

func (c *cluster) markOwners(ctx context.Context, dependents map[types.UID]ref, object metav1.Object, data ref) error {
	for _, owner := range object.GetOwnerReferences() {
		if _, marked := dependents[owner.UID]; marked {
			continue
		}
		dependents[owner.UID] = data
		live, _, err := c.fetch(ctx, ownerRef(object.GetNamespace(), owner))
		if err == nil && live != nil {
			err = c.markOwners(ctx, dependents, live, data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
