package nodeagent

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/base/repair"
	"leadline/lib/base/stored"
	"leadline/lib/kube"
	"leadline/lib/kube/probes"
	"leadline/lib/node/podcheck"
)

// publisher shows on the Node how its unit is doing. It needs no master's hook, and writes only what has changed.
type publisher struct {
	*nodeAgent
	client kubernetes.Interface

	verdict agentapi.Verdict
	// verdictAt is the date of its file, and told the IDs of the repairs that have their Event.
	verdictAt time.Time
	told      map[string]bool
}

func (n *nodeAgent) publish(ctx context.Context, plan agentapi.NodePlan) {
	client, err := kube.Open(plan.Kubeconfig, 0, nil)
	if err != nil {
		return // The pod network's part reports it.
	}
	p := &publisher{nodeAgent: n, client: client, told: map[string]bool{}}
	loop.Repeat(ctx, func() time.Duration {
		self := n.watch.Get().nodes.object(plan.Name)
		if self == nil || !n.apiReady() {
			return loop.Busy
		}
		if err := errors.Join(p.showVerdict(ctx, self), p.showPods(ctx, self), p.annotate(ctx, self), p.tellRepairs(ctx, self)); err != nil && ctx.Err() == nil {
			slog.Warn("cannot publish on the Node", "error", err)
			return loop.Calm
		}
		return loop.Busy
	})
}

func (p *publisher) showVerdict(ctx context.Context, self *corev1.Node) error {
	if info, err := os.Stat(p.paths.Verdict()); err == nil && !info.ModTime().Equal(p.verdictAt) {
		p.verdict, _, _ = stored.Load[agentapi.Verdict](p.paths.Verdict()) // The next hook writes a damaged one anew.
		p.verdictAt = info.ModTime()
	}
	have, want := kube.Condition(self, kube.VerdictCondition), kube.Verdict(p.verdict.Cause, p.verdict.Since)
	if p.verdict.Since.IsZero() || have.Status == want.Status && have.Message == want.Message && have.LastHeartbeatTime.Equal(&want.LastHeartbeatTime) {
		return nil
	}
	return kube.ShowVerdict(ctx, p.client, self, want)
}

// showPods keeps the condition by which the leading master taints the Node, and other nodes choose their partners.
func (p *publisher) showPods(ctx context.Context, self *corev1.Node) error {
	w := p.trial.Get()
	if w.plan.Node == "" {
		return nil
	}
	have, verdict := kube.Condition(self, probes.Condition), w.checker.Verdict()
	want := corev1.NodeCondition{Type: probes.Condition, Status: corev1.ConditionUnknown, Reason: "Untried", Message: "no probe pod has passed", LastHeartbeatTime: metav1.Now()}
	causes := slices.Concat(p.networkCauses(), verdict.Causes)
	switch broken := slices.IndexFunc(causes, func(c *reason.Reason) bool {
		return c.Level == reason.LevelBlocked && !slices.Contains(w.plan.Ignored, c.Code)
	}); {
	case broken >= 0:
		want.Status, want.Reason, want.Message = corev1.ConditionFalse, kube.Camel(causes[broken].Code), causes[broken].Line()
	case w.checker.Serving():
		want.Status, want.Reason, want.Message = corev1.ConditionTrue, "PodsWork", "pods start, resolve names, and reach and are reached"
	case !verdict.Known:
		return nil // An agent that has just started leaves it as it was.
	}
	if have.Status == want.Status && have.Message == want.Message {
		return nil
	}
	return kube.SetCondition(ctx, p.client, self, want)
}

func (p *publisher) annotate(ctx context.Context, self *corev1.Node) error {
	w := p.trial.Get()
	said := map[string]string{
		probes.ImageAnnotation:       cmp.Or(w.plan.Image, self.Annotations[probes.ImageAnnotation]),
		podcheck.UnreachedAnnotation: strings.Join(w.checker.Unreached(), ","),
	}
	if addrs, known := w.checker.Resident(); known {
		said[probes.ResidentAnnotation] = addrs
	}
	return kube.Reannotate(ctx, p.client, self, said)
}

func (p *publisher) tellRepairs(ctx context.Context, self *corev1.Node) error {
	// An etcd on this machine has no Node of its own.
	own, etcd := repair.Log{Paths: p.paths}, repair.Log{Paths: layout.Paths{Root: p.paths.Root, Role: layout.Etcd}}
	told := func(id string) bool { return p.told[id] }
	for _, r := range slices.Concat(own.Except(told), etcd.Except(told)) {
		if err := (kube.Event{ID: r.ID, At: r.At, Warning: true, Reason: "Repaired", Message: r.Text}).Record(ctx, p.client, self); err != nil {
			return err
		}
		p.told[r.ID] = true
	}
	return nil
}
