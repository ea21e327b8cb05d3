package node

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/machine/diagnose"
)

// CodeClosed is a Node that someone has cordoned or tainted.
const CodeClosed reason.Code = "node-closed"

// ProbeImage returns that of the pods with which the node is tried.
func (s Self) ProbeImage() string {
	image, _ := s.Payload.Image("smoke")
	return image.Ref
}

// watchPods has the agent try real pods, from kubelet's first moment on.
func (n Node) watchPods(plan *agentapi.Plan, e enrolled) {
	plan.Pods = agentapi.PodPlan{
		Node: e.self.Name, Kubeconfig: kube.KubeconfigFile(n.Paths, identity), Image: e.self.ProbeImage(), KubeletConfig: n.kubeletFile(),
		PodRange: e.cluster.PodRange, APIService: e.cluster.APIService(), DNSService: e.cluster.DNSService(), Domain: e.cluster.Domain,
		PodRange6: e.cluster.PodRange6, DNSService6: e.cluster.DNSService6(), OwnCNI: e.cluster.OwnCNI, NoProxy: e.cluster.NoProxy,
	}
	for _, code := range slices.Concat(diagnose.Codes(), diagnose.OutcomeCodes()) {
		if n.Ignores(code) {
			plan.Pods.Ignored = append(plan.Pods.Ignored, code)
		}
	}
}

// TryPods is the step that reports on whether users' pods work on this node.
func (n Node) TryPods(ctx context.Context, started Started) error {
	report, err := n.Report(ctx)
	if err != nil {
		return err
	}
	if err := n.Outcome(report.Outcomes.Pods, "trying a new pod, its DNS and its network"); err != nil {
		return err
	}
	if report.Outcomes.Cordoned {
		return reason.Note(CodeClosed, "cordoned").WithFix("kubectl uncordon %s", started.self.Name)
	}
	others := slices.DeleteFunc(slices.Clone(report.Outcomes.Taints), func(taint string) bool {
		return slices.ContainsFunc(started.self.Settings.taints, func(own options.Taint) bool {
			return taint == (&corev1.Taint{Key: own.Key, Value: own.Value, Effect: corev1.TaintEffect(own.Effect)}).ToString()
		})
	})
	if len(others) > 0 {
		return reason.Note(CodeClosed, "tainted %s", strings.Join(others, ", "))
	}
	return nil
}

// Outcome returns the gravest cause that a trial has found. Until that has a verdict no unit becomes active,
// and one that is active stays so: its agent has only restarted.
func (n Node) Outcome(trial agentapi.Check, doing string) error {
	if trial.Known || n.Last.Status.State == juju.Active {
		return n.Gravest(trial.Causes...)
	}
	return reason.Waiting(diagnose.CodeProbing, "%s", doing)
}
