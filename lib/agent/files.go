package agent

import (
	"context"
	"maps"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/repair"
)

// fileWatch wakes the charm when a file of the unit's is no longer as the last hook left it.
type fileWatch struct {
	paths  layout.Paths
	alarms loop.Guarded[int]

	// source is the fingerprint's own file, which is decoded only when it changes.
	source repair.Stamp
	left   repair.Fingerprint
	// seen are the changes at the last look, and told those for which the charm was woken.
	seen, told repair.Fingerprint
}

func watchFiles(paths layout.Paths) Work {
	w := &fileWatch{paths: paths}
	return Work{
		Run:    func(ctx context.Context) { loop.Repeat(ctx, func() time.Duration { return loop.Pause(w.look()) }) },
		Report: func(report *agentapi.Report) { report.Upkeep.FileAlarms = w.alarms.Get() },
	}
}

func (w *fileWatch) look() (calm bool) {
	file := repair.FingerprintFile(w.paths)
	if source := repair.StampOf(file); source != w.source {
		w.source, w.told = source, nil
		if left := repair.LoadFingerprint(w.paths); left != nil || w.left == nil {
			w.left = left
		} else {
			w.left[file] = repair.Stamp{Size: -1} // It is damaged itself, and no file matches this.
		}
	}
	changes, before := w.left.Changes(), w.seen
	w.seen = nil
	switch {
	case len(changes) == 0 || maps.Equal(changes, w.told):
		w.told = changes
		return true
	case repair.HookRuns(w.paths):
		return true
	case maps.Equal(changes, before):
		w.told = changes
		w.alarms.Set(w.alarms.Get() + 1)
		return true
	}
	w.seen = changes
	// A file that never stops changing is no reason to look more often.
	return before != nil
}
