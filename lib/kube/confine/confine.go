// Package confine keeps those who have rights only in namespaces off the machines.
//
// Kubernetes' Pod Security admission judges a pod by its namespace, so it cannot tell a user's
// pod from an administrator's beside it. These admission policies apply its baseline standard by
// who asks. They judge templates too, since the controllers that make pods of those are trusted.
package confine

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// podSecurityPrefix begins the labels by which a namespace chooses its Pod Security level.
const podSecurityPrefix = "pod-security.kubernetes.io/"

// Objects returns what the API must hold.
func Objects(masters Masters) []runtime.Object {
	return slices.Concat([]runtime.Object{markRole()}, workloads(masters).objects(), sessions().objects(), detours().objects())
}

// rule is a CEL expression that holds for a harmless request, and the name of what it forbids.
type rule struct{ forbids, holds string }

// policy is rules that bind all who are not exempt.
type policy struct {
	name      string
	matches   []admissionv1.NamedRuleWithOperations
	variables []admissionv1.Variable
	// exempt is a CEL expression, and remedy tells the others what would help.
	exempt, remedy string
	rules          []rule
	// ofPod gives the expressions, as params, the pod that the request names.
	ofPod bool
}

func (p policy) objects() []runtime.Object {
	meta := metav1.ObjectMeta{Name: "leadline-confined-" + p.name}
	spec := admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: p.matches},
		Variables:        slices.Concat(trust(), []admissionv1.Variable{{Name: "object", Expression: "dyn(object)"}, {Name: "old", Expression: "dyn(oldObject)"}}, p.variables),
	}
	for _, r := range p.rules {
		spec.Validations = append(spec.Validations, admissionv1.Validation{
			Expression: p.exempt + " || (" + r.holds + ")",
			Message:    "those who are confined to a namespace may not use " + r.forbids + ": " + p.remedy,
			Reason:     new(metav1.StatusReasonForbidden),
		})
	}
	binding := admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: meta.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}}
	if p.ofPod {
		// The policy is tried with each pod of the request's namespace.
		spec.ParamKind = &admissionv1.ParamKind{APIVersion: "v1", Kind: "Pod"}
		spec.MatchConditions = []admissionv1.MatchCondition{{Name: "named", Expression: "params.metadata.name == request.name"}}
		binding.ParamRef = &admissionv1.ParamRef{Selector: &metav1.LabelSelector{}, ParameterNotFoundAction: new(admissionv1.AllowAction)}
	}
	return []runtime.Object{
		&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: spec},
		&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: binding},
	}
}

// trust defines `trusted`, and `opened` for a namespace that an administrator has labelled privileged.
// A check with no namespace asks for the right in all of them. One expression can afford two checks.
func trust() []admissionv1.Variable {
	const (
		same    = "authorizer.group(request.resource.group).resource(request.resource.resource).subresource(has(request.subResource) ? request.subResource : '')"
		enforce = "'" + podSecurityPrefix + "enforce'"
	)
	return []admissionv1.Variable{
		{Name: "administrator", Expression: "authorizer.group('*').resource('*').check('*').allowed()"},
		{Name: "marked", Expression: "authorizer.group('" + markGroup + "').resource('" + markResource + "').check('" + markVerb + "').allowed()"},
		{Name: "everywhere", Expression: "request.operation == 'UPDATE' ? " + same + ".check('patch').allowed() || " + same + ".check('update').allowed() : " + same + ".check('create').allowed()"},
		{Name: "program", Expression: "has(request.userInfo.extra) && 'authentication.kubernetes.io/pod-name' in request.userInfo.extra"},
		{Name: "trusted", Expression: "variables.administrator || (variables.program || variables.everywhere) && !variables.marked"},
		{Name: "opened", Expression: "has(namespaceObject.metadata.labels) && " + enforce + " in namespaceObject.metadata.labels && namespaceObject.metadata.labels[" + enforce + "] == 'privileged'"},
	}
}

func match(operations []admissionv1.OperationType, group string, resources ...string) admissionv1.NamedRuleWithOperations {
	return admissionv1.NamedRuleWithOperations{RuleWithOperations: admissionv1.RuleWithOperations{
		Operations: operations,
		Rule:       admissionv1.Rule{APIGroups: []string{group}, APIVersions: []string{"v1"}, Resources: resources},
	}}
}
