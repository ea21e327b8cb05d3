package unit

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/layout"
	"leadline/lib/base/reason"
	"leadline/lib/base/repair"
	"leadline/lib/base/stored"
	"leadline/lib/juju"
	"leadline/lib/machine/diagnose"
)

// Run runs the hook or action. It fails only when Juju itself cannot be reached:
// any other cause goes into the status.
func (u *Unit) Run(ctx context.Context, charm Charm) error {
	cache := juju.Cache{Folder: filepath.Join(u.agentFolder(u.Unit), "leadline-memos"), Endpoint: charm.CachedEndpoint, Now: u.Now()}
	if err := u.UseCache(cache); err != nil {
		u.Log(ctx, "this hook asks Juju for everything: %v", err)
	}
	u.KeepLastGood(filepath.Join(u.agentFolder(u.Unit), "leadline-last-good"))
	u.CountGrants(juju.Grants{Folder: filepath.Join(u.agentFolder(u.Unit), "leadline-grants"), Now: u.Now()})
	if u.leaveToWake(ctx) {
		return nil
	}
	if u.Paths.Role != layout.Integrator { // It has no agent.
		defer repair.BeginHook(u.Paths)()
		u.examineFiles()
	}
	if u.Action != "" {
		return u.act(ctx, charm)
	}
	if u.leaving(ctx) {
		u.leave(ctx, charm)
		return nil
	}
	_, err := u.reconcile(ctx, charm)
	return err
}

// reconcile is what every hook does: evaluate the flags and set one status.
func (u *Unit) reconcile(ctx context.Context, charm Charm) (flags.Outcome, error) {
	err := u.claim(ctx, charm)
	if err == nil {
		err = u.forgetResources()
	}
	if err != nil {
		outcome := flags.Outcome{Cause: nameFailedWrite(reason.Of(err))}
		u.noteUnsaved(outcome.Cause.Code == diagnose.CodeUnwritable)
		return outcome, u.SetStatus(ctx, statusOf(outcome.Cause))
	}
	var lastErr error
	u.Last, _, lastErr = stored.Load[agentapi.Verdict](u.Paths.Verdict())
	u.agentState, u.changedAt, u.recurring = agentState{}, time.Time{}, nil
	var conclusion Conclusion
	outcome := flags.Outcome{Flags: flags.Evaluate(ctx, func(g *flags.Graph) { conclusion = charm.Graph(g) })}
	for i, result := range outcome.Flags {
		outcome.Flags[i].Reason = nameFailedWrite(result.Reason)
	}
	outcome.Cause = outcome.Flags.Cause()
	if conclusion.Refine != nil {
		outcome.Cause = conclusion.Refine(ctx, outcome.Cause)
	}
	mended := outcome.Cause == nil
	outcome.Cause = cmp.Or(outcome.Cause, u.recurring)
	if conclusion.Publish != nil {
		outcome.Cause = cmp.Or(outcome.Cause, reason.Of(conclusion.Publish(ctx, outcome.Cause)))
	}
	for _, unread := range []error{lastErr, u.files.unread} {
		if stored.TooNew(unread) {
			outcome.Cause = cmp.Or(outcome.Cause, reason.Of(unread))
		}
	}

	verdict := agentapi.Verdict{
		Flags: outcome.Flags, Cause: outcome.Cause.Brief(), Since: u.Since(outcome.Cause), Version: conclusion.Version, WakeAt: u.wakeAt,
	}
	if outcome.Cause == nil {
		verdict.Status = activeStatus(conclusion.Summary, outcome.Flags.Notes())
	} else {
		verdict.Status = statusOf(outcome.Cause)
	}
	if err := u.SetStatus(ctx, verdict.Status); err != nil {
		return outcome, err
	}
	settled, err := u.leadStatus(ctx, verdict.Status)
	if err != nil {
		u.Log(ctx, "cannot set the application's status: %v", err)
	}
	verdict.Retry = u.retry || outcome.Cause != nil || !settled
	if err = u.record(ctx, verdict); err != nil {
		u.Log(ctx, "cannot record the verdict: %v", err)
	} else if err := cmp.Or(u.SaveCache(), u.markCrowd()); err != nil {
		u.Log(ctx, "cannot save the related units' data: %v", err)
	}
	u.noteUnsaved(err != nil && verdict.Retry)
	if u.Services.Started(u.agentName()) {
		if err := u.sealFiles(mended); err != nil {
			u.Log(ctx, "the agent cannot watch the unit's files: %v", err)
		}
	}
	return outcome, nil
}

// noteUnsaved asks for a retry without the disk, so that the status clears once that can be written again.
func (u *Unit) noteUnsaved(retry bool) {
	// If this fails too, update-status is left.
	if mark := agentapi.UnsavedMark(u.Paths); !retry {
		_ = disk.Remove(mark)
	} else if u.Services.Started(u.agentName()) {
		_ = disk.Write(mark, nil, disk.Private)
	}
}

func (u *Unit) record(ctx context.Context, verdict agentapi.Verdict) error {
	if verdict.Status != u.Last.Status {
		u.Log(ctx, "%s: %s", verdict.Status.State, verdict.Status.Message)
	}
	if verdict.Version != u.Last.Version {
		if err := u.SetVersion(ctx, verdict.Version); err != nil {
			return err
		}
	}
	return cmp.Or(stored.Save(u.Paths.Verdict(), verdict), u.markService())
}

// Since returns since when the unit has had this cause, or none. Each change gets a later second than
// the one before, so that of two accounts of the unit the newer can be told.
func (u *Unit) Since(cause *reason.Reason) time.Time {
	if last := u.Last.Cause; !u.Last.Since.IsZero() && (last == nil && cause == nil || last != nil && cause != nil && *last == *cause.Brief()) {
		return u.Last.Since
	}
	if u.changedAt.IsZero() {
		u.changedAt = slices.MaxFunc([]time.Time{u.Now().UTC().Truncate(time.Second), u.Last.Since.Add(time.Second)}, time.Time.Compare)
	}
	return u.changedAt
}
