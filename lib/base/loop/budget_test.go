package loop_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"leadline/lib/base/loop"
)

func after(wait time.Duration) func() bool {
	end := time.Now().Add(wait)
	return func() bool { return !time.Now().Before(end) }
}

func TestWaitsShareOneBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget, start := loop.NewBudget(loop.HookBudget), time.Now()
		for _, step := range []struct {
			needs, elapsed time.Duration
			done           bool
		}{
			{5 * time.Second, 5 * time.Second, true},
			{5 * time.Second, loop.HookBudget, false},
			{time.Second, loop.HookBudget, false},
			{0, loop.HookBudget, true},
		} {
			if done := budget.Until(t.Context(), after(step.needs)); done != step.done || time.Since(start) != step.elapsed {
				t.Errorf("%+v: done %t after %v", step, done, time.Since(start))
			}
		}
	})
}

func TestContextEndsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 1010 * time.Millisecond
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		start := time.Now()
		if done := loop.NewBudget(time.Hour).Until(ctx, after(time.Minute)); done || time.Since(start) != limit {
			t.Errorf("done %t after %v", done, time.Since(start))
		}
	})
}
