package jujutest

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"leadline/lib/base/stored"
	"leadline/lib/juju"
)

const maxSecretValue = 6 << 10 // Juju counts 8 KiB of base64.

var secretKey = regexp.MustCompile(`^[a-z](-?[a-z0-9]){2,}$`)

// Secret is an application's secret, or an operator's.
type Secret struct {
	// ID is the URI that secret-add printed.
	ID    juju.SecretID
	Label string
	// Owner is nil for an operator's secret.
	Owner *Application

	model     *Model
	key       string
	revisions []map[string]string
	// relations and applications are what it was granted to.
	relations    []*Relation
	applications []*Application
	// tracked is the revision that each unit which has read it follows.
	tracked map[*Unit]int
}

func (m *Model) newSecret(owner *Application, label string, fields map[string]string) *Secret {
	m.secretIDs++
	key := fmt.Sprintf("c%018d0", m.secretIDs)
	id := "secret:" + key
	if owner != nil {
		id = "secret://" + owner.Home.UUID + "/" + key
	}
	return &Secret{
		ID: juju.SecretID(id), Label: label, Owner: owner,
		model: m, key: key, revisions: []map[string]string{fields}, tracked: map[*Unit]int{},
	}
}

// AddSecret is `juju add-secret` followed by `juju grant-secret`.
func (m *Model) AddSecret(fields map[string]string, readers ...*Application) *Secret {
	secret := m.newSecret(nil, "", fields)
	secret.applications = readers
	m.Secrets = append(m.Secrets, secret)
	return secret
}

// Fields returns the latest revision.
func (s *Secret) Fields() map[string]string { return maps.Clone(s.revisions[len(s.revisions)-1]) }

// Revision returns the number of the latest revision, counting from 1.
func (s *Secret) Revision() int { return len(s.revisions) }

// Update adds a revision, and wakes the units that have read the secret.
func (s *Secret) Update(fields map[string]string) {
	s.revisions = append(s.revisions, fields)
	for u := range s.tracked {
		if !u.dying {
			u.Queue("secret-changed")
		}
	}
}

// Secret returns the application's committed secret with a label, or nil.
func (a *Application) Secret(label string) *Secret {
	return find(a.model.Secrets, func(s *Secret) bool { return s.Owner == a && s.Label == label })
}

// SecretValue returns the committed value of an application's typed secret, and
// whether there is one.
func SecretValue[T any](a *Application, label juju.Secret[T]) (value T, found bool) {
	a.model.t.Helper()
	secret := a.Secret(string(label))
	if secret == nil {
		return value, false
	}
	var data []byte
	for _, field := range slices.Sorted(maps.Keys(secret.Fields())) {
		data = append(data, secret.Fields()[field]...)
	}
	value, err := stored.Decode[T]("secret "+string(label), data)
	if err != nil {
		a.model.t.Fatal(err)
	}
	return value, true
}

func find(secrets []*Secret, match func(*Secret) bool) *Secret {
	if i := slices.IndexFunc(secrets, match); i >= 0 {
		return secrets[i]
	}
	return nil
}

func (s *Secret) home() *Home {
	if s.Owner == nil {
		return &s.model.Home
	}
	return s.Owner.Home
}

func (s *Secret) readableBy(a *Application) bool {
	return s.Owner == a || slices.Contains(s.applications, a) || slices.ContainsFunc(s.relations, func(r *Relation) bool {
		_, _, takesPart := r.sides(a)
		return takesPart && r.exists()
	})
}

// secret finds what a command names, as the hook's own writes have left it.
func (s *session) secret(c *call) (*Secret, error) {
	name, match := "", func(*Secret) bool { return false }
	if len(c.args) > 0 {
		name = path.Base(strings.TrimPrefix(c.args[0], "secret:"))
		// A URI that names no model is of the reader's own.
		match = func(secret *Secret) bool {
			return secret.key == name && (secret.home() == s.unit.Application.Home || c.args[0] == string(secret.ID) && secret.Owner != nil)
		}
	} else if name = c.flag("label"); name != "" {
		match = func(secret *Secret) bool { return secret.Owner == s.unit.Application && secret.Label == name }
	}
	if secret := find(slices.Concat(s.secrets, s.unit.model.Secrets), match); secret != nil {
		return secret, nil
	}
	return nil, fmt.Errorf("secret %q not found", name)
}

