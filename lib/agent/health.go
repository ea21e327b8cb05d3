package agent

import (
	"context"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/machine/supervisor"
)

// checkHealth runs the health check of each of the unit's programs. What a
// failure means is for the hook to find out, so none is held back here.
func checkHealth(paths layout.Paths) Work {
	var found loop.Guarded[map[string]bool]
	return Work{
		Run: func(ctx context.Context) {
			loop.Repeat(ctx, func() time.Duration {
				healthy, calm := map[string]bool{}, true
				for name, check := range supervisor.HealthChecks(paths) {
					healthy[name] = check.Passes(ctx)
					calm = calm && healthy[name]
				}
				found.Set(healthy)
				return loop.Pause(calm)
			})
		},
		Report: func(report *agentapi.Report) { report.Healthy = found.Get() },
	}
}
