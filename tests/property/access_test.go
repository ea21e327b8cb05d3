package property

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/auth/rbac/validation"

	"leadline/lib/base/pki"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/node/enrol"
)

// user is who the API server takes a client for. One with no name has proved nothing.
type user struct {
	name   string
	groups []string
}

// admit returns the API server's refusal of a request, if any, and records it.
func (c *apiClient) admit(server *unittest.Unit, r request) error {
	who, token := c.authenticate(server, r)
	if who.name != "" && c.api.allows(who, r) {
		return nil
	}
	// Workers may have the token before the API has its rights, which come before the first Node.
	if !token || len(c.api.nodes()) > 0 {
		c.api.refused = append(c.api.refused, fmt.Sprintf("%s %s to %v", r.Method, r.URL.Path, who))
	}
	if who.name == "" {
		return apierrors.NewUnauthorized("neither a valid certificate nor a known token")
	}
	return apierrors.NewForbidden(r.GroupResource(), r.name, fmt.Errorf("no rule allows it to %s", who.name))
}

func (c *apiClient) authenticate(server *unittest.Unit, r request) (who user, byToken bool) {
	if token, bearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); bearer {
		for _, secret := range all[*corev1.Secret](c.api, metav1.NamespaceSystem) {
			field := func(name string) string { return string(secret.Data[name]) }
			if id := field("token-id"); token == id+"."+field("token-secret") && secret.Name == "bootstrap-token-"+id &&
				secret.Type == corev1.SecretTypeBootstrapToken && field("usage-bootstrap-authentication") == "true" {
				who = user{"system:bootstrap:" + id, append(strings.Split(field("auth-extra-groups"), ","), "system:bootstrappers")}
			}
		}
		return who, true
	}
	if c.certified.name == "" && c.settings.GetClientCertificate != nil {
		cert := must(c.settings.GetClientCertificate(&tls.CertificateRequestInfo{})).Leaf
		options := x509.VerifyOptions{Roots: x509.NewCertPool(), CurrentTime: c.Now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
		options.Roots.AppendCertsFromPEM([]byte(must(pki.Read(server.Paths.Cert("ca")))))
		if _, err := cert.Verify(options); err == nil {
			c.certified = user{cert.Subject.CommonName, cert.Subject.Organization}
		}
	}
	return c.certified, false
}

func (r request) verb() string {
	collection := map[string]string{http.MethodGet: "list", http.MethodDelete: "deletecollection"}
	if verb := collection[r.Method]; verb != "" && r.name == "" {
		return verb
	}
	return strings.NewReplacer("post", "create", "put", "update").Replace(strings.ToLower(r.Method))
}

// allows decides as the authorizers Node and RBAC do. Of Kubernetes' own policy it has only what hooks rely on.
func (s *apiServer) allows(who user, r request) bool {
	node, named := strings.CutPrefix(who.name, "system:node:")
	switch {
	case slices.Contains(who.groups, "system:masters"):
		return true
	case r.Resource == "": // The role system:discovery.
		return r.Method == http.MethodGet && (r.URL.Path == "/readyz" || strings.HasPrefix(r.URL.Path, "/api"))
	}
	asked := rbacv1.PolicyRule{Verbs: []string{r.verb()}, APIGroups: []string{r.Group}, Resources: []string{path.Join(r.Resource, r.subresource)}}
	if r.name != "" {
		asked.ResourceNames = []string{r.name}
	}
	granted, _ := validation.Covers(s.rulesOf(who, r.namespace), []rbacv1.PolicyRule{asked})
	return granted || named && slices.Contains(who.groups, "system:nodes") && nodeMay(node, r)
}

// nodeMay is the Node authorizer with NodeRestriction, for a node that runs no pod. That admits some labels, and this none.
func nodeMay(node string, r request) bool {
	switch r.verb() + " " + path.Join(r.Group, r.Resource, r.subresource) {
	case "get nodes", "patch nodes":
		return r.name == node && !regexp.MustCompile(`"(taints|labels|ownerReferences)"`).Match(r.body)
	case "list pods":
		return slices.Contains(strings.Split(r.URL.Query().Get("fieldSelector"), ","), "spec.nodeName="+node)
	case "delete coordination.k8s.io/leases":
		return r.namespace == corev1.NamespaceNodeLease && r.name == node
	}
	return false
}

