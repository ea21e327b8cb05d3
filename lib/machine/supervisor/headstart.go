package supervisor

import (
	"context"
	"sync"
	"time"
)

// freshFor is how long a check that was begun ahead speaks for its program.
const freshFor = time.Second

// HeadStart is a Daemon whose health checks were begun side by side, before they
// are needed. Each answers once, and only a pass is believed.
type HeadStart struct {
	Daemon
	began  time.Time
	checks map[Health]func() bool
}

// Begin starts the checks.
func Begin(ctx context.Context, daemon Daemon, checks map[string]Health) *HeadStart {
	h := &HeadStart{Daemon: daemon, began: time.Now(), checks: map[Health]func() bool{}}
	for _, health := range checks {
		passes := sync.OnceValue(func() bool { return daemon.Passes(ctx, health) })
		h.checks[health] = passes
		go passes()
	}
	return h
}

// Passes implements Daemon.
func (h *HeadStart) Passes(ctx context.Context, health Health) bool {
	passed := h.checks[health]
	delete(h.checks, health)
	return passed != nil && time.Since(h.began) < freshFor && passed() || h.Daemon.Passes(ctx, health)
}

// Restart implements Daemon.
func (h *HeadStart) Restart(ctx context.Context, processes ...Process) error {
	clear(h.checks)
	return h.Daemon.Restart(ctx, processes...)
}

// Stop implements Daemon.
func (h *HeadStart) Stop(ctx context.Context, names ...string) error {
	clear(h.checks)
	return h.Daemon.Stop(ctx, names...)
}
