package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/machine/supervisor"
	"leadline/lib/release/catalog"
	"leadline/lib/release/payload"
)

const (
	// soak is how long a release must stay healthy. It outlasts the agent's last
	// findings about the old one.
	soak = 10 * time.Second
	// crashGrace is how long a program may keep exiting: some do so once or twice
	// while the API server restarts.
	crashGrace = 45 * time.Second
)

// Limits say how each unit is upgraded.
type Limits struct {
	// Drain is how long a worker's pods may take to leave. With 0 they stay.
	Drain time.Duration `json:"drain,omitempty"`
	// Trial is how long the new release may take to become healthy.
	Trial time.Duration `json:"trial"`
	// Force lets the drain delete any pod, and DeleteEmptyDirData one that has an emptyDir.
	Force              bool `json:"force,omitempty"`
	DeleteEmptyDirData bool `json:"delete-emptydir-data,omitempty"`
}

type phase string

const (
	draining  phase = "draining"
	trying    phase = "trying"
	reverting phase = "reverting"
	// closing only has the node to uncordon.
	closing phase = "closing"
	over    phase = ""
)

type build struct {
	ID      string          `json:"id"`
	Version catalog.Version `json:"version"`
}

func buildOf(p *payload.Payload) build {
	return build{ID: p.ID, Version: catalog.VersionOf(p.Manifest)}
}

// attempt is one unit's way from one payload to another. Each phase is saved
// before anything is done for it, and can be done again.
type attempt struct {
	From   build  `json:"from"`
	To     build  `json:"to"`
	Limits Limits `json:"limits"`
	// Roll is 0 for an attempt that an operator began on this unit alone.
	Roll     RollID    `json:"roll,omitempty"`
	Phase    phase     `json:"phase,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"`
	// Cordoned is set if the attempt, and not an operator, has cordoned the node.
	Cordoned bool `json:"cordoned,omitempty"`
	// WellSince and CrashingSince are zero while it is not so.
	WellSince     time.Time `json:"well-since,omitzero"`
	CrashingSince time.Time `json:"crashing-since,omitzero"`
	Failure       string    `json:"failure,omitempty"`
}

func (a attempt) underWay() bool { return a.Phase != over }

func (a *attempt) enter(next phase, now time.Time) {
	a.Phase, a.Deadline, a.WellSince, a.CrashingSince = next, now.Add(a.Limits.Trial), time.Time{}, time.Time{}
	if next == draining {
		a.Deadline = now.Add(a.Limits.Drain)
	}
}

func (u *Upgrader) newAttempt(from, to *payload.Payload, limits Limits, roll RollID) attempt {
	a := attempt{From: buildOf(from), To: buildOf(to), Limits: limits, Roll: roll}
	if a.enter(trying, u.Now()); u.Node != nil && limits.Drain > 0 && u.Services.Started(u.Program) {
		a.enter(draining, u.Now())
	}
	return a
}

// swap takes up a turn, drains, and activates the payload that
// an attempt calls for. The steps after it then restart what has changed.
func (u *Upgrader) swap(ctx context.Context, payloads *unit.Payloads) error {
	m, err := u.recall()
	if err != nil {
		return err
	}
	a := &m.Attempt
	if !a.underWay() {
		if payloads.Candidate == nil {
			return nil
		}
		if err := u.takeTurn(ctx, &m, *payloads); err != nil || !a.underWay() {
			return err
		}
	}
	if u.Event == "start" {
		a.enter(a.Phase, u.Now()) // The time that the machine was off does not count.
	}
	var progress error
	if a.Phase == draining {
		progress = u.drain(ctx, &m, payloads.Candidate)
	}
	if err := u.remember(m); err != nil {
		return err
	}
	if a.Phase == trying {
		if err = u.use(payloads, a.To); err != nil {
			a.Failure = err.Error()
			a.enter(reverting, u.Now())
			err = u.remember(m)
		}
	}
	if a.Phase == reverting && err == nil {
		err = u.use(payloads, a.From)
	}
	return cmp.Or(err, progress)
}

// use activates a payload, and leaves the candidate as the next hook will find it.
func (u *Upgrader) use(payloads *unit.Payloads, b build) error {
	if payloads.Active.ID == b.ID {
		return nil
	}
	p, err := u.Store().Open(b.ID)
	if err != nil {
		return err
	}
	offered := cmp.Or(payloads.Candidate, payloads.Active)
	if err := u.Switch(payloads.Active, p); err != nil {
		return err
	}
	if payloads.Active, payloads.Candidate = p, offered; offered.ID == p.ID {
		payloads.Candidate = nil
	}
	u.Retry()
	return nil
}

