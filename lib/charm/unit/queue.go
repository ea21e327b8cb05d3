package unit

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/stored"
)

// Juju runs a unit's relation hooks one at a time, and several for each worker that joins. In a crowd,
// such a hook evaluates nothing: the cache has marked its worker, and it asks the agent for a wake. Juju runs
// that ahead of all queued relation hooks, so one evaluation serves many workers, and the status keeps up.
const (
	// Crowd is the number of cached units above which their hooks share evaluations.
	Crowd = 20
	// QueueTurn is the most time that queued hooks get between two evaluations.
	QueueTurn = 10 * time.Second
	// queueLull is how long after a hook the queue counts as empty.
	queueLull = 2 * time.Second
	// wakeOverdue is when hooks stop waiting for an agent that does not wake the charm.
	wakeOverdue = 10 * time.Second
)

// crowdMark exists while the unit has a crowd. Its date is the end of the last evaluation.
func (u *Unit) crowdMark() string { return filepath.Join(u.agentFolder(u.Unit), "leadline-crowd") }

// InCrowd reports whether hooks about the cached units share evaluations.
func (u *Unit) InCrowd() bool { return disk.Exists(u.crowdMark()) }

// leaveToWake reports whether this hook has left its work to a wake.
func (u *Unit) leaveToWake(ctx context.Context) bool {
	evaluated, err := os.Stat(u.crowdMark())
	if err != nil || !u.AboutCachedUnit() || u.leaving(ctx) {
		return false
	}
	verdict, found, _ := stored.Load[agentapi.Verdict](u.Paths.Verdict())
	now := u.Now()
	switch {
	case !found:
		return false
	case !verdict.WakeAt.IsZero() && !verdict.WakeAt.After(now):
		return now.Sub(verdict.WakeAt) < wakeOverdue
	}
	// Each hook puts the wake off a little, until the turn is over.
	turnLeft := max(QueueTurn-now.Sub(evaluated.ModTime()).Abs(), 0)
	verdict.WakeAt = now.Add(min(turnLeft, queueLull))
	return stored.Save(u.Paths.Verdict(), verdict) == nil
}

// markCrowd ends an evaluation. A unit with no agent has nobody to wake it.
func (u *Unit) markCrowd() error {
	if u.CachedUnits() <= Crowd || !u.Services.Started(u.agentName()) {
		return disk.Remove(u.crowdMark())
	}
	if err := disk.Write(u.crowdMark(), nil, disk.Private); err != nil {
		return err
	}
	return os.Chtimes(u.crowdMark(), u.Now(), u.Now())
}
