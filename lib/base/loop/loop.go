// Package loop repeats things: the agent's checks, in goroutines that share
// values, and a hook's waits, within one budget.
package loop

import (
	"context"
	"sync"
	"time"
)

// The time between checks while all is well, and while it is not.
const (
	Calm = 5 * time.Second
	Busy = time.Second
)

// Task is a goroutine that can be replaced.
type Task struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// Started reports whether it was ever run.
func (t *Task) Started() bool { return t.cancel != nil }

// Stop returns once the goroutine has let go of its ports.
func (t *Task) Stop() {
	if t.Started() {
		t.cancel()
		<-t.done
	}
}

// Replace stops the goroutine, if there is one, and starts another.
func (t *Task) Replace(ctx context.Context, run func(context.Context)) {
	t.Stop()
	done := make(chan struct{})
	ctx, t.cancel = context.WithCancel(ctx)
	t.done = done
	go func() {
		defer close(done)
		run(ctx)
	}()
}

// Repeat calls step until ctx ends, pausing as long as each call says.
func Repeat(ctx context.Context, step func() time.Duration) { RepeatOr(ctx, nil, step) }

// RepeatOr is Repeat with a signal that cuts a pause short.
func RepeatOr(ctx context.Context, signal <-chan struct{}, step func() time.Duration) {
	for ctx.Err() == nil {
		select {
		case <-time.After(step()):
		case <-signal:
		case <-ctx.Done():
		}
	}
}

// Sleep reports whether ctx outlived the pause.
func Sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Nudge signals without waiting.
func Nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// Pause returns the time until the next check.
func Pause(calm bool) time.Duration {
	if calm {
		return Calm
	}
	return Busy
}

// Guarded is a value that one goroutine sets and others read.
type Guarded[T any] struct {
	mu    sync.Mutex
	value T
}

// Get returns the value.
func (g *Guarded[T]) Get() T {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.value
}

// Set replaces it.
func (g *Guarded[T]) Set(value T) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.value = value
}
