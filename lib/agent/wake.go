package agent

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"reflect"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/stored"
	"leadline/lib/juju"
)

const (
	lookInterval = 500 * time.Millisecond
	// A charm that asks for a retry gets it after half the time that its verdict
	// has stood, within these bounds.
	leastRetry = time.Second
	mostRetry  = 15 * time.Second
	// wakeTimeout allows for a long wait behind other units' hooks.
	wakeTimeout = 20 * time.Minute
)

// waker runs the charm when the report changes, and when its last verdict asks.
type waker struct {
	paths  layout.Paths
	report func() agentapi.Report
	wake   func(context.Context) error
	// asked returns when a hook last asked for the report. Any hook is as good as a retry.
	asked func() time.Time

	told     agentapi.Report
	lastWake time.Time
	// owed is set after a failed wake, whose hook may have left a verdict and committed nothing.
	owed    bool
	verdict agentapi.Verdict
	since   time.Time
}

func (w *waker) run(ctx context.Context) {
	loop.Repeat(ctx, func() time.Duration {
		report := w.report()
		if !w.owed && reflect.DeepEqual(report, w.told) && !w.due(time.Now()) {
			return lookInterval
		}
		err := w.wake(ctx)
		w.lastWake, w.owed = time.Now(), err != nil
		if err != nil {
			slog.Warn("cannot wake the charm; is the controller up?", "error", err)
			return mostRetry / 2
		}
		w.told = report
		return lookInterval
	})
}

func (w *waker) due(now time.Time) bool {
	if now.Sub(w.lastWake) >= mostRetry && disk.Exists(agentapi.UnsavedMark(w.paths)) {
		return true
	}
	info, err := os.Stat(w.paths.Verdict())
	if err != nil {
		return false
	}
	// The file is written only when the verdict changes.
	if !info.ModTime().Equal(w.since) {
		w.since = info.ModTime()
		if w.verdict, _, err = stored.Load[agentapi.Verdict](w.paths.Verdict()); stored.Damaged(err) {
			w.verdict.Retry = true // It may have asked, and the hook writes it anew.
		}
	}
	rested := min(now.Sub(w.lastWake), now.Sub(w.since).Abs())
	if w.verdict.Retry && min(rested, now.Sub(w.asked())) >= min(max(now.Sub(w.since)/2, leastRetry), mostRetry) {
		return true
	}
	return !w.verdict.WakeAt.IsZero() && now.After(w.verdict.WakeAt) && (w.lastWake.Before(w.verdict.WakeAt) || rested >= mostRetry)
}

// wakeUnit runs the charm as a hook. It waits for the machine's lock as any hook does.
func wakeUnit(ctx context.Context, unit juju.UnitName) error {
	ctx, cancel := context.WithTimeout(ctx, wakeTimeout)
	defer cancel()
	words := agentapi.WakeCommand(unit)
	if output, err := exec.CommandContext(ctx, words[0], words[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}
