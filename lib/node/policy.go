package node

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/machine/diagnose"
)

// UnprotectedTaint keeps new pods off a node that cannot enforce network policies.
const UnprotectedTaint = kube.Prefix + string(diagnose.CodePolicyNotEnforced)

// unprotectedMark keeps that taint through the hooks that cannot tell.
func (n Node) unprotectedMark() string { return n.Paths.State("unprotected") }

// Taints returns those that the master is to put on the Node.
func (n Node) Taints(self Self) []options.Taint {
	if !disk.Exists(n.unprotectedMark()) {
		return self.Settings.taints
	}
	return append(slices.Clone(self.Settings.taints), options.Taint{Key: UnprotectedTaint, Effect: string(corev1.TaintEffectNoSchedule)})
}

// enforcePolicy has the agent enforce network policies. If one exists in vain
// it says so, and the node takes no new pod.
func (n Node) enforcePolicy(ctx context.Context, e enrolled) error {
	report, err := n.UpdatePlan(ctx, func(plan *agentapi.Plan) {
		plan.Policy = agentapi.Policy{
			Enforce: e.cluster.NetworkPolicy, Node: e.self.Name, Kubeconfig: kube.KubeconfigFile(n.Paths, identity), ServiceRange: e.cluster.ServiceRange,
			ServiceRange6: e.cluster.ServiceRange6, NodePorts: e.cluster.NodePortRange().String(), Optional: n.Ignores(diagnose.CodePolicyNotEnforced),
		}
	})
	held := !n.Services.Started(Kubelet) || disk.Exists(n.unprotectedMark())
	if err == nil && held && e.apiReachable {
		report, err = n.Await(ctx, func(r agentapi.Report) bool { return !r.Policy.Pending })
	}
	switch policy := report.Policy; {
	case err != nil, policy.Pending && !held:
		return err
	case policy.Pending:
		return n.Gravest(reason.Waiting(diagnose.CodePolicyNotEnforced, "trying whether this node can enforce NetworkPolicy"))
	case policy.Exists && !e.cluster.NetworkPolicy && !e.cluster.OwnCNI:
		return cmp.Or(n.setUnprotected(false), reason.Note(diagnose.CodePolicyNotEnforced, "NetworkPolicy is not enforced").WithFix("set enable-network-policy on the master").Err())
	case policy.Exists && policy.Failure != "" && !n.Ignores(diagnose.CodePolicyNotEnforced):
		return cmp.Or(n.setUnprotected(true), reason.Blocked(diagnose.CodePolicyNotEnforced, "NetworkPolicy is not enforced: %s", policy.Failure).
			WithDetail("%s\nThe node takes no new pods. It needs iptables, and a kernel with ipset, physdev and NFLOG.", policy.Failure).Err())
	}
	return n.setUnprotected(false)
}

func (n Node) setUnprotected(on bool) (err error) {
	if on == disk.Exists(n.unprotectedMark()) {
		return nil
	}
	if on {
		err = disk.Write(n.unprotectedMark(), nil, disk.Private)
	} else {
		err = disk.Remove(n.unprotectedMark())
	}
	n.Retry() // A leading master has shaped its own Node earlier in this hook.
	return err
}
