package nodeagent

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/agent"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/family"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/supervisor"
	"leadline/lib/node"
	"leadline/lib/node/containerd"
	"leadline/lib/node/podcheck"
	"leadline/lib/node/wiring"
)

// podWatch tries real pods on this node, and keeps the running ones connected.
type podWatch struct {
	*nodeAgent
	plan    agentapi.PodPlan
	checker *podcheck.Checker
	// lost is what cannot be wired again.
	lost loop.Guarded[[]*reason.Reason]
}

func (n *nodeAgent) tryPods(plan agentapi.PodPlan) agent.Work {
	w := &podWatch{nodeAgent: n, plan: plan, checker: new(podcheck.Checker)}
	n.trial.Set(w)
	return agent.Work{Run: n.withAPI(w.run), Report: func(report *agentapi.Report) { report.Outcomes = w.report() }}
}

func (w *podWatch) run(ctx context.Context) {
	client, err := kube.Open(w.plan.Kubeconfig, 0, nil)
	if err != nil {
		slog.Error("cannot try pods", "error", err)
		return
	}
	runtime, err := containerd.OpenRuntime(w.paths)
	if err != nil {
		slog.Error("cannot try pods", "error", err)
		return
	}
	defer runtime.Close()
	changed := make(chan struct{}, 1)
	pods, err := kube.Follow(ctx, client.CoreV1().Pods(""), kube.Selection[*corev1.Pod]{Fields: "spec.nodeName=" + w.plan.Node, Trim: trimPod, Changed: changed})
	if err != nil {
		return
	}
	pebble := supervisor.Pebble{Paths: w.paths}
	w.checker.Node = podcheck.Node{
		PodPlan: w.plan, Paths: w.paths, Client: client, Network: podcheck.Packets{},
		Nodes: w.nodeObjects, Pods: pods.All, Sandboxes: runtime.Sandboxes,
		ReadLog: func(ctx context.Context, pod string) error { return podcheck.ReadLog(ctx, client, pod) },
		Sound:   w.sound, Echoes: w.echoes, Firewall: firewall.Load, LastError: pebble.LastErrorAbout,
	}
	keeper := &wiring.Keeper{
		Paths: w.paths, Runtime: runtime,
		Spec:         func(namespace, name string) *corev1.Pod { pod, _ := pods.Get(namespace, name); return pod },
		RestartProxy: func(ctx context.Context) error { return pebble.Bounce(ctx, node.Proxy) },
		ProxyBehind:  wiring.ProxyBehind,
		ProxyError: func(ctx context.Context) string {
			return pebble.LastErrorAbout(ctx, node.Proxy, time.Now().Add(-time.Minute))
		},
	}
	if !w.plan.OwnCNI {
		w.checker.Wiring, keeper.Network = w.network.Bridge, w.network.Bridge
	}
	for _, pods := range family.Valid(w.plan.PodRange, w.plan.PodRange6) {
		keeper.Tables = append(keeper.Tables, &firewall.NATWatch{Family: family.Of(pods.Addr())})
	}
	var loops sync.WaitGroup
	loops.Go(func() { w.checker.Run(ctx, changed) })
	if !w.plan.NoProxy {
		loops.Go(func() { loop.Repeat(ctx, func() time.Duration { return w.keepWired(ctx, keeper) }) })
	}
	loops.Wait()
}

// trimPod keeps what the checks read, since a node may have hundreds.
func trimPod(pod *corev1.Pod) *corev1.Pod {
	trimmed := &corev1.Pod{ObjectMeta: pod.ObjectMeta, Status: pod.Status, Spec: corev1.PodSpec{NodeName: pod.Spec.NodeName, RestartPolicy: pod.Spec.RestartPolicy}}
	trimmed.Spec.HostNetwork, trimmed.Spec.Volumes = pod.Spec.HostNetwork, slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.HostPath == nil })
	trimmed.ManagedFields, trimmed.Annotations, trimmed.Labels = nil, nil, nil
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		trimmed.Spec.Containers = append(trimmed.Spec.Containers, corev1.Container{SecurityContext: container.SecurityContext})
	}
	return trimmed
}

func (w *podWatch) keepWired(ctx context.Context, keeper *wiring.Keeper) time.Duration {
	watch := w.watch.Get()
	subnets := watch.subnets()
	if subnets == (podnet.Subnets{}) || !watch.overlayUp() {
		return loop.Calm
	}
	lost, calm := keeper.Pass(ctx, subnets)
	if last := w.lost.Get(); len(lost) == 0 || len(last) == 0 || lost[0].Summary != last[0].Summary {
		w.lost.Set(lost)
	}
	return loop.Pause(calm)
}

// networkCauses returns the faults that the checks of the pod network have found.
func (n *nodeAgent) networkCauses() []*reason.Reason {
	report := n.watch.Get().report()
	return slices.Concat(report.Overlay.Causes, report.Partners.Causes, report.Pods.Causes)
}

func (n *nodeAgent) sound() bool { return n.apiReady() && len(n.networkCauses()) == 0 }

func (n *nodeAgent) echoes(ctx context.Context, name string) bool {
	watch := n.watch.Get()
	return !slices.ContainsFunc(watch.lanes, func(lane *laneWatch) bool {
		return !lane.Pinned && !lane.rounds.Probe(ctx, watch.nodes.get(name).On(lane.Lane)).Pass
	})
}

func (n *nodeAgent) nodeObjects() []*corev1.Node { return n.watch.Get().nodes.objects() }

func (w *podWatch) report() agentapi.NodeOutcomes {
	outcomes := agentapi.NodeOutcomes{Pods: w.checker.Verdict(), CNI: w.checker.Connection()}
	if lost := w.lost.Get(); len(lost) > 0 {
		outcomes.Pods = agentapi.Found(slices.Concat(outcomes.Pods.Causes, lost)...)
	}
	if self := w.watch.Get().nodes.object(w.plan.Node); self != nil {
		outcomes.Cordoned = self.Spec.Unschedulable
		for _, taint := range self.Spec.Taints {
			if byOperator(taint) {
				outcomes.Taints = append(outcomes.Taints, taint.ToString())
			}
		}
	}
	return outcomes
}

// byOperator leaves out the taints that mirror a condition, and those that keep nothing off.
func byOperator(taint corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.ContainsFunc([]string{kube.Prefix, "node.kubernetes.io/", "node.cloudprovider.kubernetes.io/"},
		func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
}
