package addons

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"leadline/lib/base/reason"
	"leadline/lib/kube"
)

// cluster reaches objects of any kind. It asks only for the API versions in use,
// so that a broken aggregated API holds back nothing but its own objects.
type cluster struct {
	// set names the Set on whose behalf it acts, if any.
	set string
	// mended is Keeper.Mended while the Set is applied anew as it was.
	mended func(object, damage string)
	// claims names the other Sets that list each object.
	claims    map[ref][]string
	client    *kube.Client
	discovery rest.Interface
	objects   dynamic.Interface
	metadata  metadata.Interface
	kinds     map[schema.GroupVersion][]metav1.APIResource
}

func connect(client *kube.Client, set string) (c *cluster, err error) {
	c = &cluster{set: set, client: client, discovery: client.Discovery().RESTClient(), kinds: map[schema.GroupVersion][]metav1.APIResource{}}
	if c.objects, err = dynamic.NewForConfig(client.Config); err == nil {
		c.metadata, err = metadata.NewForConfig(client.Config)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the Kubernetes API: %w", err)
	}
	return c, nil
}

// resourcesOf returns what the server has under an API version, which is nothing if it has no such version.
func (c *cluster) resourcesOf(ctx context.Context, version schema.GroupVersion) ([]metav1.APIResource, error) {
	if resources, known := c.kinds[version]; known {
		return resources, nil
	}
	root := "/apis"
	if version.Group == "" {
		root = "/api"
	}
	var list metav1.APIResourceList
	err := c.discovery.Get().AbsPath(root, version.String()).MaxRetries(0).Do(ctx).Into(&list)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	c.kinds[version] = slices.DeleteFunc(list.APIResources, func(r metav1.APIResource) bool { return strings.Contains(r.Name, "/") })
	return c.kinds[version], nil
}

// resourceOf returns nil if the server does not have r's kind at r's version.
func (c *cluster) resourceOf(ctx context.Context, r ref) (*metav1.APIResource, error) {
	version := r.kind().GroupVersion()
	resources, err := c.resourcesOf(ctx, version)
	if apierrors.IsServiceUnavailable(err) {
		return nil, reason.Waiting(CodePending, "%s waits for the API %s to be available", r, version)
	}
	if i := slices.IndexFunc(resources, func(resource metav1.APIResource) bool { return resource.Kind == r.Kind }); i >= 0 {
		return &resources[i], nil
	}
	return nil, err
}

// locate returns the collection that holds r, and nil if the server has none at r's version.
func (c *cluster) locate(ctx context.Context, r ref) (dynamic.ResourceInterface, error) {
	resource, err := c.resourceOf(ctx, r)
	if resource == nil {
		return nil, err
	}
	if !slices.Contains(resource.Verbs, "patch") {
		return nil, reason.Blocked(CodeRefused, "%s is of a kind that cannot be applied", r).WithFix("remove it")
	}
	collection := c.objects.Resource(r.kind().GroupVersion().WithResource(resource.Name))
	if resource.Namespaced {
		return collection.Namespace(cmp.Or(r.Namespace, metav1.NamespaceDefault)), nil
	}
	return collection, nil
}

// fetch returns an object with its collection, under whichever API version has it.
// The object is nil if there is none, and so is the collection if the kind is unknown.
func (c *cluster) fetch(ctx context.Context, r ref) (*unstructured.Unstructured, dynamic.ResourceInterface, error) {
	collection, err := c.locate(ctx, r)
	if collection == nil && err == nil {
		collection, _, err = c.relocate(ctx, r)
	}
	if cause := reason.Of(err); cause != nil && cause.Code == CodeRefused {
		return nil, nil, nil // Nothing was made of a kind that cannot be applied.
	}
	if collection == nil {
		return nil, nil, err
	}
	object, err := collection.Get(ctx, r.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, collection, nil
	}
	return object, collection, err
}

