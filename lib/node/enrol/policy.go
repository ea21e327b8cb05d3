package enrol

import (
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"leadline/lib/kube"
)

const (
	tokenGroup  = "system:bootstrappers:leadline"
	nodeMetrics = "leadline:node-metrics"
)

// Policy returns what the API must hold for enrolment, and for nodes to work.
func Policy(token string) []runtime.Object {
	const onlyMasters = "leadline-masters-register-nodes"
	reader := metav1.ObjectMeta{Namespace: Namespace, Name: "leadline:enrolment"}
	id, secret, _ := strings.Cut(token, ".")
	return []runtime.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}},
		&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "bootstrap-token-" + id},
			Type:       corev1.SecretTypeBootstrapToken,
			Data: map[string][]byte{
				"token-id": []byte(id), "token-secret": []byte(secret),
				"usage-bootstrap-authentication": []byte("true"), "auth-extra-groups": []byte(tokenGroup),
			},
		},
		&rbacv1.Role{ObjectMeta: reader, Rules: may("", "configmaps", "get")},
		bindRole(reader, tokenGroup),
		// kube-proxy, flannel and the agent use the node's certificate, and must list Nodes.
		bind("leadline:node-proxier", "system:node-proxier", nodesGroup),
		// The agent passes its kubelet's metrics on to a collector.
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: nodeMetrics}, Rules: may("", "nodes/metrics", "get")},
		bind(nodeMetrics, nodeMetrics, nodesGroup),
		bind("leadline:kubelet-api", "system:kubelet-api-admin", kube.KubeletClientGroup),
		bind("leadline:admins", "cluster-admin", kube.AdminGroup),

		// A Node that an administrator has deleted stays away until its unit asks for it.
		&admissionv1.ValidatingAdmissionPolicy{
			ObjectMeta: metav1.ObjectMeta{Name: onlyMasters},
			Spec: admissionv1.ValidatingAdmissionPolicySpec{
				MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
					RuleWithOperations: admissionv1.RuleWithOperations{
						Operations: []admissionv1.OperationType{admissionv1.Create},
						Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"*"}, Resources: []string{"nodes"}},
					},
				}}},
				Validations: []admissionv1.Validation{{
					Expression: "!('" + nodesGroup + "' in request.userInfo.groups)",
					Message:    "only a master registers a node",
					// kubelet goes on to use an existing Node after "forbidden", and after nothing else.
					Reason: new(metav1.StatusReasonForbidden),
				}},
			},
		},
		&admissionv1.ValidatingAdmissionPolicyBinding{
			ObjectMeta: metav1.ObjectMeta{Name: onlyMasters},
			Spec:       admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: onlyMasters, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}},
		},
	}
}

func may(group, resource string, verbs ...string) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}}
}

func bindRole(role metav1.ObjectMeta, to string) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{ObjectMeta: role, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: role.Name}, Subjects: group(to)}
}

func bind(name, clusterRole, to string) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: clusterRole},
		Subjects:   group(to),
	}
}

func group(name string) []rbacv1.Subject {
	return []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: name}}
}
