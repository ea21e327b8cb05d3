package access

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"leadline/lib/kube"
	"leadline/lib/users"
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
func (b *Book) Rules() []Rule {
	hasHolder := fmt.Sprintf("request.groups.exists(g, g.startsWith(%q))", holderPrefix)
	rules := []Rule{{"other-models", []string{
		hasHolder, fmt.Sprintf("!request.groups.exists(g, g.startsWith(%q))", HolderOf(b.hook.ModelUUID, "")),
	}}}
	if !b.Inherited {
		rules = append(rules,
			// Only an impersonated account has no UID.
			b.allowList("users", Token, "request.uid", fmt.Sprintf("request.user.startsWith(%q) && request.uid != ''", users.SubjectPrefix)),
			b.allowList("admins", Admin, "request.user", fmt.Sprintf("%q in request.groups", kube.AdminGroup), byCertificate))
	}
	if b.Settled {
		rules = append(rules, b.allowList("plain-nodes", PlainNode, "request.user", "'system:nodes' in request.groups && !"+hasHolder, byCertificate))
	}
	var removed []string
	for _, removal := range b.Removals {
		removed = append(removed, string(removal.Holder))
	}
	for i, list := range lists(removed) {
		rules = append(rules, Rule{"removed-nodes-" + strconv.Itoa(i), []string{hasHolder, "request.groups.exists(g, g in " + list + ")"}})
	}
	return rules
}

// allowList refuses those who meet the conditions, unless field is the ID of a live grant.
func (b *Book) allowList(name string, kind Kind, field string, conditions ...string) Rule {
	var ids []string
	for _, grant := range b.Live(kind, b.now) {
		ids = append(ids, grant.ID)
	}
	for _, list := range lists(ids) {
		conditions = append(conditions, "!("+field+" in "+list+")")
	}
	return Rule{name, conditions}
}

// lists writes texts as CEL lists. Go's quoting is also CEL's.
func lists(texts []string) (written []string) {
	for part := range slices.Chunk(slices.Sorted(slices.Values(texts)), perExpression) {
		for i, text := range part {
			part[i] = strconv.QuoteToASCII(text)
		}
		written = append(written, "["+strings.Join(part, ", ")+"]")
	}
	return written
}