// versions returns all of the server's API versions.
func (c *cluster) versions(ctx context.Context) (all []schema.GroupVersion, err error) {
	var list metav1.APIGroupList
	err = c.discovery.Get().AbsPath("/apis").Do(ctx).Into(&list)
	for _, group := range list.Groups {
		for _, served := range group.Versions {
			all = append(all, schema.GroupVersion{Group: group.Name, Version: served.Version})
		}
	}
	return append(all, corev1.SchemeGroupVersion), err
}

// relocate looks for r's kind under the other API versions, and returns the one that has it.
func (c *cluster) relocate(ctx context.Context, r ref) (collection dynamic.ResourceInterface, apiVersion string, err error) {
	versions, err := c.versions(ctx)
	if err != nil {
		return nil, "", err
	}
	own, builtIn := r.kind().Group, scheme.Scheme.IsGroupRegistered
	for _, version := range versions {
		// Built-in kinds have moved between groups, as Ingress did.
		if version.Group == own || builtIn(own) && builtIn(version.Group) {
			r.APIVersion = version.String()
			if collection, err := c.locate(ctx, r); collection != nil || err != nil {
				return collection, r.APIVersion, err
			}
		}
	}
	return nil, "", nil
}

// whyMissing says whether a kind that the server does not list is on its way.
func (c *cluster) whyMissing(ctx context.Context, r ref) error {
	kind := r.kind()
	crd, err := c.definitionOf(ctx, kind.GroupKind())
	if err != nil {
		return err
	}
	if crd != nil && slices.Contains(crd.Spec.Versions, crdVersion{Name: kind.Version, Served: true}) {
		return reason.Waiting(CodePending, "%s waits for CRD %s", r, crd.Name)
	}
	services := schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
	service, err := c.metadata.Resource(services).Get(ctx, kind.Version+"."+kind.Group, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if err == nil && service.Labels["kube-aggregator.kubernetes.io/automanaged"] == "" && len(c.kinds[kind.GroupVersion()]) == 0 {
		return reason.Waiting(CodePending, "%s waits for APIService %s", r, service.Name)
	}
	switch collection, served, err := c.relocate(ctx, r); {
	case err != nil:
		return err
	case collection != nil:
		return reason.Blocked(CodeVersionGone, "%s: %s is not served", r, r.APIVersion).WithFix("use %s", served)
	case scheme.Scheme.IsGroupRegistered(kind.Group):
		return reason.Blocked(CodeUnknownKind, "%s: %s has no such kind", r, r.APIVersion).WithFix("correct or remove it")
	}
	return reason.Blocked(CodeUnknownKind, "%s: no CRD defines this kind in %s", r, r.APIVersion).WithFix("add its CRD")
}

func crdResource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
}

// definition is the little of a CustomResourceDefinition that matters here.
type definition struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Names struct {
			Kind string `json:"kind"`
		} `json:"names"`
		Versions []crdVersion `json:"versions"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

type crdVersion struct {
	Name   string `json:"name"`
	Served bool   `json:"served"`
}

// kind returns the one that it defines. A CRD's name is a resource and its group.
func (d *definition) kind() schema.GroupKind {
	return schema.GroupKind{Group: schema.ParseGroupResource(d.Name).Group, Kind: d.Spec.Names.Kind}
}

func readDefinition(object runtime.Unstructured) (*definition, error) {
	var crd definition
	return &crd, runtime.DefaultUnstructuredConverter.FromUnstructured(object.UnstructuredContent(), &crd)
}

// definitionOf returns the CRD of a kind, or nil. CRDs are large, so it lists only their names.
func (c *cluster) definitionOf(ctx context.Context, kind schema.GroupKind) (*definition, error) {
	list, err := c.metadata.Resource(crdResource()).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, item := range list.Items {
		if schema.ParseGroupResource(item.Name).Group != kind.Group {
			continue
		}
		object, err := c.objects.Resource(crdResource()).Get(ctx, item.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		if crd, err := readDefinition(object); err != nil || crd.kind() == kind {
			return crd, err
		}
	}
	return nil, nil
}