// rulesOf returns what the stored bindings give a user in a namespace, or with "" in the whole cluster.
func (s *apiServer) rulesOf(who user, namespace string) (rules []rbacv1.PolicyRule) {
	roles := map[string][]rbacv1.PolicyRule{
		"ClusterRole system:node-proxier": {{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"get", "list", "watch"}}},
	}
	bind := func(role rbacv1.RoleRef, subjects []rbacv1.Subject) {
		if slices.ContainsFunc(subjects, func(s rbacv1.Subject) bool {
			return s.Kind == rbacv1.UserKind && s.Name == who.name || s.Kind == rbacv1.GroupKind && (s.Name == "system:authenticated" || slices.Contains(who.groups, s.Name))
		}) {
			rules = append(rules, roles[role.Kind+" "+role.Name]...)
		}
	}
	for _, role := range all[*rbacv1.ClusterRole](s, "") {
		roles["ClusterRole "+role.Name] = role.Rules
	}
	for _, binding := range all[*rbacv1.ClusterRoleBinding](s, "") {
		bind(binding.RoleRef, binding.Subjects)
	}
	if namespace == "" {
		return rules
	}
	for _, role := range all[*rbacv1.Role](s, namespace) {
		roles["Role "+role.Name] = role.Rules
	}
	for _, binding := range all[*rbacv1.RoleBinding](s, namespace) {
		bind(binding.RoleRef, binding.Subjects)
	}
	return rules
}

func TestEnrolmentNeedsTheRuleThatTheMasterGrants(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 1, 1, 0)
	granted := all[*rbacv1.Role](w.api, enrol.Namespace)[0]
	empty, roles := &rbacv1.Role{ObjectMeta: granted.ObjectMeta}, rbacv1.SchemeGroupVersion.WithResource("roles")
	must(0, w.api.objects.Update(roles, empty, enrol.Namespace))
	w.api.mayRefuse = true
	newcomer := w.addUnit(w.workers)
	w.Settle()
	newcomer.WantStatus(juju.Waiting, "yet to sign")
	if want := "GET /api/v1/namespaces/leadline-enrolment/configmaps/" + nodeName(newcomer) + " to {system:bootstrap:"; !strings.Contains(fmt.Sprint(w.api.refused), want) {
		t.Errorf("the API has refused %q, want %q", w.api.refused, want)
	}

	must(0, w.api.objects.Update(roles, granted, enrol.Namespace))
	w.api.mayRefuse, w.api.refused = false, nil
	w.converge()
}

func TestANodeHasItsRightsAndNoMore(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 1, 1, 0)
	worker, master := w.staying(w.workers)[0], w.staying(w.masters)[0]
	client := must(kube.Open(kube.KubeconfigFile(worker.Paths, "node"), kube.Timeout, worker.Transport)).CoreV1().RESTClient()
	for path, allowed := range map[string]bool{
		"/api/v1/nodes": true, "/apis/networking.k8s.io/v1/networkpolicies": true, "/api/v1/namespaces/" + kube.DirectoryNamespace + "/configmaps": true,
		"/api/v1/pods": false, "/api/v1/configmaps": false, "/api/v1/namespaces/kube-system/secrets": false,
	} {
		if err := client.Get().AbsPath(path).Do(t.Context()).Error(); allowed && err != nil || !allowed && !apierrors.IsForbidden(err) {
			t.Errorf("listing %s gives %v, want allowed: %t", path, err, allowed)
		}
	}
	if err := client.Patch(types.MergePatchType).Resource("nodes").Name(nodeName(master)).Body([]byte("{}")).Do(t.Context()).Error(); !apierrors.IsForbidden(err) {
		t.Errorf("a change to another's Node gives %v", err)
	}
}
