package etcdpeers

import (
	"fmt"
	"slices"
	"time"

	"leadline/lib/juju"
)

const (
	// Silence is how long a unit has to answer a QuorumQuery before it counts as off.
	Silence = 30 * time.Second
	// Renewal is how often those that answer are asked again.
	Renewal = Silence / 2
)

// QuorumQuery is the question of a member that has lost quorum: do the others have it?
// Juju carries it between machines that cannot reach each other. Its times are the asker's.
type QuorumQuery struct {
	// Since is when it was first asked, and At when last.
	Since time.Time `json:"since"`
	At    time.Time `json:"at"`
	// Closed is set once whoever has not answered counts as off.
	Closed bool `json:"closed,omitempty"`
}

// Close closes the query if it has stood for long enough. Juju shows a unit a new answer only
// with that answer's own hook, which waits behind actions and wakes. So the unit must also
// have been idle, or else the answer may be there unseen.
func (q *QuorumQuery) Close(busyUntil, now time.Time) {
	const idle, longest = 3 * time.Second, 10 * Silence
	if age := now.Sub(q.Since); !q.Since.IsZero() && (age >= Silence && now.Sub(busyUntil) >= idle || age >= longest) {
		q.Closed = true
	}
}

// Answer is what a running member says to a QuorumQuery.
type Answer struct {
	// To is the query's At.
	To     time.Time `json:"to"`
	Quorum bool      `json:"quorum,omitempty"`
	// Revision is given only without quorum, when it stands still.
	Revision int64 `json:"revision,omitempty"`
}

// Answers returns those that a unit's query has had lately from the members of its generation, oldest unit first.
func (v View) Answers(asker juju.UnitName) []juju.From[Answer] {
	me := v.Peers[asker]
	var answers []juju.From[Answer]
	for _, unit := range v.Holders(me.Generation) {
		answer, given := v.Peers[unit].Answers[asker]
		if given && !me.Query.Since.IsZero() && !answer.To.Before(me.Query.Since) && me.Query.At.Sub(answer.To) <= Silence {
			answers = append(answers, juju.From[Answer]{Unit: unit, Value: answer})
		}
	}
	return answers
}

// Awaited returns the members that may yet answer a unit's query.
func (v View) Awaited(asker juju.UnitName) []juju.UnitName {
	me, answers := v.Peers[asker], v.Answers(asker)
	if me.Query.Closed {
		return nil
	}
	return slices.DeleteFunc(v.Holders(me.Generation), func(unit juju.UnitName) bool {
		return unit == asker || slices.ContainsFunc(answers, func(answer juju.From[Answer]) bool { return answer.Unit == unit })
	})
}

// Objection returns why the answers rule out a rebuild from a unit's data at a revision.
func (v View) Objection(asker juju.UnitName, revision int64) error {
	var newest juju.From[Answer]
	for _, answer := range v.Answers(asker) {
		if answer.Value.Quorum {
			return fmt.Errorf("%s has quorum, and this member is only cut off from it", answer.Unit)
		}
		if answer.Value.Revision > newest.Value.Revision {
			newest = answer
		}
	}
	if newest.Value.Revision > revision {
		return NewerData(string(newest.Unit), newest.Value.Revision, revision)
	}
	return nil
}

// NewerData is the refusal to rebuild from a member that is behind another.
func NewerData(member string, theirs, ours int64) error {
	return fmt.Errorf("%s has newer data (revision %d, against %d here): run rebuild there", member, theirs, ours)
}

// Rebuilt reports whether a generation comes of a rebuild that took the other members for lost.
func (v View) Rebuilt(generation Generation) bool {
	return generation.Number > 0 && v.first(func(peer Peer) bool { return peer.Rebuilt == generation }) != ""
}

// Dissenter returns the oldest unit that keeps its data in spite of a generation, or "".
func (v View) Dissenter(against Generation) juju.UnitName {
	return v.first(func(peer Peer) bool { return peer.HasData && against.Number > 0 && peer.Defies == against })
}

func (v View) first(match func(Peer) bool) juju.UnitName {
	for _, unit := range v.Units() {
		if match(v.Peers[unit]) {
			return unit
		}
	}
	return ""
}
