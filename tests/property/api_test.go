package property

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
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
	"leadline/lib/controlplane"
	"leadline/lib/juju"
	"leadline/lib/kube"
)

// systemNamespaceKey is in etcd as soon as an API server has run on it.
const systemNamespaceKey = "/registry/namespaces/kube-system"

// apiClient is one client's way to the Kubernetes API.
type apiClient struct {
	*world
	unit     *unittest.Unit
	settings *tls.Config
	// certified is who the client's certificate has proved it to be, as once on a connection.
	certified user
}

// server returns the master that answers at an address, or nil.
func (c *apiClient) server(host string) *unittest.Unit {
	if host != agentapi.Balancer && c.servesAPI(c.unit) {
		return c.unit
	}
	for _, target := range c.unit.Plan().Paths[agentapi.APIGroup] {
		if host == agentapi.Balancer && c.probe(c.unit, target).Ready {
			return c.unitAt(target)
		}
	}
	return nil
}

// RoundTrip implements http.RoundTripper.
func (c *apiClient) RoundTrip(sent *http.Request) (*http.Response, error) {
	c.api.mu.Lock()
	defer c.api.mu.Unlock()
	server, r := c.server(sent.URL.Host), parse(sent)
	if server == nil {
		return nil, syscall.ECONNREFUSED
	}
	var object runtime.Object
	err := c.admit(server, r)
	if err == nil {
		object, err = c.api.serve(r)
	}
	rewrites := r.Resource == "secrets" && r.Method == http.MethodPatch
	if err == nil && rewrites {
		c.api.sealedWith[r.namespace+"/"+r.name] = c.started[program{server.Name, controlplane.APIServer}].sealsWith()
	}
	// These come from several goroutines, and a kill can strike only on the hook's own.
	if err == nil && r.Method != http.MethodGet && !r.applies() && !rewrites {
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

// request is what a client asks. One for a path, such as /readyz, has no Resource.
type request struct {
	*http.Request
	schema.GroupVersionResource
	namespace, name, subresource string
	body                         []byte
}

func parse(sent *http.Request) request {
	r := request{Request: sent}
	if sent.Body != nil {
		r.body = must(io.ReadAll(sent.Body))
	}
	rest, _ := strings.CutPrefix(strings.Replace(r.URL.Path, "/api/", "/apis//", 1), "/apis/")
	path := append(strings.Split(rest, "/"), "", "", "", "", "")
	r.Group, r.Version, path = path[0], path[1], path[2:]
	if path[0] == "namespaces" && path[2] != "" {
		r.namespace, path = path[1], path[2:]
	}
	r.Resource, r.name, r.subresource = path[0], path[1], path[2]
	return r
}

func (r request) applies() bool { return r.Header.Get("Content-Type") == string(types.ApplyPatchType) }

// apiServer stores objects of the built-in kinds. It runs no controller: a pod of CoreDNS and one of the cloud controller are ready from the start.
type apiServer struct {
	// mu lets one request at a time see the world.
	mu      sync.Mutex
	objects clienttesting.ObjectTracker
	// keys are those in etcd that a master reads for itself.
	keys map[string]string
	// sealedWith is the encryption key under which each Secret was last stored.
	sealedWith map[string]string
	// listed counts the objects that lists have returned.
	listed int
	kinds  map[schema.GroupVersionResource]schema.GroupVersionKind
	// refused are the requests that were not let in. Each fails the test, unless mayRefuse is set.
	refused   []string
	mayRefuse bool
}

func newAPIServer() *apiServer {
	s := &apiServer{
		objects:    clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder()),
		keys:       map[string]string{},
		sealedWith: map[string]string{},
		kinds:      map[schema.GroupVersionResource]schema.GroupVersionKind{},
	}
	for kind := range scheme.Scheme.AllKnownTypes() {
		if scheme.Scheme.Recognizes(kind.GroupVersion().WithKind(kind.Kind + "List")) {
			resource, _ := meta.UnsafeGuessKindToResource(kind)
			s.kinds[resource] = kind
		}
	}
	for _, name := range []string{"kube-dns", cloudController} {
		must(0, s.objects.Add(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name, Labels: map[string]string{"k8s-app": name}},
			Status:     corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		}))
	}
	return s
}

// all returns the objects of one type in a namespace, or in all.
func all[T runtime.Object](s *apiServer, namespace string) (objects []T) {
	kinds, _, _ := scheme.Scheme.ObjectKinds(reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T))
	resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
	for _, object := range must(meta.ExtractList(must(s.objects.List(resource, kinds[0], namespace)))) {
		objects = append(objects, object.(T))
	}
	return objects
}

// nodes returns the Nodes, by the unit that each belongs to.
func (s *apiServer) nodes() map[juju.UnitName]corev1.Node {
	nodes := map[juju.UnitName]corev1.Node{}
	for _, node := range all[*corev1.Node](s, "") {
		nodes[juju.UnitName(node.Annotations[kube.UnitAnnotation])] = *node
	}
	return nodes
}

func (s *apiServer) serve(r request) (object runtime.Object, err error) {
	s.keys[systemNamespaceKey] = metav1.NamespaceSystem
	resource, namespace, name := r.GroupVersionResource, r.namespace, r.name
	switch {
	case r.URL.Path == "/readyz":
		return &metav1.Status{Status: metav1.StatusSuccess}, nil
	case r.Resource == "":
		return s.discover(r.GroupVersion()), nil
	case r.Method == http.MethodGet && name == "":
		return s.list(resource, namespace, r.URL.Query().Get("labelSelector"), r.URL.Query().Get("fieldSelector"))
	case r.Method == http.MethodGet:
		object, err = s.objects.Get(resource, namespace, name)
	case r.Method == http.MethodDelete:
		return &metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusSuccess}, s.objects.Delete(resource, namespace, name)
	case r.Method == http.MethodPatch && !r.applies():
		patch := clienttesting.NewPatchAction(resource, namespace, name, types.PatchType(r.Header.Get("Content-Type")), r.body)
		_, object, err = clienttesting.ObjectReaction(s.objects)(patch)
	default:
		object, err = s.write(r)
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

func (s *apiServer) write(r request) (runtime.Object, error) {
	resource, namespace := r.GroupVersionResource, r.namespace
	object, err := runtime.Decode(scheme.Codecs.UniversalDeserializer(), r.body)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	head := must(meta.Accessor(object))
	head.SetNamespace(namespace)
	head.SetUID(types.UID(resource.Resource + "/" + head.GetName()))
	if r.Method != http.MethodPost {
		if err = s.objects.Update(resource, object, namespace); !r.applies() || !apierrors.IsNotFound(err) {
			return object, err
		}
	}
	return object, s.objects.Create(resource, object, namespace)
}
