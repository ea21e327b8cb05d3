package etcdpeers

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"leadline/lib/base/pki"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/juju"
)

// AccessKey is in the application's data.
const AccessKey juju.Key[Access] = "access"

// Access is the leader's record of who may use etcd. It is kept outside etcd, so no restore takes it back.
type Access struct {
	// Owner is the master application whose cluster etcd holds.
	Owner string `json:"owner,omitempty"`
	// Users are those that etcd is known to enforce. No other gets a first certificate.
	Users etcdadmin.Users `json:"users,omitempty"`
	// Credentials is the leader's copy of the units', which outlives them all.
	Credentials []Credential `json:"credentials,omitempty"`
	// Evictions counts the times that someone has lost the right to Kubernetes' keys.
	// Members restart on each, since etcd checks a watch only when it begins.
	Evictions int `json:"evictions,omitempty"`
}

const (
	clientPrefix    = "client:"
	personPrefix    = "operator:"
	tombstonePrefix = "revoked:"
)

// UserOf returns the user of a unit that has sent a request, or of an application that sends none.
func UserOf[Name ~string](client Name) string {
	if user := clientPrefix + string(client); user != Unnumbered().User() {
		return user
	}
	return clientPrefix + string(client) + "/"
}

// ClientOf returns the unit or the application that a user stands for, or "" if it is neither.
func ClientOf(user string) juju.UnitName {
	client, found := strings.CutPrefix(user, clientPrefix)
	if !found || user == Unnumbered().User() {
		return ""
	}
	return juju.UnitName(strings.TrimSuffix(client, "/"))
}

// Credential is a certificate that was packaged for a person.
type Credential struct {
	ID      string    `json:"id"`
	Expires time.Time `json:"expires,omitzero"`
	Revoked bool      `json:"revoked,omitempty"`
	// Issuer is the digest of its CA.
	Issuer string `json:"issuer,omitempty"`
}

// Unnumbered stands for all that were packaged before each had an ID. They share one name.
func Unnumbered() Credential { return Credential{ID: "unnumbered"} }

// User returns the common name in the certificate.
func (c Credential) User() string {
	if c.ID == Unnumbered().ID {
		return clientPrefix + "operator"
	}
	return personPrefix + c.ID
}

// Tombstone returns the user, with no role, that marks the revocation in etcd. A hook
// sees that at once, while it may see another unit's relation data several hooks late.
func (c Credential) Tombstone() string { return tombstonePrefix + c.ID }

// NewCredential returns one that is packaged now.
func NewCredential(id string, now time.Time) Credential {
	return Credential{ID: id, Expires: now.Add(pki.Life).UTC().Truncate(time.Second)}
}

// CatchUp takes in the credentials that actions have packaged or revoked in etcd, and of which Juju may have yet to tell.
func (a *Access) CatchUp(have etcdadmin.Auth, now time.Time) {
	for user := range have.Users {
		if id, packaged := strings.CutPrefix(user, personPrefix); packaged && a.Users[user] == "" {
			a.Credentials = append(a.Credentials, NewCredential(id, now))
		}
		if id, revoked := strings.CutPrefix(user, tombstonePrefix); revoked {
			a.Credentials = append(a.Credentials, Credential{ID: id, Revoked: true})
		}
	}
}

// Credentials returns all that any unit knows of, by ID. A revocation is final, and never forgotten.
func (v View) Credentials(access Access, now time.Time) []Credential {
	all := append([]Credential{Unnumbered()}, access.Credentials...)
	for _, peer := range v.Peers {
		all = append(all, peer.Credentials...)
	}
	byID := map[string]Credential{}
	for _, credential := range all {
		known := byID[credential.ID]
		if known.Expires.After(credential.Expires) {
			credential.Expires = known.Expires
		}
		credential.Revoked, credential.Issuer = credential.Revoked || known.Revoked, cmp.Or(credential.Issuer, known.Issuer)
		byID[credential.ID] = credential
	}
	maps.DeleteFunc(byID, func(_ string, c Credential) bool { return !c.Revoked && !c.Expires.IsZero() && now.After(c.Expires) })
	return slices.SortedFunc(maps.Values(byID), func(a, b Credential) int { return cmp.Compare(a.ID, b.ID) })
}

// OwnUsers returns the users that are no related charm's: etcd's own units, and the people with a credential.
func (v View) OwnUsers(access Access, now time.Time) etcdadmin.Users {
	users := etcdadmin.Users{etcdadmin.RootUser: etcdadmin.Root}
	// A unit that has yet to be refreshed goes by its own name.
	for _, unit := range slices.Concat(v.Units(), slices.Collect(maps.Keys(v.Goal))) {
		users[UserOf(unit)] = etcdadmin.Root
	}
	for _, credential := range v.Credentials(access, now) {
		if !credential.Revoked {
			users[credential.User()] = etcdadmin.Root
		}
	}
	return users
}
