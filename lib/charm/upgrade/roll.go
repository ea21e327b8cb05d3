package upgrade

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/charm/unit"
	"leadline/lib/juju"
	"leadline/lib/release/catalog"
)

// rollKey is in the application's data among its peers, so any leader can carry it on.
const rollKey juju.Key[roll] = "roll"

// RollID is when a roll began, in Unix seconds. Each is higher than the last.
type RollID int64

// order is what a unit needs to know of a roll.
type order struct {
	ID      RollID          `json:"id"`
	Version catalog.Version `json:"version"`
	Limits  Limits          `json:"limits"`
}

type state string

const (
	rolling state = "rolling"
	paused  state = "paused"
	// ended is a roll that has finished, or that a unit's failure has halted.
	ended state = "ended"
)

// roll is the upgrade of a whole cluster: servers one at a time, then workers.
type roll struct {
	order
	State     state `json:"state"`
	BatchSize int   `json:"batch-size"`
	// Force lets it go on while a server is unwell.
	Force bool `json:"force,omitempty"`
	// NeedsSnapshot is set until one has been saved.
	NeedsSnapshot bool `json:"needs-snapshot,omitempty"`
	// Turn holds the units that may upgrade now.
	Turn []juju.UnitName `json:"turn,omitempty"`
	// Since is when Turn last changed.
	Since time.Time `json:"since,omitzero"`
}

// Request is what an operator asks of a roll.
type Request struct {
	Limits Limits
	// BatchSize is how many workers upgrade at once.
	BatchSize int
	Snapshot  bool
}

func readRoll(ctx context.Context, relations unit.Relations) (roll, error) {
	if len(relations.Peers) == 0 {
		return roll{}, nil
	}
	r, _, err := rollKey.Recall(ctx, relations.Peers[0].Ours())
	return r, err
}

// changeRoll is for actions.
func (u *Upgrader) changeRoll(ctx context.Context, change func(*roll) error) error {
	relations, relationsErr := u.RelationsOn(ctx, u.Endpoints)
	r, rollErr := readRoll(ctx, relations)
	switch err := cmp.Or(u.NeedLeader(ctx), relationsErr, rollErr); {
	case err != nil:
		return err
	case len(relations.Peers) == 0:
		return errors.New("the application's units have not met yet")
	}
	if err := change(&r); err != nil {
		return err
	}
	return rollKey.Write(ctx, relations.Peers[0].Ours(), r)
}

// StartRoll begins to upgrade every unit that has the new release on offer.
func (u *Upgrader) StartRoll(ctx context.Context, request Request) (plan Plan, err error) {
	err = u.changeRoll(ctx, func(r *roll) error {
		if plan, err = u.Plan(ctx, true, request.Limits); err != nil {
			return err
		}
		*r = roll{
			order: order{ID: max(r.ID+1, RollID(u.Now().Unix())), Version: plan.Version, Limits: request.Limits},
			State: rolling, BatchSize: max(request.BatchSize, 1), Force: request.Limits.Force, NeedsSnapshot: request.Snapshot,
		}
		return plan.Refusal()
	})
	return plan, err
}

// PauseRoll gives no more turns. A unit that has begun goes on to its end.
func (u *Upgrader) PauseRoll(ctx context.Context) error {
	return u.changeRoll(ctx, func(r *roll) error {
		if r.State != rolling && r.State != paused {
			return errors.New("the cluster is not being upgraded")
		}
		r.State = paused
		return nil
	})
}

// takeTurn begins an attempt if a roll calls for one.
func (u *Upgrader) takeTurn(ctx context.Context, m *memory, payloads unit.Payloads) error {
	relations, err := u.RelationsOn(ctx, u.Endpoints)
	if err != nil {
		return err
	}
	o, err := u.readOrder(ctx, relations)
	if err != nil || o.ID == m.Attempt.Roll || o.Version != catalog.VersionOf(payloads.Candidate.Manifest) {
		return err
	}
	fleet, err := u.fleet(ctx, relations, m.Releases)
	if err != nil {
		return err
	}
	// The leader has checked this, but its order may outrun the relations' data.
	if err := fleet.Admits(u.me(m.Releases), o.Version); err != nil {
		return reason.Waiting(CodeUpgrading, "%v", err)
	}
	m.Attempt = u.newAttempt(payloads.Active, payloads.Candidate, o.Limits, o.ID)
	return nil
}

// readOrder returns the zero order while it is not this unit's turn.
func (u *Upgrader) readOrder(ctx context.Context, relations unit.Relations) (order, error) {
	if u.Node != nil {
		text, err := u.Node.Order(ctx)
		if err != nil || text == "" {
			return order{}, err
		}
		return stored.Decode[order]("the Node's order to upgrade", []byte(text))
	}
	r, err := readRoll(ctx, relations)
	if r.State != rolling || !slices.Contains(r.Turn, u.Unit.Unit) {
		return order{}, err
	}
	return r.order, nil
}

