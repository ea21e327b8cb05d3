package master

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"leadline/lib/base/display"
	"leadline/lib/base/reason"
	"leadline/lib/base/rotation"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/juju/rolling"
	"leadline/lib/kube/renewal"
	"leadline/lib/machine/diagnose"
	"leadline/lib/node"
	"leadline/lib/node/enrol"
)

// rotate, on the leader, leads the cluster through the rotations of its CAs and keys.
func (m master) rotate(ctx context.Context, a api) error {
	if !a.leader {
		return nil
	}
	keys := a.plane.Keys
	if keys.Rotations.Step > 0 {
		if err := m.awaitUnits(ctx, a); err != nil {
			return err
		}
		if err := m.renewData(ctx, a); err != nil {
			return err
		}
	}
	next, err := m.nextKeys(a)
	if err != nil {
		return err
	}
	if next.Rotations != keys.Rotations {
		return m.saveKeys(ctx, next)
	}
	return cmp.Or(m.noteGrace(keys.Rotations), m.noteStalePods(ctx, a))
}

// progressOver puts a rotation's progress in place of the trials that each restart of the agent begins anew. A fault stays.
func progressOver(cause, progress *reason.Reason) *reason.Reason {
	if cause != nil && cause.Code == diagnose.CodeProbing && progress != nil {
		return progress
	}
	return cause
}

// nextKeys also begins to replace a CA that nears its end.
func (m master) nextKeys(a api) (controlplane.Keys, error) {
	keys := a.plane.Keys
	grace, due := keys.CA.Ageing(m.Now())
	older := slices.ContainsFunc(a.others, func(other enrol.Applicant) bool { return !other.Rotates })
	if due && !keys.Rotations.CA.Running() && !older {
		return keys.RotateCA(grace, m.Now())
	}
	return keys.Advance(m.Now())
}

// saveKeys leaves them unused until the next hook, when Juju has committed them.
func (m master) saveKeys(ctx context.Context, keys controlplane.Keys) error {
	if err := controlplane.KeysSecret.Update(ctx, m.Hook, keys); err != nil {
		return err
	}
	m.Retry()
	if course, what := keys.Rotations.Current(); course.Running() {
		return course.Doing(what, "beginning")
	}
	return reason.Working(rotation.CodeRotating, "saving the rotation's progress")
}

// awaitUnits returns nil once every unit has taken the step. The control planes go first, each in its
// turn to restart, so that whatever a node asks for after its own restart comes from the new key.
func (m master) awaitUnits(ctx context.Context, a api) error {
	course, what := a.plane.Keys.Rotations.Current()
	if !course.Running() {
		return nil
	}
	me := enrol.Applicant{Unit: m.Unit.Unit, Registration: m.Registration(ctx, a.self, nil, nil), Master: true}
	me.PlaneStep = controlplane.StepReached(m.Unit, a.Step)
	all := append([]enrol.Applicant{me}, a.others...)
	behind, err := m.unheardOf(ctx, all)
	if err != nil {
		return err
	}
	var nodes []enrol.Applicant
	for _, unit := range all {
		if unit.Master && unit.PlaneStep != a.Step {
			behind = append(behind, unit.Unit)
		} else if !unit.Rotates || unit.Step != nil && *unit.Step != a.Step {
			nodes = append(nodes, unit)
		}
	}
	if len(behind) > 0 {
		return rotation.HeldBy(course, what, rolling.HolderFirst(ctx, a.peers, behind))
	}
	if len(nodes) == 0 {
		return nil
	}
	// A new leader keeps the order, so that no second node gets a turn.
	slices.SortFunc(nodes, func(a, b enrol.Applicant) int { return a.Unit.Compare(b.Unit) })
	for _, unit := range nodes {
		behind = append(behind, unit.Name())
	}
	return cmp.Or[error](node.GiveTurn(ctx, a.client, nodes[0].Node, a.Step), rotation.HeldBy(course, what, behind))
}

// unheardOf returns the masters and workers in the model of which this unit has read nothing.
func (m master) unheardOf(ctx context.Context, heard []enrol.Applicant) ([]juju.UnitName, error) {
	goal, err := m.Goal(ctx)
	return slices.DeleteFunc(goal.Staying(control.Endpoint), func(name juju.UnitName) bool {
		return slices.ContainsFunc(heard, func(unit enrol.Applicant) bool { return unit.Unit == name })
	}), err
}

// renewData takes the old CA and the old keys out of what the API holds. A restore brings them back, with the progress of then.
func (m master) renewData(ctx context.Context, a api) error {
	keys := a.plane.Keys
	progress, err := renewal.Read(ctx, a.client)
	if err != nil {
		return err
	}
	before, done := progress, true
	if progress.Step != a.Step {
		if keys.CA.Replaced() {
			err = renewal.DropAuthorities(ctx, a.client, keys.CA.Cert, keys.FrontProxy.Cert)
		}
		if err == nil && keys.WritingKey() > 1 && keys.OtherServiceAccount == "" {
			err = renewal.RenewTokens(ctx, a.client, keys.ServiceAccount.KeyID())
		}
		if err == nil {
			progress.Step = a.Step
		}
	}
	if err == nil && keys.WritingKey() > 1 {
		done, err = progress.RewriteSecrets(ctx, a.client, keys.WritingKey())
	}
	if progress != before {
		err = cmp.Or(err, progress.Save(ctx, a.client))
	}
	if err != nil {
		return reason.Waiting(rotation.CodeRotating, "the rotation is held up: %v", err).WithDetail("%v", err)
	} else if !done {
		return reason.Working(rotation.CodeRotating, "writing every Secret under the new key: %d so far", progress.Count)
	}
	return nil
}

// noteGrace tells of an old CA or key that counts for a while yet.
func (m master) noteGrace(r controlplane.Rotations) (note error) {
	if r.CA.Resting() {
		m.WakeAt(r.CA.GraceEnds())
		note = r.CA.Rest("CA")
	}
	if r.Keys.Resting() {
		m.WakeAt(r.Keys.GraceEnds())
		note = r.Keys.Rest("service-account key")
	}
	return note
}

// noteStalePods names the pods that have read the old CA, until none is left. It looks ever less often.
func (m master) noteStalePods(ctx context.Context, a api) error {
	const leastPause, longestPause = 10 * time.Second, 5 * time.Minute
	keys := a.plane.Keys
	if !keys.Rotations.StalePods {
		return nil
	}
	m.WakeAt(m.Now().Add(min(max(m.Now().Sub(keys.Rotations.Dropped)/10, leastPause), longestPause)).Truncate(leastPause).Add(leastPause))
	// A hook about another unit does not list all pods.
	for _, note := range m.Last.Flags.Notes() {
		if note.Code == renewal.CodeStalePods && m.Remote != "" {
			return note
		}
	}
	pods, err := renewal.StalePods(ctx, a.client, keys.Rotations.Dropped)
	if err != nil {
		return reason.Note(renewal.CodeStalePods, "the old CA may live on in pods").WithDetail("%v", err)
	}
	if len(pods) == 0 {
		keys.Rotations.StalePods = false
		return controlplane.KeysSecret.Update(ctx, m.Hook, keys)
	}
	return reason.Note(renewal.CodeStalePods, "the old CA lives on in pod %s", display.Few(pods)).WithFix("restart each").
		WithDetail("These pods have run since before it was dropped, and trust it still:\n%s", strings.Join(pods[:min(len(pods), 200)], "\n"))
}
