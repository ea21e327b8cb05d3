package agent

import (
	"context"
	"time"

	"leadline/lib/base/loop"
	"leadline/lib/machine/supervisor"
)

// checkHealth runs the health check of each of the unit's programs. What a
// failure means is for the hook to find out, so none is held back here.
func (a *Agent) checkHealth(ctx context.Context) time.Duration {
	healthy, calm := map[string]bool{}, true
	for name, check := range supervisor.HealthChecks(a.paths) {
		healthy[name] = check.Passes(ctx)
		calm = calm && healthy[name]
	}
	a.health.Set(healthy)
	return loop.Pause(calm)
}
