package podcheck

import (
	"cmp"
	"context"
	"maps"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/kube/probes"
	"leadline/lib/node/containerd"
)

const (
	roundEvery = 10 * time.Second
	// explainEvery spares the explainers while the same step goes on failing.
	explainEvery = 10 * time.Second
)

// rounds takes both pods through the steps, again and again.
type rounds struct {
	*Checker
	partners partners
	streaks  map[probes.Role]*streak
}

// streak is how one role's pods have fared.
type streak struct {
	triedAt, failingSince, explainedAt time.Time
}

func newRounds(c *Checker) *rounds {
	return &rounds{Checker: c, streaks: map[probes.Role]*streak{probes.Resident: {triedAt: time.Now()}, probes.Starter: {triedAt: time.Now()}}}
}

func (r *rounds) next(ctx context.Context) time.Duration {
	verdicts := map[probes.Role]agentapi.Check{}
	maps.Copy(verdicts, r.traffic.Get())
	defer func() { r.traffic.Set(verdicts) }()
	if !r.Sound() {
		for role, s := range r.streaks {
			*s, verdicts[role] = streak{triedAt: time.Now()}, agentapi.Check{Known: verdicts[role].Known || r.settled()}
		}
		r.partners.forget()
		r.unreached.Set(nil)
		r.lostWay.Set(nil)
		return loop.Busy
	}
	pods := r.probePods(ctx)
	here := &round{Node: r.Node, resident: pods[probes.Resident]}
	if len(pods) > 0 {
		here.survey(ctx)
		here.partners = r.partners.call(ctx, r.Node)
	}
	r.lostWay.Set(here.lostWay)
	calm := r.partners.calm()
	for role, s := range r.streaks {
		if pod := pods[role]; pod != nil {
			verdicts[role] = r.judge(ctx, s, verdicts[role], here.try(ctx, role, *pod))
		} else if time.Since(s.triedAt) > absence {
			s.failingSince, verdicts[role] = time.Time{}, agentapi.Found(r.missing(role))
		} else if time.Since(s.triedAt) > grace {
			s.failingSince = time.Time{} // Or two stray failures, with no pod between them, would count as one long one.
		}
		calm = calm && s.failingSince.IsZero() && verdicts[role].Known
	}
	// A node that fails by itself is no witness against another.
	if r.streaks[probes.Resident].failingSince.IsZero() || here.complainedOf {
		r.unreached.Set(r.partners.unreached())
	} else {
		r.unreached.Set(nil)
	}
	if calm {
		return roundEvery
	}
	return loop.Busy
}

// missing is the cause for a role that has had no pod to try. The starter's own check speaks for that one.
func (r *rounds) missing(role probes.Role) *reason.Reason {
	if role == probes.Starter || len(r.start.Get().Causes)+len(r.standing.Get().Causes) > 0 {
		return nil
	}
	return untried()
}

// probePods returns those that run.
func (n Node) probePods(ctx context.Context) map[probes.Role]*containerd.Sandbox {
	sandboxes, _ := n.Sandboxes(ctx) // With containerd away there are none, and its own check says why.
	pods := map[probes.Role]*containerd.Sandbox{}
	for _, role := range []probes.Role{probes.Resident, probes.Starter} {
		for i, s := range sandboxes {
			switch pod := n.pod(role); {
			case !running(pod) || s.UID != string(pod.UID) || !s.Addr.IsValid():
			case n.Network.Enters(s.NetNS):
				pods[role] = &sandboxes[i]
			default:
				n.replace(ctx, pod) // It may well work, but cannot be tried.
			}
		}
	}
	return pods
}

func (r *rounds) judge(ctx context.Context, s *streak, last agentapi.Check, f *failure) agentapi.Check {
	s.triedAt = time.Now()
	switch {
	case ctx.Err() != nil:
		return last
	case f == nil:
		s.failingSince = time.Time{}
		return agentapi.Found()
	}
	if s.failingSince = cmp.Or(s.failingSince, time.Now()); time.Since(s.failingSince) < grace || !r.settled() || time.Since(s.explainedAt) < explainEvery {
		return last
	}
	// The starter may have been deleted under the step.
	if pod := r.pod(f.role); !running(pod) || string(pod.UID) != f.pod.UID {
		return last
	}
	s.explainedAt, f.lasted = time.Now(), time.Since(s.failingSince)
	return steady(last, r.explain(ctx, *f, reason.LevelBlocked))
}
