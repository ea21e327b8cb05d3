package addons

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"leadline/lib/kube"
)

const widgetCRD = "customresourcedefinitions//widgets.example.com"

// server is as much of an API server and its garbage collector as the engine relies on.
type server struct {
	sync.Mutex
	client *kube.Client
	// objects are keyed by resource/namespace/name.
	objects map[string]*unstructured.Unstructured
	// refusals answer every write of an object.
	refusals map[string]*apierrors.StatusError
	// contested are the objects of which someone else has changed a field that is applied, until an apply takes it by force.
	contested map[string]bool
	// failing is a path at which every read fails.
	failing string
	// beforeDelete, if set, sees each request to delete, and may refuse it.
	beforeDelete func(key string) *apierrors.StatusError
	// slowCRD is how many more times a CRD is applied before it is established.
	slowCRD       int
	reads, writes int
}

func newServer(t *testing.T) *server {
	s := &server{objects: map[string]*unstructured.Unstructured{}, refusals: map[string]*apierrors.StatusError{}}
	listener := httptest.NewServer(s)
	t.Cleanup(listener.Close)
	var err error
	if s.client, err = kube.New(&rest.Config{Host: listener.URL, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *server) served() map[string][]metav1.APIResource {
	resource := func(name, kind string, namespaced bool) metav1.APIResource {
		return metav1.APIResource{Name: name, Kind: kind, Namespaced: namespaced, Verbs: []string{"patch", "list", "delete"}}
	}
	served := map[string][]metav1.APIResource{
		"v1": {
			resource("namespaces", "Namespace", false), resource("configmaps", "ConfigMap", true), {Name: "bindings", Kind: "Binding"},
			resource("secrets", "Secret", true), resource("pods", "Pod", true),
			resource("persistentvolumeclaims", "PersistentVolumeClaim", true), resource("persistentvolumes", "PersistentVolume", false),
		},
		"apps/v1":                         {resource("statefulsets", "StatefulSet", true)},
		"batch/v1":                        {resource("jobs", "Job", true)},
		"networking.k8s.io/v1":            {resource("ingresses/status", "Ingress", true), resource("ingresses", "Ingress", true)},
		"admissionregistration.k8s.io/v1": {resource("validatingwebhookconfigurations", "ValidatingWebhookConfiguration", false)},
		"apiextensions.k8s.io/v1":         {resource("customresourcedefinitions", crdKind, false)},
	}
	if crd := s.objects[widgetCRD]; crd != nil && crd.Object["status"] != nil {
		served["example.com/v1"] = []metav1.APIResource{resource("widgets", "Widget", true)}
	}
	return served
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Lock()
	defer s.Unlock()
	if r.Method == http.MethodGet {
		s.reads++
	} else {
		s.writes++
	}
	w.Header().Set("Content-Type", "application/json")
	answer := s.answer(r)
	if err, failed := answer.(*apierrors.StatusError); failed {
		status := err.Status()
		status.APIVersion, status.Kind = "v1", "Status"
		w.WriteHeader(int(status.Code))
		answer = status
	}
	_ = json.NewEncoder(w).Encode(answer)
}

func notFound(resource, name string) *apierrors.StatusError {
	return apierrors.NewNotFound(schema.GroupResource{Resource: resource}, name)
}

func (s *server) answer(r *http.Request) any {
	if r.URL.Path == s.failing {
		return apierrors.NewServiceUnavailable("no answer")
	}
	if r.URL.Path == "/apis" {
		var list metav1.APIGroupList
		for version := range s.served() {
			if group, short, named := strings.Cut(version, "/"); named {
				list.Groups = append(list.Groups, metav1.APIGroup{Name: group, Versions: []metav1.GroupVersionForDiscovery{{GroupVersion: version, Version: short}}})
			}
		}
		return list
	}
	parts := strings.Split(r.URL.Path, "/")[2:]
	version, parts := parts[0], parts[1:]
	if strings.HasPrefix(r.URL.Path, "/apis/") {
		version, parts = version+"/"+parts[0], parts[1:]
	}
	resources, namespace := s.served()[version], ""
	if len(parts) > 2 {
		namespace, parts = parts[1], parts[2:]
	}
	switch {
	case resources == nil:
		return notFound("", version)
	case len(parts) == 0:
		return metav1.APIResourceList{APIResources: resources}
	case len(parts) == 1 && r.Method == http.MethodGet:
		return s.list(parts[0], namespace, r.URL.Query().Get("labelSelector"))
	case r.Header.Get("Content-Type") == string(types.MergePatchType):
		var patch metav1.PartialObjectMetadata
		_ = json.NewDecoder(r.Body).Decode(&patch)
		s.objects[parts[0]+"/"+namespace+"/"+parts[1]].SetLabels(patch.Labels)
	case r.Method != http.MethodGet && r.Method != http.MethodDelete:
		return s.write(r, parts[0], namespace)
	}
	key := parts[0] + "/" + namespace + "/" + parts[1]
	object := s.objects[key]
	if object == nil {
		return notFound(parts[0], parts[1])
	}
	if r.Method == http.MethodDelete {
		return s.answerDelete(r, key)
	}
	return object
}

func conflict(key string) *apierrors.StatusError {
	return apierrors.NewConflict(schema.GroupResource{}, key, errors.New("it has changed"))
}

func (s *server) answerDelete(r *http.Request, key string) any {
	if s.beforeDelete != nil {
		if refusal := s.beforeDelete(key); refusal != nil {
			return refusal
		}
	}
	object, options := s.objects[key], metav1.DeleteOptions{Preconditions: &metav1.Preconditions{}}
	_ = json.NewDecoder(r.Body).Decode(&options)
	switch must := options.Preconditions; {
	case must.UID != nil && *must.UID != object.GetUID(), must.ResourceVersion != nil && *must.ResourceVersion != object.GetResourceVersion():
		return conflict(key)
	case len(object.GetFinalizers()) > 0:
		object.SetDeletionTimestamp(new(metav1.Now()))
	default:
		s.delete(key)
	}
	return object
}

func (s *server) list(resource, namespace, selector string) any {
	list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMapList"}}
	if selector == "" {
		list.SetGroupVersionKind(metav1.SchemeGroupVersion.WithKind("PartialObjectMetadataList"))
	}
	for key, object := range s.objects {
		if strings.HasPrefix(key, resource+"/") && (namespace == "" || object.GetNamespace() == namespace) && (selector == "" || object.GetLabels()[selector] != "") {
			list.Items = append(list.Items, *object)
		}
	}
	return list
}

func (s *server) write(r *http.Request, resource, namespace string) any {
	object := &unstructured.Unstructured{}
	if body, err := io.ReadAll(r.Body); err != nil || object.UnmarshalJSON(body) != nil {
		return apierrors.NewBadRequest("unreadable")
	}
	key := resource + "/" + namespace + "/" + object.GetName()
	if refusal := s.refusals[key]; refusal != nil {
		return refusal
	}
	if s.contested[key] && r.URL.Query().Get("force") != "true" {
		return apierrors.NewApplyConflict([]metav1.StatusCause{{Type: metav1.CauseTypeFieldManagerConflict}}, "conflict with kubectl")
	}
	delete(s.contested, key)
	if !slices.Contains([]string{"", "default", "kube-system"}, namespace) && s.objects["namespaces//"+namespace] == nil {
		return notFound("namespaces", namespace)
	}
	object.SetNamespace(namespace)
	object.SetUID(types.UID(fmt.Sprintf("%s#%d", key, s.writes)))
	if old := s.objects[key]; old != nil && r.Method == http.MethodPost {
		return apierrors.NewAlreadyExists(schema.GroupResource{Resource: resource}, object.GetName())
	} else if version := object.GetResourceVersion(); old != nil && version != "" && version != old.GetResourceVersion() {
		return conflict(key)
	} else if old != nil {
		object.SetUID(old.GetUID())
		object.SetDeletionTimestamp(old.GetDeletionTimestamp())
		if object.SetResourceVersion(old.GetResourceVersion()); key != widgetCRD && reflect.DeepEqual(object, old) {
			return old
		}
	} else if r.Method == http.MethodPut {
		return notFound(resource, object.GetName())
	}
	object.SetResourceVersion(strconv.Itoa(s.writes))
	if key == widgetCRD {
		if s.slowCRD--; s.slowCRD < 0 {
			object.Object["status"] = map[string]any{"conditions": []any{map[string]any{"type": "Established", "status": "True"}}}
		}
	}
	s.objects[key] = object
	return object
}

func (s *server) delete(key string) {
	uid := s.objects[key].GetUID()
	delete(s.objects, key)
	for other, dependent := range s.objects {
		if key == "namespaces//"+dependent.GetNamespace() || key == widgetCRD && dependent.GetKind() == "Widget" {
			delete(s.objects, other)
		}
		owners := dependent.GetOwnerReferences()
		if left := slices.DeleteFunc(slices.Clone(owners), func(owner metav1.OwnerReference) bool { return owner.UID == uid }); len(left) > 0 {
			dependent.SetOwnerReferences(left)
		} else if len(owners) > 0 && s.objects[other] != nil {
			s.delete(other)
		}
	}
}

// keys lists the objects but for the engine's own.
func (s *server) keys() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.objects)), func(key string) bool { return strings.Contains(key, "/leadline-") })
}
