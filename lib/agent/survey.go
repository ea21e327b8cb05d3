package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"leadline/lib/agent/agentapi"
	"leadline/lib/machine/probe"
)

// Probe is one part of a survey.
type Probe func(context.Context) []agentapi.Probe

// survey probes every server in the plan and every other node, now.
func (a *Agent) survey(ctx context.Context) []agentapi.Probe {
	const atOnce = 128
	plan := a.currentPlan()
	var probes []Probe
	if a.Cluster.Probes != nil {
		probes = a.Cluster.Probes(plan)
	}
	for _, targets := range plan.Paths {
		for _, target := range targets {
			if target.Incoming {
				continue // It is another unit's probe, which is only watched.
			}
			probes = append(probes, func(ctx context.Context) []agentapi.Probe { return surveyServer(ctx, string(plan.Unit), target) })
		}
	}
	found := make([][]agentapi.Probe, len(probes))
	var running errgroup.Group
	running.SetLimit(atOnce)
	for i, probe := range probes {
		running.Go(func() error { found[i] = probe(ctx); return nil })
	}
	_ = running.Wait() // No probe returns an error.
	return slices.SortedFunc(slices.Values(slices.Concat(found...)), byEnds)
}

func surveyServer(ctx context.Context, me string, target probe.Target) []agentapi.Probe {
	seen := probe.Probe(ctx, target)
	return []agentapi.Probe{{
		From: me, To: target.Unit, Addr: target.Addr, Port: probe.TCP(target.Port).String(),
		Result: seen.Outcome.String(), Detail: seen.Error + SizeDetail(seen.PathMTU),
	}}
}

// SizeDetail is the detail of a probe that found a limit to the size of packets.
func SizeDetail(pathMTU int) string {
	if pathMTU == 0 {
		return ""
	}
	return fmt.Sprintf("packets over %d bytes are dropped", pathMTU)
}

func byEnds(a, b agentapi.Probe) int {
	return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To), cmp.Compare(a.Port, b.Port))
}
