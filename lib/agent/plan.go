package agent

import (
	"log/slog"

	"leadline/lib/duty"
	"leadline/lib/juju"
	"leadline/lib/stored"
)

// loadPlan returns the plan on disk. It puts a damaged one back from its spare, or else
// from memory. With neither it has no duties until the charm, which it wakes, has written them anew.
func (a *Agent) loadPlan() (duty.Plan, error) {
	file := duty.PlanFile(a.paths)
	plan, found, err := stored.Load[duty.Plan](file)
	if found || err != nil && !stored.Damaged(err) {
		return plan, err
	}
	if plan, found, _ = stored.LoadOrSpare[duty.Plan](file); !found {
		plan = a.plan
	}
	if plan.Unit == "" {
		owner, _, _ := stored.Load[struct {
			Unit juju.UnitName `json:"unit"`
		}](duty.TenantFile(a.paths))
		return duty.Plan{Unit: owner.Unit}, nil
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
