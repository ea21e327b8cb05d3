package access

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"leadline/lib/kube"
	"leadline/lib/kube/users"
)

// perExpression keeps a list of the longest names within CEL's 100,000 characters.
const perExpression = 300

// byCertificate leaves out those who are impersonated, or come from an identity provider.
const byCertificate = `'authentication.kubernetes.io/credential-id' in request.extra && ` +
	`request.extra['authentication.kubernetes.io/credential-id'].exists(id, id.startsWith('X509SHA256='))`

// Rule refuses each request for which all its conditions hold. They are in CEL, over a SubjectAccessReview.
type Rule struct {
	Name       string
	Conditions []string
}

// Rules returns what an API server must refuse.
func (e *Editor) Rules() []Rule {
	hasHolder := fmt.Sprintf("request.groups.exists(g, g.startsWith(%q))", holderPrefix)
	rules := []Rule{{"other-models", []string{
		hasHolder, fmt.Sprintf("!request.groups.exists(g, g.startsWith(%q))", HolderOf(e.hook.ModelUUID, "")),
	}}}
	if !e.Inherited {
		rules = append(rules,
			// Only an impersonated account has no UID.
			e.allowList("users", Token, "request.uid", fmt.Sprintf("request.user.startsWith(%q) && request.uid != ''", users.SubjectPrefix)),
			e.allowList("admins", Admin, "request.user", fmt.Sprintf("%q in request.groups", kube.AdminGroup), byCertificate))
	}
	if e.Settled {
		rules = append(rules, e.allowList("plain-nodes", PlainNode, "request.user", "'system:nodes' in request.groups && !"+hasHolder, byCertificate))
	}
	var removed []string
	for _, removal := range e.Removals {
		removed = append(removed, string(removal.Holder))
	}
	for i, listed := range among("g", removed) {
		rules = append(rules, Rule{"removed-nodes-" + strconv.Itoa(i), []string{
			fmt.Sprintf("request.groups.exists(g, g.startsWith(%q) && %s)", holderPrefix, listed),
		}})
	}
	return rules
}

// allowList refuses those who meet the conditions, unless field is the ID of a live grant.
func (e *Editor) allowList(name string, kind Kind, field string, conditions ...string) Rule {
	var ids []string
	for _, grant := range e.Live(kind, e.now) {
		ids = append(ids, grant.ID)
	}
	for _, listed := range among(field, ids) {
		conditions = append(conditions, "!"+listed)
	}
	return Rule{name, conditions}
}

// among returns conditions of which one holds if the field is one of the IDs. Each
// searches a string, since CEL's lists cost every request microseconds for each item.
func among(field string, ids []string) (conditions []string) {
	for part := range slices.Chunk(slices.Sorted(slices.Values(ids)), perExpression) {
		conditions = append(conditions, fmt.Sprintf("%+q.contains(' ' + %s + ' ')", " "+strings.Join(part, " ")+" ", field))
	}
	return conditions
}
