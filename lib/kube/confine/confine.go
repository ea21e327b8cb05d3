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

const (
	namePrefix = "leadline-confined-"
	mayNotUse  = "those who are confined to a namespace may not use"

	// podSecurityPrefix begins the labels by which a namespace chooses its Pod Security level.
	podSecurityPrefix = "pod-security.kubernetes.io/"
	enforceLabel      = podSecurityPrefix + "enforce"
)

// What CEL can tell about who asks. One expression can afford two checks of the authorizer.
const (
	isAdministrator = "authorizer.group('*').resource('*').check('*').allowed()"
	isMarked        = "authorizer.group('" + markGroup + "').resource('" + markResource + "').check('" + markVerb + "').allowed()"
	isProgram       = "has(request.userInfo.extra) && 'authentication.kubernetes.io/pod-name' in request.userInfo.extra"
)

// mayEverywhere asks for a right to the request's resource in all namespaces.
func mayEverywhere(verb string) string {
	return "authorizer.group(request.resource.group).resource(request.resource.resource)" +
		".subresource(has(request.subResource) ? request.subResource : '').check('" + verb + "').allowed()"
}

// Objects returns what the API must hold.
func Objects(masters Masters) []runtime.Object {
	return slices.Concat([]runtime.Object{markRole(), sessions(masters.CA)}, workloads(masters).objects(), detours().objects())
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
}

func (p policy) objects() []runtime.Object {
	meta := metav1.ObjectMeta{Name: namePrefix + p.name}
	spec := admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: p.matches},
		Variables:        slices.Concat(trust(), []admissionv1.Variable{{Name: "object", Expression: "dyn(object)"}, {Name: "old", Expression: "dyn(oldObject)"}}, p.variables),
	}
	for _, r := range p.rules {
		spec.Validations = append(spec.Validations, admissionv1.Validation{
			Expression: p.exempt + " || (" + r.holds + ")",
			Message:    mayNotUse + " " + r.forbids + ": " + p.remedy,
			Reason:     new(metav1.StatusReasonForbidden),
		})
	}
	binding := admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: meta.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}}
	return []runtime.Object{
		&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: spec},
		&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: binding},
	}
}

// trust defines `trusted`, and `opened` for a namespace that an administrator has labelled privileged.
func trust() []admissionv1.Variable {
	const enforce = "'" + enforceLabel + "'"
	return []admissionv1.Variable{
		{Name: "administrator", Expression: isAdministrator},
		{Name: "marked", Expression: isMarked},
		{Name: "everywhere", Expression: "request.operation == 'UPDATE' ? " + mayEverywhere("patch") + " || " + mayEverywhere("update") + " : " + mayEverywhere("create")},
		{Name: "program", Expression: isProgram},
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
