package property

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/base/stored"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

// footprint is all that a unit keeps in force, but for its objects in the API.
type footprint struct {
	// Starts counts those of each program that runs.
	Starts map[string]int
	Plan   string
	Ports  []juju.PortRange
	// Published holds its relation values by their place, without what they say of its health.
	Published map[string]string
	// Controller is the secret that a leading integrator keeps for the masters.
	Controller map[string]string
}

// value is one key in a bag.
type value struct {
	relation   *jujutest.Relation
	owner, key string
}

func (v value) String() string { return fmt.Sprintf("%s of %s on %s", v.key, v.owner, v.relation) }

func (v value) text() string { return v.relation.Data(v.owner)[v.key] }

func (v value) set(text string) { v.relation.Set(v.owner, map[string]string{v.key: text}) }

func valuesOn(relation *jujutest.Relation, owners ...string) (values []value) {
	for _, owner := range owners {
		for _, key := range slices.Sorted(maps.Keys(relation.Data(owner))) {
			if v := (value{relation, owner, key}); strings.HasPrefix(v.text(), anyFormat) {
				values = append(values, v)
			}
		}
	}
	return values
}

// valuesOf returns the values of some owners on an application's relations, in a fixed order.
func (w *world) valuesOf(a *application, owners ...string) (values []value) {
	for relation := range w.relationsOf(a) {
		values = append(values, valuesOn(relation, owners...)...)
	}
	slices.SortFunc(values, func(a, b value) int { return strings.Compare(a.String(), b.String()) })
	return values
}

// ownValues returns those that a unit writes.
func (w *world) ownValues(a *application, u *unittest.Unit) []value {
	if u.IsLeader() {
		return w.valuesOf(a, string(u.Name), a.Name)
	}
	return w.valuesOf(a, string(u.Name))
}

func footprintOf(u *unittest.Unit, published []value) footprint {
	plan, _, _ := stored.LoadOrSpare[agentapi.Plan](agentapi.PlanFile(u.Paths))
	f := footprint{Starts: map[string]int{}, Plan: string(must(json.MarshalIndent(plan, "", " "))), Ports: slices.Clone(u.Ports), Published: map[string]string{}}
	for _, program := range u.Daemon.Running() {
		f.Starts[program] = u.Daemon.Starts(program)
	}
	for _, v := range published {
		f.Published[v.String()] = withoutHealth(v.text())
	}
	if u.Paths.Role == layout.Integrator && u.IsLeader() {
		f.Controller = u.Application.Secret("cloud-controller").Fields()
	}
	return f
}

// withoutHealth leaves out the fields in which a unit tells how it is doing.
func withoutHealth(text string) string {
	fields, err := stored.Decode[map[string]json.RawMessage]("", []byte(text))
	if err != nil {
		return text
	}
	for _, field := range []string{"cause", "since", "trouble", "well", "index", "roll"} {
		delete(fields, field)
	}
	if len(fields) == 0 {
		return ""
	}
	return string(must(json.MarshalIndent(fields, "", " ")))
}

// wantInForce runs a unit's hooks, and holds that they leave its footprint and the API as they were.
func (w *world) wantInForce(u *unittest.Unit, what string, published []value, before footprint) {
	w.t.Helper()
	// This hook comes last: before a relation's own, it would make a last good copy from its memo.
	for last := false; !last; {
		if last = len(u.Due()) == 0; last {
			u.Queue("config-changed")
		}
		run, _ := u.Step()
		if run.Err != nil || slices.ContainsFunc(run.Writes, func(write string) bool { return strings.HasPrefix(write, "DELETE ") || write == jujutest.AddSecret }) {
			w.t.Errorf("when %s, %v", what, run)
			break
		}
	}
	if diff := cmp.Diff(before, footprintOf(u, published)); diff != "" {
		w.t.Errorf("when %s, %s changes what is in force:\n%s", what, u.Name, diff)
	}
}
