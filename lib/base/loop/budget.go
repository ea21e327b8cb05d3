package loop

import (
	"context"
	"time"
)

// HookBudget is the time that a hook may spend waiting. A hook holds its
// machine's lock, so what takes longer is left to the next one.
const HookBudget = 9 * time.Second

const interval = 50 * time.Millisecond

// Budget is the waiting time that is left. The zero value never waits.
type Budget struct{ left time.Duration }

// NewBudget returns a budget of the given size.
func NewBudget(total time.Duration) *Budget { return &Budget{left: total} }

// Times returns a separate budget of n times what is left, for a hook that has no next one.
func (b *Budget) Times(n int) *Budget { return NewBudget(b.left * time.Duration(n)) }

// Until calls done until it is true or the budget is spent, and at least once.
func (b *Budget) Until(ctx context.Context, done func() bool) bool {
	if done() {
		return true
	}
	start := time.Now()
	defer func() { b.left -= time.Since(start) }()
	for time.Since(start) < b.left && Sleep(ctx, interval) {
		if done() {
			return true
		}
	}
	return false
}
