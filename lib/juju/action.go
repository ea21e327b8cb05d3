package juju

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// Results is what an action returns. Keys are lower-case with hyphens; dots nest them.
type Results map[string]string

// Params decodes the running action's parameters into a struct with JSON tags.
func Params[T any](ctx context.Context, h *Hook) (T, error) {
	return query[T](ctx, h, "action-get")
}

// SetResults adds to the running action's results.
func (h *Hook) SetResults(ctx context.Context, results Results) error {
	if len(results) == 0 {
		return nil
	}
	args := []string{"--"}
	for _, key := range slices.Sorted(maps.Keys(results)) {
		args = append(args, key+"="+results[key])
	}
	return h.do(ctx, "action-set", args...)
}

// Progress shows a line to whoever waits for the running action.
func (h *Hook) Progress(ctx context.Context, format string, args ...any) {
	_ = h.do(ctx, "action-log", "--", fmt.Sprintf(format, args...))
}

// Fail marks the running action as failed. Its writes are still committed.
func (h *Hook) Fail(ctx context.Context, message string) error {
	return h.do(ctx, "action-fail", "--", message)
}

// NeedLeader returns what to type instead, if this action is not run on the leader.
func (h *Hook) NeedLeader(ctx context.Context) error {
	if leader, err := h.IsLeader(ctx); err != nil || leader {
		return err
	}
	return fmt.Errorf("run this on the leader: juju run %s/leader %s", h.Unit.Application(), h.Action)
}
