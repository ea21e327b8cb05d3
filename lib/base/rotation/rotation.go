// Package rotation is the course by which a CA or a key is replaced while all go on using it.
//
// The leader keeps the phase in the same Juju secret as the keys, so a phase is saved before any
// unit hears of it. Each phase is a numbered step, with which every program restarts once. The
// next begins when every unit reports that its programs have been healthy with that number.
package rotation

import (
	"fmt"
	"slices"
	"time"

	"leadline/lib/base/display"
	"leadline/lib/base/reason"
)

// CodeRotating is a CA or a key that is being replaced.
const CodeRotating reason.Code = "rotating"

// Phase is how far a rotation has come. It is empty while there is none.
type Phase string

// The phases, in their order.
const (
	// Trust has everyone accept the new beside the old, which still signs.
	Trust Phase = "trust"
	// Reissue has the new one sign.
	Reissue Phase = "reissue"
	// Drop has everyone refuse the old.
	Drop Phase = "drop"
)

// Steps are the steps that a program has started with. Each counts the phases that have ever begun.
type Steps struct {
	Cluster int `json:"cluster,omitempty"`
	Etcd    int `json:"etcd,omitempty"`
}

// Course is where one rotation stands.
type Course struct {
	Phase Phase `json:"phase,omitempty"`
	// Reissued is when every unit had taken the step of Reissue, and Grace how long the old one counts after that.
	Reissued time.Time     `json:"reissued,omitzero"`
	Grace    time.Duration `json:"grace,omitempty"`
}

// Begin returns the course of a rotation that is asked for.
func Begin(grace time.Duration) Course { return Course{Phase: Trust, Grace: grace} }

// Running reports whether the rotation has begun and not ended.
func (c Course) Running() bool { return c.Phase != "" }

// Enters reports whether the course has begun a phase since it stood as before.
func (c Course) Enters(before Course) bool { return c.Running() && c.Phase != before.Phase }

// Resting reports whether it only waits for its grace to end.
func (c Course) Resting() bool { return c.Phase == Reissue && !c.Reissued.IsZero() }

// GraceEnds returns when a Resting rotation goes on.
func (c Course) GraceEnds() time.Time { return c.Reissued.Add(c.Grace) }

// Next returns what follows once every unit has taken the step.
func (c Course) Next(now time.Time) Course {
	switch c.Phase {
	case Trust:
		c.Phase = Reissue
	case Reissue:
		if !c.Resting() {
			c.Reissued = now.UTC().Truncate(time.Second)
		}
		if !now.Before(c.GraceEnds()) {
			c.Phase = Drop
		}
	default:
		return Course{}
	}
	return c
}

// Doing returns the status of the leader while it works on a phase, or waits for others who do.
func (c Course) Doing(what, format string, args ...any) *reason.Reason {
	number := 1 + slices.Index([]Phase{Trust, Reissue, Drop}, c.Phase)
	return reason.Working(CodeRotating, "rotating %s, phase %d of 3 (%s): %s", what, number, c.Phase, fmt.Sprintf(format, args...))
}

// HeldBy returns the status of the leader while these units have yet to take the step.
func HeldBy[Unit ~string](c Course, what string, units []Unit) *reason.Reason {
	return c.Doing(what, "waiting for %s", display.Few(units)).
		WithDetail("These units have yet to restart, in this order: %s.\nOne that is off, is not healthy, or runs an older charm holds the phase.", units)
}

// Rest returns the leader's note while the rotation is Resting.
func (c Course) Rest(what string) *reason.Reason {
	return reason.Note(CodeRotating, "the old %s counts until %s", what, c.GraceEnds().UTC().Format("2006-01-02 15:04 MST"))
}

// Regrace changes the grace of a rotation that is under way, and says what an action has thereby done.
func (c *Course) Regrace(grace time.Duration) string {
	if c.Phase == Drop {
		return "a rotation is in its last phase already; the leader's status shows progress"
	}
	c.Grace = grace
	return "a rotation is under way already, and goes on with this grace; the leader's status shows progress"
}

// Params are those of the actions that begin a rotation.
type Params struct {
	GraceHours int `json:"grace-hours"`
}

// Grace returns how long the old CA or key is to count after all is reissued.
func (p Params) Grace() time.Duration { return time.Duration(p.GraceHours) * time.Hour }