// owned finds a secret that the unit may manage.
func (s *session) owned(c *call) (*Secret, error) {
	secret, err := s.secret(c)
	switch {
	case err != nil:
		return nil, err
	case secret.Owner != s.unit.Application:
		return nil, fmt.Errorf("secret %q not found", secret.key)
	case !s.unit.IsLeader():
		return nil, errNotLeader
	}
	return secret, nil
}

// draft returns the hook's own copy of a secret, which commitSecrets applies.
func (s *session) draft(secret *Secret) *Secret {
	if !slices.Contains(s.secrets, secret) {
		secret = new(*secret)
		secret.revisions, secret.relations = slices.Clone(secret.revisions), slices.Clone(secret.relations)
		s.secrets = append(s.secrets, secret)
	}
	return secret
}

func (s *session) commitSecrets() error {
	m := s.unit.model
	for _, draft := range s.secrets {
		old := find(m.Secrets, func(secret *Secret) bool { return secret.key == draft.key })
		switch {
		case old == nil && draft.Label != "" && draft.Owner.Secret(draft.Label) != nil:
			return fmt.Errorf("cannot commit: secret with label %q already exists", draft.Label)
		case old == nil:
			draft.revisions = draft.revisions[len(draft.revisions)-1:]
			m.Secrets = append(m.Secrets, draft)
		default:
			if old.relations = draft.relations; draft.Revision() > old.Revision() {
				old.Update(draft.Fields())
			}
		}
	}
	return s.refusedGrant
}

func secretFields(args []string) (map[string]string, error) {
	fields := map[string]string{}
	for _, arg := range args {
		key, value, _ := strings.Cut(arg, "=")
		key, inFile := strings.CutSuffix(key, "#file")
		if inFile {
			content, err := os.ReadFile(value)
			if err != nil {
				return nil, err
			}
			value = string(content)
		}
		switch {
		case !secretKey.MatchString(key):
			return nil, fmt.Errorf("key %q not valid", key)
		case len(value) > maxSecretValue:
			return nil, fmt.Errorf("secret content for key %q too large: %d bytes", key, len(value))
		}
		fields[key] = value
	}
	return fields, nil
}

func (s *session) secretAdd(c *call) error {
	fields, err := secretFields(c.args)
	if err != nil {
		return err
	}
	if !s.unit.IsLeader() {
		return errNotLeader
	}
	secret := s.unit.model.newSecret(s.unit.Application, c.flag("label"), fields)
	s.secrets = append(s.secrets, secret)
	c.out = []byte(secret.ID + "\n")
	return nil
}

func (s *session) secretSet(c *call) error {
	fields, err := secretFields(c.args[1:])
	if err != nil {
		return err
	}
	secret, err := s.owned(c)
	if err != nil {
		return err
	}
	secret = s.draft(secret)
	secret.revisions = append(secret.revisions, fields)
	return nil
}

func (s *session) secretGet(c *call) error {
	secret, err := s.secret(c)
	switch {
	case err != nil:
		return err
	case c.is("refresh") && c.is("peek"):
		return errors.New("specify one of --peek or --refresh but not both")
	case !secret.readableBy(s.unit.Application):
		return errPermission
	case c.is("peek"):
		return c.print(secret.Fields())
	}
	if _, tracking := secret.tracked[s.unit]; !tracking || c.is("refresh") {
		secret.tracked[s.unit] = secret.Revision()
	}
	return c.print(secret.revisions[min(secret.tracked[s.unit], secret.Revision())-1])
}

func (s *session) secretInfoGet(c *call) error {
	secret, err := s.owned(c)
	if err != nil {
		return err
	}
	return c.print(object{secret.key: object{"revision": secret.Revision(), "label": secret.Label, "owner": "application"}})
}

func (s *session) secretGrant(c *call) error {
	r, err := s.relation(c)
	if err != nil {
		return err
	}
	secret, err := s.owned(c)
	if err != nil {
		return err
	}
	// Juju drops a grant that is in force already.
	switch c.wrote = !slices.Contains(secret.relations, r); {
	case c.wrote && r.removed:
		s.refusedGrant = fmt.Errorf("relation %q: %w", r, ErrNotAlive)
	case r.offered != nil && r.offered != s.unit.Application:
		s.refusedGrant = errConsumerGrant
	case c.wrote:
		secret = s.draft(secret)
		secret.relations = append(secret.relations, r)
	}
	return nil
}
