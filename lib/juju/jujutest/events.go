package jujutest

import (
	"errors"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"leadline/lib/juju"
)

// maxSteps is where Settle takes a model for one that never will.
const maxSteps = 5000

// Event is why a hook runs.
type Event struct {
	// Name is that of the hook or the action.
	Name string
	// Remote is the unit that a relation hook is about, if it is about one.
	Remote juju.UnitName

	relation *Relation
	kind     relationHook
}

type relationHook string

const (
	created  relationHook = "created"
	joined   relationHook = "joined"
	changed  relationHook = "changed"
	departed relationHook = "departed"
	broken   relationHook = "broken"
)

func (r *Relation) event(u *Unit, kind relationHook, remote juju.UnitName) Event {
	near, _, _ := r.sides(u.Application)
	return Event{Name: near.endpoint + "-relation-" + string(kind), Remote: remote, relation: r, kind: kind}
}

// Queue makes a hook due, such as "update-status", unless it is already.
func (u *Unit) Queue(hook string) {
	if event := (Event{Name: hook}); !slices.Contains(u.queue, event) {
		u.queue = append(u.queue, event)
	}
}

// Due returns the hooks that Juju may run next on the unit. Like Juju, it works
// them out from what the unit has not been told yet, so changes fold together.
func (u *Unit) Due() []Event {
	switch {
	case u.gone:
		return nil
	case u.retry != nil:
		return []Event{*u.retry}
	case !u.installed:
		if i := slices.IndexFunc(u.queue, func(e Event) bool { return strings.HasSuffix(e.Name, "-storage-attached") }); i >= 0 {
			return []Event{u.queue[i]}
		}
		return []Event{{Name: "install"}}
	}
	var first, rest []Event
	for _, r := range u.model.relations {
		for _, event := range r.due(u) {
			if event.kind == created {
				first = append(first, event)
			} else {
				rest = append(rest, event)
			}
		}
	}
	switch {
	case len(first) > 0:
		return first
	case len(u.queue) > 0 && (u.dying || !u.started):
		return []Event{u.queue[0]}
	case len(u.queue) > 0:
		return append([]Event{u.queue[0]}, rest...)
	case len(rest) > 0 || !u.dying:
		return rest
	case !u.stopped:
		return []Event{{Name: "stop"}}
	default:
		return []Event{{Name: "remove"}}
	}
}

func (r *Relation) due(u *Unit) []Event {
	_, far, takesPart := r.sides(u.Application)
	v, leaving := r.views[u], r.removed || u.dying
	switch {
	case !takesPart || v == nil && leaving:
		return nil
	case v == nil:
		return []Event{r.event(u, created, "")}
	}
	var events []Event
	present, here := r.present(u), map[juju.UnitName]bool{}
	for _, name := range present {
		here[name] = true
	}
	for _, name := range slices.SortedFunc(maps.Keys(v.members), juju.UnitName.Compare) {
		switch {
		case v.members[name] < 0: // A joined hook is always followed by a changed one.
			return []Event{r.event(u, changed, name)}
		case !here[name]:
			events = append(events, r.event(u, departed, name))
		case v.members[name] != r.bags[string(name)].version:
			events = append(events, r.event(u, changed, name))
		}
	}
	for _, name := range present {
		if _, member := v.members[name]; !member {
			events = append(events, r.event(u, joined, name))
		}
	}
	switch {
	case !leaving && v.application != r.bags[far.application.Name].version:
		events = append(events, r.event(u, changed, ""))
	case leaving && len(events) == 0 && !r.peer():
		events = append(events, r.event(u, broken, ""))
	}
	return events
}

// begin shows the unit what the hook is about to tell it. It may be repeated.
func (u *Unit) begin(event Event) {
	u.queue = slices.DeleteFunc(u.queue, func(e Event) bool { return e == event && u.retry == nil })
	r := event.relation
	switch v := r.viewOf(u); {
	case event.kind == created && v == nil:
		r.views[u] = &view{members: map[juju.UnitName]int{}}
		if near, _, _ := r.sides(u.Application); len(u.addresses(near.endpoint)) > 0 {
			addr := u.addresses(near.endpoint)[0].Addr
			r.Set(string(u.Name), map[string]string{"ingress-address": addr.String(), "egress-subnets": netip.PrefixFrom(addr, addr.BitLen()).String()})
		}
	case event.kind == joined:
		v.members[event.Remote] = -1
	case event.kind == changed && event.Remote != "":
		v.members[event.Remote] = r.bags[string(event.Remote)].version
	case event.kind == changed:
		_, far, _ := r.sides(u.Application)
		v.application = r.bags[far.application.Name].version
	case event.kind == departed:
		delete(v.members, event.Remote)
	}
}

func (r *Relation) viewOf(u *Unit) *view {
	if r == nil {
		return nil
	}
	return r.views[u]
}

// finish notes that a hook which was due has ended well.
func (u *Unit) finish(event Event) {
	u.retry = nil
	switch {
	case event.kind == broken:
		delete(event.relation.views, u)
	case event.Name == "install":
		u.installed = true
	case event.Name == "start":
		u.started = true
	case event.Name == "stop" && u.dying:
		u.stopped = true
	case event.Name == "remove" && u.dying:
		u.Vanish()
	}
}

// Shuffle has a seed choose among the hooks that are due, and the next leader
// when one goes. Without it the oldest unit always comes first.
func (m *Model) Shuffle(seed uint64) { m.order = rand.New(rand.NewPCG(seed, 0)) }

func (m *Model) choose(n int) int {
	if m.order == nil {
		return 0
	}
	return m.order.IntN(n)
}

// Step runs the unit's next hook, and returns false if none is due. A hook that
// fails or is killed stays due.
func (u *Unit) Step() (Run, bool) {
	due := u.Due()
	if len(due) == 0 {
		return Run{}, false
	}
	event := due[u.model.choose(len(due))]
	if u.model.BeforeHook != nil {
		u.model.BeforeHook(u, event)
	}
	u.begin(event)
	run := u.run(&session{Run: Run{Event: event}}, u.Application.Program)
	if u.retry = &event; run.Err == nil {
		u.finish(event)
	}
	return run, true
}

// Step runs one hook of one unit, and returns false if none is due.
func (m *Model) Step() (Run, bool) {
	busy := slices.DeleteFunc(m.Units(), func(u *Unit) bool { return len(u.Due()) == 0 })
	if len(busy) == 0 {
		return Run{}, false
	}
	return busy[m.choose(len(busy))].Step()
}

// Settle runs hooks until none is due, and returns their runs. It fails the test
// when a hook fails by its own fault, or when the hooks never end.
func (m *Model) Settle() []Run {
	m.t.Helper()
	var runs []Run
	for range maxSteps {
		run, ran := m.Step()
		if !ran {
			return runs
		}
		if run.Err != nil && !run.Killed() && !errors.Is(run.Err, ErrNotAlive) {
			m.t.Fatalf("%v", run)
		}
		runs = append(runs, run)
	}
	m.t.Fatalf("the model does not settle; the last hooks were %v", runs[len(runs)-6:])
	return nil
}

// Skip brings the model to where Settle would, without running any program: a
// test's way to its starting state.
func (m *Model) Skip() {
	for busy := true; busy; {
		busy = false
		for _, u := range m.Units() {
			for due := u.Due(); len(due) > 0; due = u.Due() {
				u.begin(due[0])
				u.finish(due[0])
				busy = true
			}
		}
	}
}