// lead moves the roll on, and returns its progress.
func (u *Upgrader) lead(ctx context.Context, relations unit.Relations, mine Releases) error {
	old, err := readRoll(ctx, relations)
	if err != nil || old.ID == 0 {
		return err
	}
	leader, err := u.IsLeader(ctx)
	needsSnapshot := leader && old.State == rolling && old.NeedsSnapshot
	if err == nil && !needsSnapshot && u.Withdraw != nil {
		err = u.Withdraw(ctx)
	}
	if err != nil || !leader {
		return err
	}
	fleet, err := u.fleet(ctx, relations, mine)
	if err != nil {
		return err
	}
	r := old
	if needsSnapshot {
		where, err := u.Snapshot(ctx, r.ID)
		if err != nil {
			return err
		}
		u.Log(ctx, "the snapshot before upgrading to %s is %s", r.Version, where)
		r.NeedsSnapshot = false
	}
	r, progress := r.advance(fleet)
	untold := u.tell(ctx, fleet.where(isWorker), old.Turn, &r)
	if slices.Contains(r.Turn, u.Unit.Unit) {
		u.Retry()
	}
	if !slices.Equal(r.Turn, old.Turn) {
		r.Since = u.Now()
	}
	return cmp.Or(rollKey.Write(ctx, relations.Peers[0].Ours(), r), untold, r.overdue(u.Now()), progress)
}

// overdue names a unit that has outlasted the limits which it would enforce itself, were it running.
func (r roll) overdue(now time.Time) error {
	const slack = 5 * time.Minute
	limit := r.Limits.Drain + 2*r.Limits.Trial + slack
	if len(r.Turn) == 0 || now.Sub(r.Since) <= limit {
		return nil
	}
	return reason.Blocked(CodeHalted, "upgrade held at %s: no outcome in %s", r.Turn[0], limit).WithFix("start its machine or remove the unit")
}

// tell repeats each order until its worker has taken it up. A worker whose
// order cannot be taken away keeps its place, so that this is tried again.
func (u *Upgrader) tell(ctx context.Context, workers Fleet, before []juju.UnitName, r *roll) error {
	text, err := stored.Encode(r.order)
	for _, w := range workers {
		switch hasTurn := slices.Contains(r.Turn, w.Unit); {
		case hasTurn && r.due(w):
			err = errors.Join(err, u.Tell(ctx, w.Unit, string(text)))
		case !hasTurn && slices.Contains(before, w.Unit):
			if failure := u.Tell(ctx, w.Unit, ""); failure != nil {
				r.Turn, err = append(r.Turn, w.Unit), errors.Join(err, failure)
			}
		}
	}
	return err
}

// due reports whether a member has yet to take its turn.
func (r roll) due(m UnitState) bool { return m.Next == r.Version && m.Roll != r.ID }

// advance returns the roll with the turns that the fleet allows, and what the leader's status says of it.
func (r roll) advance(fleet Fleet) (roll, error) {
	left := fleet.where(func(m UnitState) bool { return r.due(m) || m.Busy })
	failed, halted := fleet.find(func(m UnitState) bool { return m.Roll == r.ID && m.Failure != "" })
	if halted || len(left) == 0 {
		r.State = ended
	}
	r.Turn = slices.DeleteFunc(slices.Clone(r.Turn), func(name juju.UnitName) bool {
		m, isLeft := left.find(func(m UnitState) bool { return m.Unit == name })
		return !isLeft || r.State != rolling && !m.Busy
	})
	switch {
	case halted:
		return r, reason.Blocked(CodeHalted, "upgrade halted at %s: %s", failed.Unit, failed.Failure).
			WithDetail("%s\nMend the cause, then run upgrade-cluster again.", failed.Failure)
	case r.State == paused:
		return r, reason.Note(CodePaused, "upgrade paused with %d to go", len(left)).WithFix("upgrade-cluster resumes")
	case r.State == ended:
		return r, nil
	}
	queue, size := left.where(isServer), 1
	if len(queue) == 0 {
		queue, size = left, r.BatchSize
	}
	// A unit that an operator is upgrading by hand takes up a place too.
	for _, m := range queue {
		if m.Busy && !slices.Contains(r.Turn, m.Unit) {
			r.Turn = append(r.Turn, m.Unit)
		}
	}
	for _, m := range queue {
		if len(r.Turn) >= size {
			break
		}
		if slices.Contains(r.Turn, m.Unit) {
			continue
		}
		if err := r.holds(fleet, m); err != nil {
			return r, err
		}
		r.Turn = append(r.Turn, m.Unit)
	}
	names := make([]string, len(r.Turn))
	for i, name := range r.Turn {
		names[i] = string(name)
	}
	return r, reason.Working(CodeUpgrading, "upgrading to %s, %d to go: %s", r.Version, len(left), strings.Join(names, ", "))
}

// holds returns why a member cannot have its turn now.
func (r roll) holds(fleet Fleet, m UnitState) error {
	if err := fleet.Admits(m, r.Version); err != nil {
		return reason.Blocked(CodeHalted, "upgrade held at %s: %v", m.Unit, err)
	}
	if unwell, found := fleet.besides(m).find(func(s UnitState) bool { return isServer(s) && !s.Well }); found && !r.Force {
		return reason.Waiting(CodeUpgrading, "the upgrade to %s goes on once %s is healthy", r.Version, unwell.Unit)
	}
	return nil
}
