package nodeagent

import (
	"context"
	"time"

	"leadline/lib/agent"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/kube/pool"
	"leadline/lib/kube/workload"
)

// The checks in this file run on the leading master alone.

func (n *nodeAgent) watchPool(plan agentapi.PoolPlan) agent.Work {
	watch := &pool.Watch{PoolPlan: plan, Network: pool.Wire{}}
	return agent.Work{
		Report: func(report *agentapi.Report) { report.Pool = watch.Report() },
		Run: n.withAPI(func(ctx context.Context) {
			if plan.Node == "" {
				return
			}
			if admin := adminClient(n.paths); admin != nil {
				watch.Run(ctx, admin)
			}
		}),
	}
}

func (n *nodeAgent) watchAddonPods(plan agentapi.ClusterPlan) agent.Work {
	const roundEvery = 20 * time.Second
	var verdict loop.Guarded[agentapi.Check]
	return agent.Work{
		Report: func(report *agentapi.Report) { report.AddonPods = verdict.Get() },
		Run: n.withAPI(func(ctx context.Context) {
			if plan.Image == "" {
				return
			}
			admin := adminClient(n.paths)
			if admin == nil {
				return
			}
			loop.Repeat(ctx, func() time.Duration {
				if note, err := workload.StuckAddon(ctx, admin, time.Now()); err == nil {
					verdict.Set(verdict.Get().Keep(note))
				}
				return roundEvery
			})
		}),
	}
}
