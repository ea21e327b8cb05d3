// Package access decides which of the credentials that the cluster has handed
// out still count. The list is in Juju, where no restore of etcd turns it back,
// and each API server checks every request against it.
package access

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"leadline/lib/base/pki"
	"leadline/lib/juju"
)

// Kind is the form of a credential.
type Kind string

// The kinds.
const (
	// Token is a user's, and its ID the UID of the user's ServiceAccount.
	Token Kind = "token"
	// Admin is an administrator's certificate, and its ID the name in it.
	Admin Kind = "admin"
	// PlainNode is a node's certificate from before those named their Holder, and its ID the name in it.
	PlainNode Kind = "plain-node"
)

// mostRevoked bounds the revoked grants that are remembered. One that is forgotten is still not admitted.
const mostRevoked = 500

// Grant is one credential. What has none is refused.
type Grant struct {
	Kind Kind   `json:"kind"`
	ID   string `json:"id"`
	// Name is what the actions call it.
	Name string `json:"name,omitempty"`
	// Ends is zero for a token, whose grant lasts as long as its account.
	Ends    time.Time `json:"ends,omitzero"`
	Revoked bool      `json:"revoked,omitempty"`
	// Exposed is set if an action once returned it in clear.
	Exposed bool `json:"exposed,omitempty"`
	// InSecret is set while a Juju secret holds it.
	InSecret bool `json:"in-secret,omitempty"`
	// Issuer is the digest of the CA of an administrator's certificate.
	Issuer string `json:"issuer,omitempty"`
	// Era is the last in which a token's account was seen.
	Era string `json:"era,omitempty"`
}

// SecretLabel is the label of the Juju secret that may hold the credential.
func (g Grant) SecretLabel() string { return "kubeconfig-" + g.ID }

// RenewalLabel is that of the secret that may hold its latest token.
func (g Grant) RenewalLabel() string { return "kubeconfig-renewed-" + g.ID }

func (g Grant) ended(now time.Time) bool { return !g.Ends.IsZero() && !now.Before(g.Ends) }

// holderPrefix begins every Holder.
const holderPrefix = "leadline:unit:"

// Holder is the group by which a node's certificate names its unit. It tells a
// removed unit's certificates from those of the next unit with that node name.
type Holder string

// HolderOf returns a unit's Holder.
func HolderOf(modelUUID string, unit juju.UnitName) Holder {
	return Holder(fmt.Sprintf("%s%.8s:%s", holderPrefix, modelUUID, unit))
}

// Removal is a node whose unit has left the model.
type Removal struct {
	Holder Holder    `json:"holder"`
	At     time.Time `json:"at"`
	// Addr is set if the node was still running, and so has connections to close.
	Addr netip.Addr `json:"address,omitzero"`
}

// Ledger lists the people who are let in, and the nodes that no longer are.
type Ledger struct {
	// Settled is set once the leader has taken over what etcd held before there was a ledger.
	Settled  bool      `json:"settled,omitempty"`
	Grants   []Grant   `json:"grants,omitempty"`
	Removals []Removal `json:"removals,omitempty"`
}

// Find returns the grant with an ID.
func (l *Ledger) Find(id string) (Grant, bool) {
	if i := slices.IndexFunc(l.Grants, func(g Grant) bool { return g.ID == id }); i >= 0 {
		return l.Grants[i], true
	}
	return Grant{}, false
}

// Live returns the grants of a kind that count now.
func (l *Ledger) Live(kind Kind, now time.Time) []Grant {
	return slices.DeleteFunc(slices.Clone(l.Grants), func(g Grant) bool { return g.Kind != kind || g.Revoked || g.ended(now) })
}

// holds reports whether merging a grant would change nothing.
func (l *Ledger) holds(grant Grant) bool {
	known, found := l.Find(grant.ID)
	return found && (known.Revoked || !grant.Revoked && (known.InSecret || !grant.InSecret))
}

// merge adds grants. In whatever order they come, a revocation wins.
func (l *Ledger) merge(grants ...Grant) {
	for _, grant := range grants {
		if !l.holds(grant) {
			l.Forget(grant.ID)
			l.Grants = append(l.Grants, grant)
		}
	}
}

// Forget drops a grant without a trace.
func (l *Ledger) Forget(id string) {
	l.Grants = slices.DeleteFunc(l.Grants, func(g Grant) bool { return g.ID == id })
}

// Removed reports whether a unit's node is shut out.
func (l *Ledger) Removed(holder Holder) bool {
	return slices.ContainsFunc(l.Removals, func(r Removal) bool { return r.Holder == holder })
}

// Remove shuts a node out.
func (l *Ledger) Remove(removal Removal) {
	if !l.Removed(removal.Holder) {
		l.Removals = append(l.Removals, removal)
	}
}

// Readmit undoes Remove, for a unit that turns out to be in the model.
func (l *Ledger) Readmit(holder Holder) {
	l.Removals = slices.DeleteFunc(l.Removals, func(r Removal) bool { return r.Holder == holder })
}

// trim drops what has expired by itself, and the oldest revoked grants.
func (l *Ledger) trim(now time.Time) {
	l.Removals = slices.DeleteFunc(l.Removals, func(r Removal) bool { return now.Sub(r.At) > pki.Life })
	revoked := 0
	for i, grant := range slices.Backward(slices.Clone(l.Grants)) {
		if grant.Revoked {
			revoked++
		}
		if grant.ended(now) || grant.Revoked && revoked > mostRevoked {
			l.Grants = slices.Delete(l.Grants, i, i+1)
		}
	}
}
