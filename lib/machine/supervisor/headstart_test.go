package supervisor

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// flipping is a Daemon whose one program changes its health after the first check.
type flipping struct {
	Daemon
	first  bool
	checks atomic.Int32
}

func (f *flipping) Passes(context.Context, Health) bool     { return f.first == (f.checks.Add(1) == 1) }
func (*flipping) Restart(context.Context, ...Process) error { return nil }
func (*flipping) Stop(context.Context, ...string) error     { return nil }

func TestHeadStartBelievesOneFreshPass(t *testing.T) {
	health := Health{Socket: "s"}
	for name, test := range map[string]struct {
		first, want bool
		between     func(context.Context, *HeadStart)
	}{
		"a pass":          {true, true, func(context.Context, *HeadStart) {}},
		"a failure":       {false, true, func(context.Context, *HeadStart) {}},
		"a used pass":     {true, false, func(ctx context.Context, h *HeadStart) { h.Passes(ctx, health) }},
		"an old pass":     {true, false, func(context.Context, *HeadStart) { time.Sleep(freshFor) }},
		"after a restart": {true, false, func(ctx context.Context, h *HeadStart) { _ = h.Restart(ctx) }},
		"after a stop":    {true, false, func(ctx context.Context, h *HeadStart) { _ = h.Stop(ctx) }},
	} {
		synctest.Test(t, func(t *testing.T) {
			h := Begin(t.Context(), &flipping{first: test.first}, map[string]Health{"program": health})
			synctest.Wait()
			test.between(t.Context(), h)
			if got := h.Passes(t.Context(), health); got != test.want {
				t.Errorf("%s: got %t", name, got)
			}
		})
	}
}
