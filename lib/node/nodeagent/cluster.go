package nodeagent

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"leadline/lib/agent"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/family"
	"leadline/lib/base/loop"
	"leadline/lib/base/repair"
	"leadline/lib/kube"
	"leadline/lib/kube/clustercheck"
	"leadline/lib/kube/probes"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/supervisor"
	"leadline/lib/node/podcheck"
)

// clusterWatch, on the leading master, keeps the probe pods and the taint of broken nodes, and tries the cluster.
type clusterWatch struct {
	*nodeAgent
	plan    agentapi.ClusterPlan
	checker *clustercheck.Checker
	refusal loop.Guarded[error]
	objects loop.Guarded[string]
}

func (n *nodeAgent) tryCluster(plan agentapi.ClusterPlan) agent.Work {
	w := &clusterWatch{nodeAgent: n, plan: plan, checker: new(clustercheck.Checker)}
	return agent.Work{Run: n.withAPI(w.run), Report: func(report *agentapi.Report) {
		report.Cluster = agentapi.ClusterOutcomes{Work: w.checker.Verdict(), Objects: w.objects.Get()}
	}}
}

func (w *clusterWatch) run(ctx context.Context) {
	if w.plan.Image == "" {
		return // Another master leads now.
	}
	admin := adminClient(w.paths)
	if admin == nil {
		return
	}
	podsChanged := make(chan struct{}, 1)
	pods, podsErr := kube.Follow(ctx, admin.CoreV1().Pods(kube.ProbeNamespace), kube.Selection[*corev1.Pod]{Changed: podsChanged, Trim: probes.Trim})
	claims, claimsErr := kube.Follow(ctx, admin.CoreV1().PersistentVolumeClaims(""), kube.Selection[*corev1.PersistentVolumeClaim]{Trim: clustercheck.TrimClaim})
	if podsErr != nil || claimsErr != nil {
		return
	}
	w.checker.Cluster = clustercheck.Cluster{
		ClusterPlan: w.plan, Client: admin, Nodes: w.nodeObjects, Probes: pods.All, Refusal: w.refusal.Get, Claims: claims.All,
		APIServices: func(ctx context.Context) ([]clustercheck.APIService, error) {
			return clustercheck.ListAPIServices(ctx, admin)
		},
		Ask: func(ctx context.Context, server netip.Addr, name string) (probe.Answer, error) {
			return podcheck.Packets{}.Ask(ctx, podnet.Machine, server, name)
		},
		LastError: supervisor.Pebble{Paths: w.paths}.LastErrorAbout, Repairs: repair.Log{Paths: w.paths},
	}
	var loops sync.WaitGroup
	loops.Go(func() { w.checker.Run(ctx) })
	loops.Go(func() { w.keepProbes(ctx, admin, pods, podsChanged) })
	if w.plan.Echoes6 {
		loops.Go(func() { w.keepEchoService(ctx, admin) })
	}
	loops.Go(func() { w.keepTaints(ctx, admin) })
	loops.Go(func() { w.followObjects(ctx, admin) })
	loops.Wait()
}

func (w *clusterWatch) keepProbes(ctx context.Context, admin *kube.Client, pods kube.Mirror[*corev1.Pod], changed <-chan struct{}) {
	// However many pods change, passes are at least this far apart.
	const leastPause = 200 * time.Millisecond
	loop.RepeatOr(ctx, changed, func() time.Duration {
		err := probes.Keep(ctx, admin, w.nodeObjects(), pods)
		if w.refusal.Set(err); err != nil {
			loop.Sleep(ctx, 2*loop.Busy)
		}
		loop.Sleep(ctx, leastPause)
		return loop.Busy
	})
}

// keepEchoService leads the Service with which new nodes try IPv6 to the masters that answer.
func (w *clusterWatch) keepEchoService(ctx context.Context, admin *kube.Client) {
	var written []netip.Addr
	var writtenAt time.Time
	loop.Repeat(ctx, func() time.Duration {
		var responders []netip.Addr
		watch := w.watch.Get()
		for _, node := range watch.nodes.all() {
			if lease := node.Leases[watch.plan.Tunnels.InUse()][family.IPv6]; node.Master && !node.Silent && lease.Addr.IsValid() && lease.Subnet.IsValid() {
				responders = append(responders, lease.Subnet.Addr())
			}
		}
		if len(responders) == 0 || slices.Equal(responders, written) && time.Since(writtenAt) < 2*loop.Calm {
			return loop.Busy / 4
		}
		if err := probes.LeadEchoes(ctx, admin, responders); err != nil {
			slog.Warn("cannot keep the Service for IPv6 probes", "error", err)
		} else {
			written, writtenAt = responders, time.Now()
		}
		return loop.Busy
	})
}

func (w *clusterWatch) keepTaints(ctx context.Context, admin *kube.Client) {
	loop.Repeat(ctx, func() time.Duration {
		if err := probes.Taint(ctx, admin, w.nodeObjects()); err != nil && ctx.Err() == nil {
			slog.Warn("cannot keep pods off broken nodes", "error", err)
			return loop.Calm
		}
		return 2 * loop.Busy
	})
}

// followObjects has the charm woken when an object of an add-on is deleted, which its witness shows, or when a built-in one stops serving.
func (w *clusterWatch) followObjects(ctx context.Context, admin *kube.Client) {
	changed := make(chan struct{}, 1)
	ledgers, ledgersErr := kube.Follow(ctx, admin.CoreV1().ConfigMaps(""), kube.Selection[*corev1.ConfigMap]{
		Labels: kube.LedgerLabel, Changed: changed, Trim: func(c *corev1.ConfigMap) *corev1.ConfigMap { c.Data = nil; return kube.WithoutManagers(c) },
	})
	workloads, workloadsErr := kube.Follow(ctx, admin.AppsV1().Deployments(""), kube.Selection[*appsv1.Deployment]{
		Labels: "k8s-app", Changed: changed, Trim: kube.WithoutManagers[*appsv1.Deployment],
	})
	daemons, daemonsErr := kube.Follow(ctx, admin.AppsV1().DaemonSets(""), kube.Selection[*appsv1.DaemonSet]{
		Labels: "k8s-app", Changed: changed, Trim: kube.WithoutManagers[*appsv1.DaemonSet],
	})
	if ledgersErr != nil || workloadsErr != nil || daemonsErr != nil {
		return
	}
	loop.RepeatOr(ctx, changed, func() time.Duration {
		var facts []string
		for _, ledger := range ledgers.All() {
			facts = append(facts, fmt.Sprint(ledger.UID, len(ledger.OwnerReferences)))
		}
		for _, d := range workloads.All() {
			if d.Annotations[kube.MadeByAnnotation] != "" {
				facts = append(facts, fmt.Sprint(d.UID, d.Status.ReadyReplicas > 0))
			}
		}
		for _, d := range daemons.All() {
			if d.Annotations[kube.MadeByAnnotation] != "" {
				facts = append(facts, fmt.Sprint(d.UID, d.Status.NumberReady > 0))
			}
		}
		slices.Sort(facts)
		w.objects.Set(fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, facts))))
		loop.Sleep(ctx, 2*loop.Busy) // A hook that applies a set changes several.
		return time.Hour
	})
}
