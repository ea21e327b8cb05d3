package agent

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/base/repair"
)

const (
	// So many repairs of one thing within so long show that something undoes them.
	recurCount  = 4
	recurWithin = 10 * time.Minute
	forgetAfter = time.Hour
)

// repairWatch reads the unit's log of repairs: it counts them, and notices those that do not last.
type repairWatch struct {
	log repair.Log
	// Those from before began were counted by an earlier agent.
	began     time.Time
	counts    loop.Guarded[map[repair.Kind]int]
	recurring loop.Guarded[[]*reason.Reason]

	known  map[string]repair.Repair
	causes map[thing]*reason.Reason
}

// thing is what a repair is of.
type thing struct {
	kind    repair.Kind
	subject string
}

func newRepairWatch(log repair.Log) *repairWatch {
	return &repairWatch{log: log, began: time.Now(), known: map[string]repair.Repair{}}
}

func (w *repairWatch) work() Work {
	return Work{
		Run:    func(ctx context.Context) { loop.Repeat(ctx, func() time.Duration { w.look(); return loop.Calm }) },
		Report: func(report *agentapi.Report) { report.Upkeep.Recurring = w.recurring.Get() },
	}
}

func (w *repairWatch) look() {
	counts := map[repair.Kind]int{}
	maps.Copy(counts, w.counts.Get())
	for _, r := range w.log.Except(func(id string) bool { return w.known[id].ID != "" }) {
		if w.known[r.ID] = r; !r.At.Before(w.began) {
			counts[r.Kind]++
			slog.Info("repaired", "kind", r.Kind, "what", r.Text)
		}
	}
	w.counts.Set(counts)

	histories := map[thing][]repair.Repair{}
	for _, id := range slices.Sorted(maps.Keys(w.known)) {
		if r := w.known[id]; time.Since(r.At) > forgetAfter && w.log.Drop(id) == nil {
			delete(w.known, id)
		} else {
			histories[thing{r.Kind, r.Subject}] = append(histories[thing{r.Kind, r.Subject}], r)
		}
	}
	causes := map[thing]*reason.Reason{}
	for of, history := range histories {
		if recurs(history) {
			// The first text stands, since each change wakes the charm.
			causes[of] = cmp.Or(w.causes[of], reason.Blocked(repair.CodeRecurring, "%s keeps needing repair", of.subject).
				WithFix("find what undoes it").WithDetail("%d times within %.0f minutes: %s", recurCount, recurWithin.Minutes(), history[len(history)-1].Text))
		}
	}
	w.causes = causes
	w.recurring.Set(slices.SortedFunc(maps.Values(causes), func(a, b *reason.Reason) int {
		return cmp.Or(cmp.Compare(a.Summary, b.Summary), cmp.Compare(a.Detail, b.Detail))
	}))
}

// recurs reports whether the last repairs of one thing came close together, and the next may yet come.
func recurs(history []repair.Repair) bool {
	if len(history) < recurCount {
		return false
	}
	history = history[len(history)-recurCount:]
	quiet, last := time.Minute, history[0].At
	for _, r := range history[1:] {
		quiet, last = max(quiet, 2*r.At.Sub(last)), r.At
	}
	return last.Sub(history[0].At) <= recurWithin && time.Since(last) < quiet
}
