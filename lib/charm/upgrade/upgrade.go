// Package upgrade moves running units to another payload, and only when asked.
//
// An attempt takes one unit through drain, swap and trial, and back if the trial
// fails. A Roll, kept by the leader, gives units their turns. Actions only record
// the one or the other; the steps here carry them on from hook to hook, so an
// interrupted upgrade resumes.
package upgrade

import (
	"cmp"
	"context"
	"errors"

	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/charm/unit"
	"leadline/lib/juju"
	"leadline/lib/release/catalog"
)

const (
	// CodeSkew is a new unit whose payload does not fit the cluster's versions.
	CodeSkew reason.Code = "version-skew"
	// CodeUpgrading is a unit, or the leader's whole cluster, on its way to another release.
	CodeUpgrading reason.Code = "upgrading"
	// CodeFailed is a unit that has stayed on its old release, or gone back to it.
	CodeFailed reason.Code = "upgrade-failed"
	// CodeHalted is a roll that goes no further by itself.
	CodeHalted reason.Code = "upgrade-halted"
	// CodePaused is a roll that the operator has paused.
	CodePaused reason.Code = "upgrade-paused"
)

// Upgrader is a charm's part in upgrades. The functions that a charm has no use for stay nil.
type Upgrader struct {
	*unit.Unit
	Endpoints unit.Endpoints
	// Program is the service whose version is the unit's.
	Program string
	// Confirm returns nil once the cluster, too, sees this unit run a version.
	Confirm func(context.Context, catalog.Version) error
	// Suits returns why the machine cannot run a version.
	Suits func(context.Context, catalog.Version) error

	// Node is a worker's.
	Node Drainer

	// Snapshot returns where the snapshot for a roll is, or why it is not there yet.
	Snapshot func(context.Context, RollID) (string, error)
	// Withdraw takes back what Snapshot has asked another unit for.
	Withdraw func(context.Context) error
	// Tell gives a worker its order, or takes it away with "".
	Tell func(ctx context.Context, worker juju.UnitName, order string) error
	// Examine looks at what a plan would mean for the cluster.
	Examine func(context.Context, Plan) (Findings, error)
}

// Drainer is a worker's Node.
type Drainer interface {
	// Order returns what the leading master last told it.
	Order(context.Context) (string, error)
	Cordoned(context.Context) (bool, error)
	Cordon(ctx context.Context, on bool) error
	// Evict evicts what it can within the limits, and returns the pods that are left.
	Evict(context.Context, Limits) ([]string, error)
}

// memory is what a unit keeps from hook to hook, and for its actions.
type memory struct {
	Releases Releases `json:"standing"`
	// Candidate is the ID of the payload that is ready.
	Candidate string  `json:"candidate,omitempty"`
	Attempt   attempt `json:"attempt,omitzero"`
	// Passed names the candidate and the settings of the last dry run that found nothing.
	Passed string `json:"passed,omitempty"`
}

func (u *Upgrader) memoryFile() string { return u.Paths.State("upgrade.json") }

func (u *Upgrader) recall() (memory, error) {
	m, _, err := stored.LoadOrSpare[memory](u.memoryFile())
	if stored.Damaged(err) {
		return m, nil // review works the releases out again, and the active payload stays.
	}
	return m, err
}

func (u *Upgrader) remember(m memory) error { return stored.SaveWithSpare(u.memoryFile(), m) }

// checkSkew holds back a new unit whose payload does not fit.
func (u *Upgrader) checkSkew(ctx context.Context, payloads unit.Payloads) error {
	if u.Services.Started(u.Program) {
		return nil
	}
	relations, err := u.RelationsOn(ctx, u.Endpoints)
	if err != nil {
		return err
	}
	fleet, err := u.fleet(ctx, relations, Releases{})
	if err != nil {
		return err
	}
	if err := fleet.Welcomes(u.me(Releases{}), catalog.VersionOf(payloads.Active.Manifest)); err != nil {
		return reason.Blocked(CodeSkew, "%v", err).WithFix("attach a payload that fits")
	}
	return nil
}

// review judges an attempt by why a vital flag is down, tells the others how
// this unit stands and, on the leader, moves the roll on.
func (u *Upgrader) review(ctx context.Context, payloads unit.Payloads, failure *reason.Reason) error {
	m, err := u.recall()
	if err != nil {
		return err
	}
	progress := u.judge(ctx, &m.Attempt, payloads, failure)
	u.assess(&m, payloads, failure == nil)
	if payloads.Candidate != nil && !m.Releases.Busy {
		m.Releases.Obstacle = u.dryRun(ctx, &m, payloads.Candidate)
	}
	if err := u.remember(m); err != nil {
		return err
	}
	relations, err := u.RelationsOn(ctx, u.Endpoints)
	if err != nil {
		return err
	}
	if err := u.publish(ctx, relations, m.Releases); err != nil {
		return err
	}
	if a := m.Attempt; progress == nil && m.Releases.Failure != "" {
		progress = reason.Blocked(CodeFailed, "%s failed, %s runs: %s", a.To.Version, a.From.Version, a.Failure).
			WithDetail("%s\nMend the cause and upgrade again, or offer the old payload again.", a.Failure)
	}
	return cmp.Or(progress, u.lead(ctx, relations, m.Releases))
}

// assess works out the unit's Releases.
func (u *Upgrader) assess(m *memory, payloads unit.Payloads, well bool) {
	a := m.Attempt
	s := Releases{Well: well, Busy: a.underWay(), Roll: a.Roll, Next: payloads.Awaited, Fetching: payloads.Awaited != ""}
	if m.Candidate = ""; payloads.Candidate != nil {
		m.Candidate, s.Next = payloads.Candidate.ID, catalog.VersionOf(payloads.Candidate.Manifest)
	}
	switch {
	case s.Busy:
		s.Running, s.Next, s.Fetching = a.From.Version, a.To.Version, false
	case payloads.Active != nil && u.Services.Started(u.Program):
		s.Running = catalog.VersionOf(payloads.Active.Manifest)
	}
	// A failure is forgiven once its payload is no longer on offer.
	if s.Busy || m.Candidate == a.To.ID {
		s.Failure = a.Failure
	}
	m.Releases = s
}

// Start begins an attempt on this unit alone.
func (u *Upgrader) Start(ctx context.Context, limits Limits) (Plan, error) {
	plan, err := u.Plan(ctx, false, limits)
	if err != nil {
		return plan, err
	}
	if err := plan.Refusal(); err != nil {
		return plan, err
	}
	m, err := u.recall()
	if err != nil {
		return plan, err
	}
	current, currentErr := u.Store().Current()
	candidate, candidateErr := u.Store().Open(m.Candidate)
	if err := errors.Join(currentErr, candidateErr); err != nil || current == nil {
		return plan, errors.Join(errors.New("a payload is missing from the store"), err)
	}
	m.Attempt = u.newAttempt(current, candidate, limits, 0)
	return plan, u.remember(m)
}
