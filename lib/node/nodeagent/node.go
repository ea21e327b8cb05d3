package nodeagent

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"leadline/lib/agent"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/kube"
	"leadline/lib/node/mesh"
)

// nodeWatch runs the overlay and proves it, with other nodes and from a pod's place.
type nodeWatch struct {
	*nodeAgent
	plan   agentapi.NodePlan
	nodes  *nodeList
	rounds *mesh.Mesh

	overlay loop.Guarded[agentapi.Check]
	mesh    loop.Guarded[mesh.Outcome]
	pods    loop.Guarded[agentapi.Check]
	// mendedAt is when the overlay was started anew for some damage, at most once a minute.
	mendedAt loop.Guarded[time.Time]
	// Each loop has a signal that cuts its pause short.
	overlayDue, meshDue, podsDue, viewDue chan struct{}
}

func (n *nodeAgent) watchNode(plan agentapi.NodePlan) agent.Work {
	signal := func() chan struct{} { return make(chan struct{}, 1) }
	w := &nodeWatch{nodeAgent: n, plan: plan, overlayDue: signal(), meshDue: signal(), podsDue: signal(), viewDue: signal()}
	w.nodes = &nodeList{network: n.network, byName: map[string]mesh.Peer{}, whole: map[string]*corev1.Node{}, changed: func() {
		loop.Nudge(w.overlayDue)
		loop.Nudge(w.meshDue)
	}}
	w.rounds = mesh.New(plan, n.network, w.nodes.all)
	n.watch.Set(w)
	return agent.Work{Run: w.run, Report: func(report *agentapi.Report) { report.Node = w.report() }}
}

func (w *nodeWatch) self() mesh.Peer { return w.nodes.get(w.plan.Name) }

func (w *nodeWatch) overlayUp() bool {
	check := w.overlay.Get()
	return check.Known && len(check.Causes) == 0
}

func (w *nodeWatch) run(ctx context.Context) {
	client, err := kube.Open(w.plan.Kubeconfig, 0, nil)
	if err != nil {
		w.overlay.Set(agentapi.Found(reason.Of(err)))
		return
	}
	var loops sync.WaitGroup
	loops.Go(func() { w.withAPI(func(ctx context.Context) { w.nodes.watch(ctx, client) })(ctx) })
	loops.Go(func() { w.keepOverlay(ctx) })
	loops.Go(func() { w.provePartners(ctx) })
	loops.Go(func() { w.publishView(ctx, client) })
	loops.Go(func() { w.provePods(ctx) })
	loops.Wait()
}

func (w *nodeWatch) report() agentapi.NodeReport {
	self := w.self()
	report := agentapi.NodeReport{Overlay: w.overlay.Get(), Partners: w.mesh.Get().Check, Pods: w.pods.Get(), Ready: self.Ready, Order: self.Order, Step: self.Step}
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

// provePartners answers echoes and runs the mesh's rounds while the overlay is up.
func (w *nodeWatch) provePartners(ctx context.Context) {
	// However many Nodes change, rounds are at least this far apart.
	const leastPause, mendGrace = 200 * time.Millisecond, 10 * time.Second
	var responder loop.Task
	defer responder.Stop()
	var answering mesh.Peer
	loop.RepeatOr(ctx, w.meshDue, func() time.Duration {
		self := w.self()
		if !w.overlayUp() || !self.Leased() {
			return loop.Busy
		}
		if self.EchoAddr() != answering.EchoAddr() {
			conn, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(self.EchoAddr()))
			if err != nil {
				w.mesh.Set(mesh.Outcome{Check: agentapi.Found(reason.Of(err))})
				return loop.Busy
			}
			answering = self
			responder.Replace(ctx, func(ctx context.Context) {
				context.AfterFunc(ctx, func() { _ = conn.Close() })
				w.rounds.Respond(ctx, conn)
			})
		}
		rest := time.After(leastPause)
		outcome := w.rounds.Round(ctx, self)
		if !outcome.Calm {
			loop.Nudge(w.overlayDue)
		}
		// What fails while the agent mends its own end is not news yet.
		if last := w.mesh.Get().Check; time.Since(w.mendedAt.Get()) < mendGrace && last.Known && len(last.Causes) == 0 {
			outcome.Check = last
		}
		w.mesh.Set(outcome)
		loop.Nudge(w.viewDue)
		if !w.pods.Get().Known {
			loop.Nudge(w.podsDue)
		}
		<-rest
		if !outcome.Check.Known {
			return 0
		}
		return loop.Pause(outcome.Calm)
	})
}

// publishView keeps the Node's annotation in step, apart from the rounds so that a slow API delays none.
func (w *nodeWatch) publishView(ctx context.Context, client *kube.Client) {
	type metadata struct {
		Annotations map[string]*string `json:"annotations"`
	}
	loop.RepeatOr(ctx, w.viewDue, func() time.Duration {
		want, wantErr := stored.Encode(w.mesh.Get().View)
		have, haveErr := stored.Encode(w.self().View)
		if wantErr != nil || haveErr != nil || bytes.Equal(want, have) {
			return time.Hour
		}
		annotation := new(string(want))
		if view := w.mesh.Get().View; len(view.Complaints)+len(view.Answers) == 0 {
			annotation = nil
		}
		patch, err := json.Marshal(map[string]metadata{"metadata": {map[string]*string{mesh.ViewAnnotation: annotation}}})
		if err == nil {
			ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
			defer cancel()
			_, err = client.CoreV1().Nodes().Patch(ctx, w.plan.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
		if err != nil && w.apiReady() {
			slog.Warn("cannot publish what the probes saw", "error", err)
		}
		return time.Hour
	})
}
