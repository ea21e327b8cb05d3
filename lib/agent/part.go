package agent

import (
	"context"
	"reflect"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
)

// Part is one thing that the agent does between hooks. Check, Task and Always make most of them.
type Part interface {
	// Adopt takes up a plan, while the hook that wrote it waits. Before the first, old is zero. What it starts ends with ctx.
	Adopt(ctx context.Context, old, plan agentapi.Plan)
	// Report fills in its own fields. Any goroutine may call it.
	Report(*agentapi.Report)
}

// Work is a part's goroutine, and what that has found so far. Report may be nil.
type Work struct {
	Run    func(context.Context)
	Report func(*agentapi.Report)
}

// Check returns a part that makes new work whenever its share of the plan changes, and runs that once
// the last has ended. Until it has a share it reports what the work for the zero share does, which is not run.
func Check[S any](share func(agentapi.Plan) S, newWork func(S) Work) Part {
	c := &check[S]{share: share, newWork: newWork}
	c.work.Set(newWork(c.current))
	return c
}

// Task is Check for work that reports nothing.
func Task[S any](share func(agentapi.Plan) S, run func(context.Context, S)) Part {
	return Check(share, func(s S) Work { return Work{Run: func(ctx context.Context) { run(ctx, s) }} })
}

// Always returns a part that starts with the first plan, and that no other restarts.
func Always(work Work) Part {
	return Check(func(agentapi.Plan) bool { return true }, func(bool) Work { return work })
}

type check[S any] struct {
	share   func(agentapi.Plan) S
	newWork func(S) Work
	current S
	work    loop.Guarded[Work]
	task    loop.Task
}

func (c *check[S]) Adopt(ctx context.Context, _, plan agentapi.Plan) {
	if share := c.share(plan); !reflect.DeepEqual(share, c.current) {
		c.current = share
		c.work.Set(c.newWork(share))
		c.task.Replace(ctx, c.work.Get().Run)
	}
}

func (c *check[S]) Report(report *agentapi.Report) {
	if fill := c.work.Get().Report; fill != nil {
		fill(report)
	}
}
