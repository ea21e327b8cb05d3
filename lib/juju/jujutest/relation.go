package jujutest

import (
	"fmt"
	"maps"
	"slices"

	"leadline/lib/base/stored"
	"leadline/lib/juju"
)

// Relation joins two applications, or the peers of one.
type Relation struct {
	model   *Model
	number  int
	ends    [2]end
	removed bool
	// offered is set if the relation crosses models, and offer is then its name in the consuming one.
	offered *Application
	offer   string
	// bags are by the name of a unit or an application. One outlives its unit.
	bags map[string]bag
	// views has an entry for each unit that has entered the relation.
	views map[*Unit]*view
}

type end struct {
	application *Application
	endpoint    string
}

type bag struct {
	content map[string]string
	version int
}

// view is what a unit has been told of a relation by its hooks.
type view struct {
	// members holds the version of each joined unit's bag, and -1 until its first changed hook.
	members     map[juju.UnitName]int
	application int
}

func (m *Model) addRelation(a, b end) *Relation {
	r := &Relation{model: m, number: len(m.relations), ends: [2]end{a, b}, bags: map[string]bag{}, views: map[*Unit]*view{}}
	m.relations = append(m.relations, r)
	return r
}

// Integrate is `juju integrate`. Exactly one pair of endpoints must match.
func (m *Model) Integrate(a, b *Application) *Relation {
	m.t.Helper()
	var pairs [][2]end
	for _, side := range [][2]*Application{{a, b}, {b, a}} {
		for _, provided := range side[0].Charm.meta.Provides {
			for _, required := range side[1].Charm.meta.Requires {
				if provided.Interface == required.Interface {
					pairs = append(pairs, [2]end{{side[0], provided.Name}, {side[1], required.Name}})
				}
			}
		}
	}
	if len(pairs) != 1 {
		m.t.Fatalf("cannot integrate %s and %s: %d pairs of endpoints match", a.Name, b.Name, len(pairs))
	}
	if slices.ContainsFunc(m.relations, func(r *Relation) bool { return r.ends == pairs[0] && r.exists() }) {
		m.t.Fatalf("cannot integrate %s and %s: their last relation has not gone yet", a.Name, b.Name)
	}
	return m.addRelation(pairs[0][0], pairs[0][1])
}

// Peers returns the application's peer relation on an endpoint.
func (a *Application) Peers(endpoint string) *Relation {
	a.model.t.Helper()
	i := slices.IndexFunc(a.model.relations, func(r *Relation) bool { return r.peer() && r.ends[0] == end{a, endpoint} })
	if i < 0 {
		a.model.t.Fatalf("%s has no peer endpoint %q", a.Name, endpoint)
	}
	return a.model.relations[i]
}

// String names the relation's two ends.
func (r *Relation) String() string {
	return r.ends[0].application.Name + ":" + r.ends[0].endpoint + " " + r.ends[1].application.Name + ":" + r.ends[1].endpoint
}

// Remove is `juju remove-relation`.
func (r *Relation) Remove() { r.removed = true }

// exists reports whether Juju still has the relation, with its grants. One that is removed lasts until its last unit has left it.
func (r *Relation) exists() bool { return !r.removed || len(r.views) > 0 }

// Data returns a copy of the committed bag of a unit or an application.
func (r *Relation) Data(owner string) map[string]string { return maps.Clone(r.bags[owner].content) }

// Set changes a bag as its owner's hook would; an empty value removes its key.
func (r *Relation) Set(owner string, values map[string]string) {
	old := r.bags[owner]
	if content := merge(old.content, values); !maps.Equal(content, old.content) {
		r.bags[owner] = bag{content: content, version: old.version + 1}
	}
}

func merge(content, changes map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, content)
	maps.Copy(merged, changes)
	maps.DeleteFunc(merged, func(_, value string) bool { return value == "" })
	return merged
}

// Put writes a typed value in the bag of a unit or an application, given by name.
func Put[T any, Name ~string](r *Relation, owner Name, key juju.Key[T], value T) {
	r.model.t.Helper()
	data, err := stored.Encode(value)
	if err != nil {
		r.model.t.Fatal(err)
	}
	r.Set(string(owner), map[string]string{string(key): string(data)})
}

// Get reads a typed value from a committed bag, and says whether there is one.
func Get[T any, Name ~string](r *Relation, owner Name, key juju.Key[T]) (value T, found bool) {
	r.model.t.Helper()
	data, found := r.bags[string(owner)].content[string(key)]
	if !found {
		return value, false
	}
	value, err := stored.Decode[T]("relation data of "+string(owner), []byte(data))
	if err != nil {
		r.model.t.Fatal(err)
	}
	return value, true
}

func (r *Relation) peer() bool { return r.ends[0] == r.ends[1] }

// sides returns the end of an application and the other one, if it takes part.
func (r *Relation) sides(a *Application) (near, far end, ok bool) {
	if r.ends[0].application == a {
		return r.ends[0], r.ends[1], true
	}
	return r.ends[1], r.ends[0], r.ends[1].application == a
}

func (r *Relation) id(a *Application) string {
	near, _, _ := r.sides(a)
	return fmt.Sprintf("%s:%d", near.endpoint, r.number)
}

// present returns the units on the far side that u should see as joined.
func (r *Relation) present(u *Unit) []juju.UnitName {
	if r.removed || u.dying {
		return nil
	}
	_, far, _ := r.sides(u.Application)
	var names []juju.UnitName
	for _, other := range far.application.Units() {
		if other != u && !other.dying && r.views[other] != nil {
			names = append(names, other.Name)
		}
	}
	return names
}
