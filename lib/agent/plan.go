package agent

import (
	"log/slog"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/stored"
)

// loadPlan returns the plan on disk. It puts a damaged one back from its spare, or else
// from memory. With neither it has nothing to do until the charm, which it wakes, has written it anew.
func (a *Agent) loadPlan() (agentapi.Plan, error) {
	file := agentapi.PlanFile(a.paths)
	plan, found, err := stored.Load[agentapi.Plan](file)
	if found || err != nil && !stored.Damaged(err) {
		return plan, err
	}
	if plan, found, _ = stored.LoadOrSpare[agentapi.Plan](file); !found {
		plan = a.plan
	}
	if plan.Unit == "" {
		owner, _, _ := stored.Load[agentapi.Tenant](agentapi.TenantFile(a.paths))
		return agentapi.Plan{Unit: owner.Unit}, nil
	}
	if err := stored.SaveWithSpare(file, plan); err != nil {
		slog.Warn("cannot put the plan back", "error", err)
	}
	return plan, nil
}

// mendPlan sees to it that the next boot finds the plan, even if no hook runs before it.
func (a *Agent) mendPlan() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, err := a.loadPlan(); err != nil {
		slog.Warn("cannot read the plan", "error", err)
	}
}
