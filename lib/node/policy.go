package node

import (
	"context"

	"leadline/lib/duty"
	"leadline/lib/kube"
	"leadline/lib/reason"
)

// CodePolicyNotEnforced is a NetworkPolicy that does nothing on this node.
const CodePolicyNotEnforced reason.Code = "policy-not-enforced"

// EnforcePolicy is the step that has the agent enforce network policies, and says so if one exists in vain.
func (n *Node) EnforcePolicy(ctx context.Context) error {
	report, err := n.Assign(ctx, func(plan *duty.Plan) {
		plan.Policy = duty.Policy{
			Enforce: n.Cluster.NetworkPolicy, Node: n.Member.Node, Kubeconfig: kube.KubeconfigFile(n.Paths, identity), ServiceRange: n.Cluster.ServiceRange,
		}
	})
	switch policy := report.Policy; {
	case err != nil || !policy.Exists:
		return err
	case !n.Cluster.NetworkPolicy:
		return reason.Note(CodePolicyNotEnforced, "NetworkPolicy is not enforced").WithFix("set enable-network-policy on the master")
	case policy.Failure != "":
		return reason.Blocked(CodePolicyNotEnforced, "NetworkPolicy is not enforced: %s", policy.Failure).
			WithDetail("%s\nIt needs iptables, and a kernel with ipset, physdev and NFLOG; see `pebble logs %s-agent`.", policy.Failure, n.Paths.Role)
	}
	return nil
}
