package master

import (
	"cmp"
	"context"
	"errors"
	"time"

	"leadline/lib/addons/builtin"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/reason"
	"leadline/lib/controlplane"
	"leadline/lib/kube"
	"leadline/lib/node"
)

// rest drains a paused master, and says whether its machine may go down.
func (m master) rest(ctx context.Context) error {
	if !node.Paused(m.Unit) {
		return nil
	}
	drained := m.Drain(ctx)
	if err := controlplane.CheckSpare(ctx, m.Unit); err != nil {
		return reason.Blocked(controlplane.CodeNeeded, "paused, but keep it up: %s", reason.Of(err).Summary).WithFix("mend that, or resume")
	}
	report, err := m.Report(ctx)
	if err == nil && report.Address.Holding {
		return reason.Working(node.CodePaused, "pausing: handing %s to another master", controlplane.APIAddressOption)
	}
	return cmp.Or(drained, err)
}

// leave hands the virtual address and the clients on. The last master drains only briefly: nothing will be left to start its pods elsewhere.
func (m master) leave(ctx context.Context) error {
	const lastDrain = 15 * time.Second
	var err error
	if plan, _ := m.Plan(ctx); plan.Address.Address.IsValid() {
		_, err = m.UpdatePlan(ctx, func(plan *agentapi.Plan) { plan.Address.Resting = true })
	}
	if !m.isLast(ctx) {
		// The API server needs the agent's way to etcd to finish its requests, and the stop hook ends the agent first.
		return errors.Join(err, m.Leave(ctx),
			m.Services.Stop(ctx, controlplane.ControllerManager, controlplane.Scheduler), m.Services.Stop(ctx, controlplane.APIServer))
	}
	if client, unknown := kube.Admin(m.Paths, m.Transport); unknown == nil {
		err = errors.Join(err, builtin.DropBudgets(ctx, client))
	}
	return errors.Join(err, m.LeaveWithin(ctx, lastDrain))
}

// isLast reports whether no other master stays in the model.
func (m master) isLast(ctx context.Context) bool {
	goal, err := m.Goal(ctx)
	for name, other := range goal.Units {
		if name != m.Unit.Unit && !other.Dying() {
			return false
		}
	}
	return err == nil
}
