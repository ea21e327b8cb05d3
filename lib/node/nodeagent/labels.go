package nodeagent

import (
	"context"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/base/repair"
	"leadline/lib/kube"
	"leadline/lib/machine/supervisor"
	"leadline/lib/node"
)

// keepLabels has kubelet label a Node that was made anew, which it does only as it starts.
// Without its host name, no local volume and no pod that is pinned here finds the Node.
func (n *nodeAgent) keepLabels(ctx context.Context, plan agentapi.PodPlan) {
	lackedBefore := false
	loop.Repeat(ctx, func() time.Duration {
		self := n.watch.Get().nodes.object(plan.Node)
		lacks := n.apiReady() && self != nil && kube.Ready(self) && self.Labels[corev1.LabelHostname] == ""
		if due := lacks && lackedBefore; !due {
			lackedBefore = lacks
			return loop.Calm / 2
		}
		lackedBefore = false
		if err := (supervisor.Pebble{Paths: n.paths}).Bounce(ctx, node.Kubelet); err != nil {
			slog.Warn("cannot restart kubelet", "error", err)
		} else {
			repair.Log{Paths: n.paths}.Record(repair.Object, "the Node's labels", "the Node had lost kubelet's labels, and kubelet was restarted to set them")
		}
		return time.Minute
	})
}
