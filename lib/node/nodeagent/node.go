package nodeagent

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/agent"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/machine/podnet"
	"leadline/lib/node/mesh"
)

// nodeWatch runs the overlay and proves it, with other nodes and from a pod's place.
type nodeWatch struct {
	*nodeAgent
	plan   agentapi.NodePlan
	config podnet.Config
	nodes  *nodeList
	lanes  []*laneWatch

	// overlay is whether the tunnel in use runs, and spare whether the other does during a move.
	overlay, spare loop.Guarded[agentapi.Check]
	pods           loop.Guarded[agentapi.Check]
	// mendedAt is when the overlay was started anew for some damage, at most once a minute.
	mendedAt loop.Guarded[time.Time]
	// Each loop has a signal that cuts its pause short.
	overlayDue, spareDue, podsDue, viewDue, leasesDue chan struct{}
}

func signal() chan struct{} { return make(chan struct{}, 1) }

func (n *nodeAgent) watchNode(plan agentapi.NodePlan) agent.Work {
	w := &nodeWatch{nodeAgent: n, plan: plan, config: plan.Network(n.paths), overlayDue: signal(), spareDue: signal(), podsDue: signal(), viewDue: signal(), leasesDue: signal()}
	w.nodes = &nodeList{network: n.network, byName: map[string]mesh.Peer{}, whole: map[string]*corev1.Node{}, changed: func() {
		loop.Nudge(w.leasesDue)
		loop.Nudge(w.overlayDue)
		loop.Nudge(w.spareDue)
		loop.Nudge(w.viewDue)
		w.nudgeLanes()
	}}
	for _, lane := range mesh.Lanes(plan, n.network) {
		w.lanes = append(w.lanes, &laneWatch{Lane: lane, due: signal(), rounds: mesh.New(plan, lane, func() []mesh.Peer { return w.nodes.on(lane) })})
	}
	n.watch.Set(w)
	return agent.Work{Run: w.run, Report: func(report *agentapi.Report) { report.Node = w.report() }}
}

func (w *nodeWatch) self() mesh.Peer { return w.nodes.get(w.plan.Name) }

func (w *nodeWatch) subnets() podnet.Subnets { return w.self().Leases[podnet.VXLAN].Subnets() }

func (w *nodeWatch) overlayUp() bool { return passes(w.overlay.Get()) }

func passes(check agentapi.Check) bool { return check.Known && len(check.Causes) == 0 }

func (w *nodeWatch) run(ctx context.Context) {
	client, err := kube.Open(w.plan.Kubeconfig, 0, nil)
	if err != nil {
		w.overlay.Set(agentapi.Found(reason.Of(err)))
		return
	}
	var loops sync.WaitGroup
	loops.Go(func() { w.withAPI(func(ctx context.Context) { w.nodes.watch(ctx, client) })(ctx) })
	loops.Go(func() { w.publishViews(ctx, client) })
	for _, lane := range w.lanes {
		loops.Go(func() { w.provePartners(ctx, lane) })
	}
	if w.plan.OwnCNI {
		// It comes in pods, so until kubelet has started there is nothing to run or to try but its ports.
		w.overlay.Set(agentapi.Found())
		w.pods.Set(agentapi.Found())
	} else {
		loops.Go(func() { w.keepOverlay(ctx) })
		loops.Go(func() { w.keepSpare(ctx) })
		loops.Go(func() { w.provePods(ctx) })
	}
	loops.Wait()
}

func (w *nodeWatch) report() agentapi.NodeReport {
	self := w.self()
	report := agentapi.NodeReport{Overlay: w.overlay.Get(), Partners: w.partners(false), Pods: w.pods.Get(), Ready: self.Ready, Order: self.Order, Step: self.Step}
	report.Move, report.Moved = w.move()
	if self.Master {
		report.Verdicts = verdicts(w.nodes.objects())
		for _, node := range w.nodes.all() {
			if node.Started && !node.Ready {
				report.NotReady = append(report.NotReady, node.Unit)
			}
		}
	}
	return report
}

func verdicts(nodes []*corev1.Node) map[string]agentapi.Said {
	said := map[string]agentapi.Said{}
	levels := map[corev1.ConditionStatus]reason.Level{corev1.ConditionFalse: reason.LevelBlocked, corev1.ConditionUnknown: reason.LevelWaiting}
	for _, node := range nodes {
		if verdict := kube.Condition(node, kube.VerdictCondition); verdict.Status != "" {
			said[node.Annotations[kube.UnitAnnotation]] = agentapi.Said{Level: levels[verdict.Status], Since: verdict.LastHeartbeatTime.Time}
		}
	}
	return said
}