func (u *Upgrader) drain(ctx context.Context, m *memory, candidate *payload.Payload) error {
	a := &m.Attempt
	if candidate == nil || candidate.ID != a.To.ID {
		a.Phase, a.Failure = closing, "the payload was taken back during the drain"
		return nil
	}
	left, err := u.evict(ctx, m)
	if err == nil && len(left) == 0 {
		a.enter(trying, u.Now())
		return nil
	}
	held := "pods are still stopping: " + strings.Join(left, ", ")
	if err != nil {
		held = reason.Of(err).Summary
	}
	if u.Now().After(a.Deadline) {
		a.Phase, a.Failure = closing, fmt.Sprintf("no drain in %s: %s", a.Limits.Drain, held)
		return nil
	}
	return reason.Working(CodeUpgrading, "draining for %s: %s", a.To.Version, held)
}

func (u *Upgrader) evict(ctx context.Context, m *memory) (left []string, err error) {
	already, err := u.Node.Cordoned(ctx)
	if err != nil {
		return nil, err
	}
	if !already {
		m.Attempt.Cordoned = true
		if err := u.remember(*m); err != nil {
			return nil, err
		}
		if err := u.Node.Cordon(ctx, true); err != nil {
			return nil, err
		}
	}
	return u.Node.Evict(ctx, m.Attempt.Limits)
}

// judge moves an attempt on by the unit's health, and returns what it waits for.
// Failure is why a vital flag is down.
func (u *Upgrader) judge(ctx context.Context, a *attempt, payloads unit.Payloads, failure *reason.Reason) error {
	switch {
	case a.Phase == trying:
		if err := u.try(ctx, a, payloads.Active, failure); err != nil {
			return err
		}
	case a.Phase == reverting && (!a.From.is(payloads.Active) || failure != nil && u.Now().Before(a.Deadline)):
		return goingBack(*a)
	case a.Phase == reverting:
		a.Phase = closing
	}
	if a.Phase != closing {
		return nil
	}
	if a.Cordoned {
		if err := u.Node.Cordon(ctx, false); err != nil {
			return err
		}
	}
	a.Phase, a.Cordoned = over, false
	if a.Failure != "" || payloads.Candidate != nil {
		return nil
	}
	u.Log(ctx, "upgraded from %s to %s", a.From.Version, a.To.Version)
	return u.Store().Prune()
}

func (b build) is(p *payload.Payload) bool { return p != nil && p.ID == b.ID }

func (u *Upgrader) try(ctx context.Context, a *attempt, active *payload.Payload, failure *reason.Reason) error {
	now := u.Now()
	switch {
	case !a.To.is(active):
		failure = cmp.Or(failure, reason.Waiting(CodeUpgrading, "the payload is not active"))
	case !u.Services.Started(u.Program):
		a.Phase = closing // It is still behind its gate, so there is nothing to judge or to lose.
		return nil
	case failure == nil && u.Confirm != nil:
		failure = reason.Of(u.Confirm(ctx, a.To.Version))
	}
	a.WellSince = since(failure == nil, a.WellSince, now)
	a.CrashingSince = since(failure != nil && failure.Code == supervisor.CodeCrashLoop, a.CrashingSince, now)
	switch {
	case failure == nil && now.Sub(a.WellSince) >= soak:
		a.Phase = closing
		return nil
	case failure == nil:
		u.WakeAt(a.WellSince.Add(soak))
		return reason.Working(CodeUpgrading, "trying %s: it must stay healthy for %s", a.To.Version, soak)
	case now.After(a.Deadline), !a.CrashingSince.IsZero() && now.Sub(a.CrashingSince) >= crashGrace:
		a.Failure = failure.Summary
		a.enter(reverting, now)
		u.Log(ctx, "going back to %s: %v", a.From.Version, failure)
		u.WakeAt(now)
		return goingBack(*a)
	}
	return reason.Working(CodeUpgrading, "trying %s: %s", a.To.Version, failure.Summary)
}

func goingBack(a attempt) error {
	return reason.Working(CodeUpgrading, "going back to %s: %s", a.From.Version, a.Failure)
}

// since returns when something that holds now began to, and zero if it does not hold.
func since(holds bool, began, now time.Time) time.Time {
	switch {
	case !holds:
		return time.Time{}
	case began.IsZero():
		return now
	}
	return began
}
