package agent

import (
	"context"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/machine/probe"
)

// pathCheck probes the plan's TCP servers, each at its own pace.
type pathCheck struct {
	mu     sync.Mutex
	groups map[string][]*path
}

type path struct {
	target probe.Target
	cancel context.CancelFunc
	// verdict is steady; latest is not.
	verdict, latest loop.Guarded[probe.Observation]
}

// Adopt keeps what is known of the targets that stay.
func (w *pathCheck) Adopt(ctx context.Context, _, plan agentapi.Plan) {
	w.mu.Lock()
	defer w.mu.Unlock()
	old := w.groups
	w.groups = map[string][]*path{}
	for group, targets := range plan.Paths {
		for _, target := range targets {
			i := slices.IndexFunc(old[group], func(p *path) bool { return reflect.DeepEqual(p.target, target) })
			if i < 0 {
				w.groups[group] = append(w.groups[group], watchPath(ctx, target))
				continue
			}
			w.groups[group] = append(w.groups[group], old[group][i])
			old[group] = slices.Delete(old[group], i, i+1)
		}
	}
	for _, dropped := range old {
		for _, p := range dropped {
			p.cancel()
		}
	}
}

func watchPath(ctx context.Context, target probe.Target) *path {
	p := &path{target: target}
	ctx, p.cancel = context.WithCancel(ctx)
	var steady probe.Steady[probe.Observation]
	go loop.Repeat(ctx, func() time.Duration {
		seen := probe.Probe(ctx, target)
		good := seen.Outcome == probe.OK && (seen.Ready || target.Path == "")
		if steady.Value.Outcome == probe.Refused && seen.Outcome != probe.Refused {
			steady = probe.Steady[probe.Observation]{} // A server has started, which is no chance event.
		}
		steady.Observe(seen, good)
		if steady.Value.Outcome != p.verdict.Get().Outcome && ctx.Err() == nil {
			slog.Info("probe", "to", target.Unit, "address", target.AddrPort(), "outcome", steady.Value.Outcome)
		}
		p.latest.Set(seen)
		p.verdict.Set(steady.Value)
		return loop.Pause(good && steady.Settled())
	})
	return p
}

func (w *pathCheck) Report(report *agentapi.Report) {
	w.mu.Lock()
	defer w.mu.Unlock()
	report.Paths = map[string][]probe.Observation{}
	for group, paths := range w.groups {
		for _, p := range paths {
			report.Paths[group] = append(report.Paths[group], p.verdict.Get())
		}
	}
}

// apiServers returns those that were ready when last probed, and the others.
func (w *pathCheck) apiServers() (ready, others []netip.AddrPort) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.groups[agentapi.APIGroup] {
		if p.latest.Get().Ready {
			ready = append(ready, p.target.AddrPort())
		} else {
			others = append(others, p.target.AddrPort())
		}
	}
	return ready, others
}

// apiServes takes no single time-out for an outage, or a slow machine would start its watches and its policy engine over and over.
func (w *pathCheck) apiServes() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(w.groups[agentapi.APIGroup], func(p *path) bool {
		latest := p.latest.Get()
		return latest.Ready || p.verdict.Get().Ready && (latest.Outcome == probe.Stalled || !latest.Outcome.Answered())
	})
}
