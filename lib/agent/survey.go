package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"leadline/lib/duty"
	"leadline/lib/kube"
	"leadline/lib/mesh"
	"leadline/lib/probe"
)

// survey probes every server in the plan and every other node, now.
func (a *Agent) survey(ctx context.Context) []duty.Probe {
	const atOnce = 128
	plan := a.currentPlan()
	me := string(plan.Unit)

	var mu sync.Mutex
	var rows []duty.Probe
	var probes errgroup.Group
	probes.SetLimit(atOnce)
	run := func(probe func() []duty.Probe) {
		probes.Go(func() error {
			found := probe()
			mu.Lock()
			defer mu.Unlock()
			rows = append(rows, found...)
			return nil
		})
	}
	for _, targets := range plan.Paths {
		for _, target := range targets {
			run(func() []duty.Probe { return surveyServer(ctx, me, target) })
		}
	}
	if watch := a.node.get(); watch != nil {
		for _, node := range watch.nodes.all() {
			if node.Name != plan.Node.Name && node.Leased() {
				run(func() []duty.Probe { return surveyNode(ctx, me, plan.Node, node) })
			}
		}
	}
	_ = probes.Wait() // No probe returns an error.
	slices.SortFunc(rows, byEnds)
	return rows
}

func surveyServer(ctx context.Context, me string, target probe.Target) []duty.Probe {
	seen := probe.Probe(ctx, target)
	return []duty.Probe{{
		From: me, To: target.Unit, Addr: target.Addr, Port: probe.TCP(target.Port).String(),
		Result: seen.Outcome.String(), Detail: seen.Error + sizeDetail(seen.PathMTU),
	}}
}

func surveyNode(ctx context.Context, me string, self duty.Node, node mesh.Node) []duty.Probe {
	seen := mesh.Sound(ctx, []byte(self.ProbeKey), node)
	tunnel := duty.Probe{From: me, To: node.Unit, Addr: node.Lease.Addr, Port: probe.UDP(self.VXLANPort).String(), Detail: sizeDetail(seen.PathMTU)}
	switch {
	case !seen.Pass:
		tunnel.Result = probe.Timeout.String()
	case seen.PathMTU > 0:
		tunnel.Result = probe.Stalled.String()
	default:
		tunnel.Result = probe.OK.String()
	}
	rows := []duty.Probe{tunnel}
	if seen.CallBack != probe.Unknown {
		rows = append(rows, duty.Probe{From: node.Unit, To: me, Addr: self.Address, Port: probe.TCP(kube.KubeletPort).String(), Result: seen.CallBack.String()})
	}
	return rows
}

func sizeDetail(pathMTU int) string {
	if pathMTU == 0 {
		return ""
	}
	return fmt.Sprintf("packets over %d bytes are dropped", pathMTU)
}

func byEnds(a, b duty.Probe) int {
	return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To), cmp.Compare(a.Port, b.Port))
}
