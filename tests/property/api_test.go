package property

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"

	"leadline/lib/agent/agentapi"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/machine/probe"
)

// systemNamespaceKey is in etcd as soon as an API server has run on it.
const systemNamespaceKey = "/registry/namespaces/kube-system"

// apiClient is one unit's way to the Kubernetes API.
type apiClient struct {
	*world
	unit *unittest.Unit
}

// RoundTrip implements http.RoundTripper.
func (c apiClient) RoundTrip(r *http.Request) (*http.Response, error) {
	c.api.mu.Lock()
	defer c.api.mu.Unlock()
	reached, identity := c.servesAPI(c.unit), "admin"
	if r.URL.Host == agentapi.Balancer {
		identity = "node"
		reached = slices.ContainsFunc(c.unit.Plan().Paths[agentapi.APIGroup], func(t probe.Target) bool { return c.probe(c.unit, t).Ready })
	}
	if !reached {
		return nil, syscall.ECONNREFUSED
	}
	var object runtime.Object
	var err error = apierrors.NewUnauthorized("an unknown token, or a certificate that has expired")
	token, bearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if bearer && c.api.knows(token) || !bearer && c.current(c.unit, identity) {
		object, err = c.api.serve(r)
	}
	// Objects are applied from several goroutines, and a kill can strike only on the hook's own.
	if err == nil && r.Method != http.MethodGet && !applies(r) {
		c.unit.Effect(r.Method + " " + r.URL.Path)
	}
	reply := httptest.NewRecorder()
	reply.Header().Set("Content-Type", runtime.ContentTypeJSON)
	if status, failed := err.(apierrors.APIStatus); failed {
		object = new(status.Status())
		object.GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Status"))
		reply.WriteHeader(int(status.Status().Code))
	} else if err != nil {
		return nil, err
	}
	err = json.NewEncoder(reply).Encode(object)
	return reply.Result(), err
}

func applies(r *http.Request) bool {
	return r.Header.Get("Content-Type") == string(types.ApplyPatchType)
}

// apiServer stores objects of the built-in kinds. It runs no controller: one pod of CoreDNS is ready from the start.
type apiServer struct {
	// mu lets one request at a time see the world.
	mu      sync.Mutex
	objects clienttesting.ObjectTracker
	// keys are those in etcd that a master reads for itself.
	keys map[string]string
	// listed counts the objects that lists have returned.
	listed int
	kinds  map[schema.GroupVersionResource]schema.GroupVersionKind
}

func newAPIServer() *apiServer {
	s := &apiServer{
		objects: clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder()),
		keys:    map[string]string{},
		kinds:   map[schema.GroupVersionResource]schema.GroupVersionKind{},
	}
	for kind := range scheme.Scheme.AllKnownTypes() {
		if scheme.Scheme.Recognizes(kind.GroupVersion().WithKind(kind.Kind + "List")) {
			resource, _ := meta.UnsafeGuessKindToResource(kind)
			s.kinds[resource] = kind
		}
	}
	must(0, s.objects.Add(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "coredns", Labels: map[string]string{"k8s-app": "kube-dns"}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}))
	return s
}

func (s *apiServer) knows(token string) bool {
	id, _, _ := strings.Cut(token, ".")
	_, err := s.objects.Get(corev1.SchemeGroupVersion.WithResource("secrets"), metav1.NamespaceSystem, "bootstrap-token-"+id)
	return err == nil
}

// nodes returns the Nodes, by the unit that each belongs to.
func (s *apiServer) nodes() map[juju.UnitName]corev1.Node {
	nodes := map[juju.UnitName]corev1.Node{}
	for _, node := range must(s.list(corev1.SchemeGroupVersion.WithResource("nodes"), "", "", "")).(*corev1.NodeList).Items {
		nodes[juju.UnitName(node.Annotations[kube.UnitAnnotation])] = node
	}
	return nodes
}

func (s *apiServer) serve(r *http.Request) (runtime.Object, error) {
	s.keys[systemNamespaceKey] = metav1.NamespaceSystem
	if r.URL.Path == "/readyz" {
		return &metav1.Status{Status: metav1.StatusSuccess}, nil
	}
	path := strings.Split(strings.Replace(r.URL.Path, "/api/", "/apis//", 1), "/")[2:]
	version, path := schema.GroupVersion{Group: path[0], Version: path[1]}, path[2:]
	var namespace string
	if len(path) > 2 && path[0] == "namespaces" {
		namespace, path = path[1], path[2:]
	}
	if len(path) == 0 {
		return s.discover(version), nil
	}
	resource, name := version.WithResource(path[0]), append(path, "")[1]
	var object runtime.Object
	var err error
	switch {
	case r.Method == http.MethodGet && name == "":
		return s.list(resource, namespace, r.URL.Query().Get("labelSelector"), r.URL.Query().Get("fieldSelector"))
	case r.Method == http.MethodGet:
		object, err = s.objects.Get(resource, namespace, name)
	case r.Method == http.MethodDelete:
		return &metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusSuccess}, s.objects.Delete(resource, namespace, name)
	case r.Method == http.MethodPatch && !applies(r):
		patch := clienttesting.NewPatchAction(resource, namespace, name, types.PatchType(r.Header.Get("Content-Type")), must(io.ReadAll(r.Body)))
		_, object, err = clienttesting.ObjectReaction(s.objects)(patch)
	default:
		object, err = s.write(r, resource, namespace)
	}
	if err == nil {
		object.GetObjectKind().SetGroupVersionKind(s.kinds[resource])
	}
	return object, err
}

func (s *apiServer) discover(version schema.GroupVersion) runtime.Object {
	list := &metav1.APIResourceList{}
	for resource, kind := range s.kinds {
		if resource.GroupVersion() == version {
			global := kind.Kind == "Namespace" || strings.HasPrefix(kind.Kind, "Cluster") || strings.HasPrefix(kind.Kind, "Validating")
			list.APIResources = append(list.APIResources, metav1.APIResource{Name: resource.Resource, Kind: kind.Kind, Namespaced: !global, Verbs: []string{"patch"}})
		}
	}
	return list
}

func (s *apiServer) list(resource schema.GroupVersionResource, namespace, byLabel, byField string) (runtime.Object, error) {
	list, err := s.objects.List(resource, s.kinds[resource], namespace)
	if err != nil {
		return nil, err
	}
	labelled, named := must(labels.Parse(byLabel)), must(fields.ParseSelector(byField))
	items := slices.DeleteFunc(must(meta.ExtractList(list)), func(item runtime.Object) bool {
		object := must(meta.Accessor(item))
		return !labelled.Matches(labels.Set(object.GetLabels())) || !named.Matches(fields.Set{metav1.ObjectNameField: object.GetName()})
	})
	s.listed += len(items)
	list.GetObjectKind().SetGroupVersionKind(resource.GroupVersion().WithKind(s.kinds[resource].Kind + "List"))
	return list, meta.SetList(list, items)
}

func (s *apiServer) write(r *http.Request, resource schema.GroupVersionResource, namespace string) (runtime.Object, error) {
	object, err := runtime.Decode(scheme.Codecs.UniversalDeserializer(), must(io.ReadAll(r.Body)))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	head := must(meta.Accessor(object))
	head.SetNamespace(namespace)
	head.SetUID(types.UID(resource.Resource + "/" + head.GetName()))
	if r.Method != http.MethodPost {
		if err = s.objects.Update(resource, object, namespace); !applies(r) || !apierrors.IsNotFound(err) {
			return object, err
		}
	}
	return object, s.objects.Create(resource, object, namespace)
}
