package agent

import (
	"context"
	"sync"
	"time"
)

// task is a goroutine that can be replaced.
type task struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func (t *task) started() bool { return t.cancel != nil }

// stop returns once the goroutine has let go of its ports.
func (t *task) stop() {
	if t.started() {
		t.cancel()
		<-t.done
	}
}

func (t *task) replace(ctx context.Context, run func(context.Context)) {
	t.stop()
	done := make(chan struct{})
	ctx, t.cancel = context.WithCancel(ctx)
	t.done = done
	go func() {
		defer close(done)
		run(ctx)
	}()
}

// repeat calls step until ctx ends, pausing as long as each call says.
func repeat(ctx context.Context, step func() time.Duration) { repeatOr(ctx, nil, step) }

// repeatOr is repeat with a signal that cuts a pause short.
func repeatOr(ctx context.Context, signal <-chan struct{}, step func() time.Duration) {
	for ctx.Err() == nil {
		select {
		case <-time.After(step()):
		case <-signal:
		case <-ctx.Done():
		}
	}
}

// nudge signals without waiting.
func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

func pause(calm bool) time.Duration {
	if calm {
		return calmPause
	}
	return busyPause
}

// guarded is a value that one goroutine sets and others read.
type guarded[T any] struct {
	mu    sync.Mutex
	value T
}

func (g *guarded[T]) get() T {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.value
}

func (g *guarded[T]) set(value T) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.value = value
}
