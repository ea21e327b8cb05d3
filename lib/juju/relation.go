package juju

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Relation is one relation on an endpoint.
type Relation struct {
	// ID is of the form "endpoint:7".
	ID   string
	hook *Hook
}

// Relations returns the relations on an endpoint, without one that is breaking.
func (h *Hook) Relations(ctx context.Context, endpoint string) ([]Relation, error) {
	ids, err := query[[]string](ctx, h, "relation-ids", endpoint)
	var relations []Relation
	for _, id := range ids {
		if id != h.RelationID || !h.BreaksRelation() {
			relations = append(relations, Relation{ID: id, hook: h})
		}
	}
	return relations, err
}

func (r Relation) endpoint() string {
	endpoint, _, _ := strings.Cut(r.ID, ":")
	return endpoint
}

// Units returns the other side's units that have joined, oldest first.
func (r Relation) Units(ctx context.Context) ([]UnitName, error) {
	if _, known := r.hook.units[r]; !known {
		units, err := query[[]UnitName](ctx, r.hook, "relation-list", "-r", r.ID)
		if err != nil {
			return nil, err
		}
		slices.SortFunc(units, UnitName.Compare)
		r.hook.units[r] = units
	}
	return slices.Clone(r.hook.units[r]), nil
}

// RemoteApplication returns the name of the application on the other side.
func (r Relation) RemoteApplication(ctx context.Context) (string, error) {
	// Every hook lists the units anyway, so their names save a hook command.
	if units, _ := r.Units(ctx); len(units) > 0 {
		return units[0].Application(), nil
	}
	return query[string](ctx, r.hook, "relation-list", "-r", r.ID, "--app")
}

// Bag is one unit's or one application's data in a relation.
type Bag struct {
	relation    Relation
	owner       string
	application bool
}

// Unit returns a unit's bag.
func (r Relation) Unit(name UnitName) Bag { return Bag{relation: r, owner: string(name)} }

// Application returns an application's bag.
func (r Relation) Application(name string) Bag {
	return Bag{relation: r, owner: name, application: true}
}

// Mine returns this unit's bag.
func (r Relation) Mine() Bag { return r.Unit(r.hook.Unit) }

// Ours returns this application's bag. Only the leader may write it and, except
// among peers, read it.
func (r Relation) Ours() Bag { return r.Application(r.hook.Unit.Application()) }

func (b Bag) scope() []string {
	if b.application {
		return []string{"-r", b.relation.ID, "--app"}
	}
	return []string{"-r", b.relation.ID}
}

// Get returns the bag's raw content. The bag of an owner that is gone is empty.
func (b Bag) Get(ctx context.Context) (map[string]string, error) {
	hook := b.relation.hook
	if content, known := hook.bags[b]; known {
		return maps.Clone(content), nil
	}
	if cached := hook.cache.entry(b); cached != nil {
		return maps.Clone(cached.Content), nil
	}
	stdout, err := hook.ask(ctx, "relation-get", append(b.scope(), "-", b.owner)...)
	if saidAny(err, "not found") {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	content, err := decode[map[string]string]("relation-get", stdout)
	if err != nil {
		return nil, err
	}
	hook.cache.add(b, content)
	hook.bags[b] = content
	return maps.Clone(content), nil
}

// Set writes the keys whose values differ; an empty value removes its key.
// Others see the change only when the hook has ended well.
func (b Bag) Set(ctx context.Context, values map[string]string) error {
	current, err := b.Get(ctx)
	if err != nil {
		return err
	}
	changes := map[string]string{}
	for key, value := range values {
		if current[key] != value {
			changes[key] = value
		}
	}
	if len(changes) == 0 {
		return nil
	}
	stdin, err := json.Marshal(changes)
	if err != nil {
		return err
	}
	hook := b.relation.hook
	if _, err := hook.runner.Run(ctx, Command{Name: "relation-set", Args: append(b.scope(), "--file", "-"), Stdin: asYAML(stdin)}); err != nil {
		delete(hook.bags, b)
		return err
	}
	// For the rest of the hook, Juju too would answer with what was written.
	content := map[string]string{}
	maps.Copy(content, current)
	maps.Copy(content, changes)
	maps.DeleteFunc(content, func(_, value string) bool { return value == "" })
	hook.bags[b] = content
	return nil
}

// asYAML escapes the characters of JSON that Juju's YAML reader would refuse or fold.
func asYAML(data []byte) []byte {
	var escaped []byte
	for _, r := range string(data) {
		if unicode.IsControl(r) || r == 0xfeff || r == 0xfffe || r == 0xffff {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped
}
