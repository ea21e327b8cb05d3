package node

import (
	"cmp"
	"context"
	"slices"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/probe"
)

// CodeAnotherCluster is a node that is related to a cluster other than its own.
const CodeAnotherCluster reason.Code = "another-cluster"

// ReachAPI is the step that proves the way to each API server, and has the agent
// balance over them.
func (n *Node) ReachAPI(ctx context.Context) error {
	if err := n.trust(); err != nil {
		return err
	}
	var targets []probe.Target
	unwell := map[string]bool{}
	for _, server := range n.Servers {
		if server.Value.Listening {
			unwell[string(server.Unit)] = server.Value.Cause != nil
			targets = append(targets, probe.Target{
				Unit: string(server.Unit), Addr: server.Value.Addr, Port: kube.APIPort,
				OtherPorts: []uint16{kube.KubeletPort}, OtherAddrs: server.Value.Others,
				TLS: pki.Files{CA: n.tls().CA}, Path: "/readyz",
			})
		}
	}
	paths, err := n.Reach(ctx, agentapi.APIGroup, n.Relation, targets)
	if err != nil {
		return err
	}
	n.apiReachable = slices.ContainsFunc(paths, func(p diagnose.Path) bool { return p.Seen.Outcome == probe.OK })
	// A master that knows its own trouble tells of it itself.
	paths = slices.DeleteFunc(paths, func(p diagnose.Path) bool { return unwell[p.Target.Unit] })
	if err := n.Gravest(diagnose.Clock(paths)); err != nil {
		return flags.Usable(err)
	}
	return n.AnyOf(paths)
}

// trust writes the cluster's CA, unless the node already belongs to another's.
func (n *Node) trust() error {
	known, err := pki.Read(n.tls().CA)
	if err != nil {
		return err
	}
	if known != n.Cluster.CA && n.Enrolled() && !n.signedByCluster() {
		return reason.Blocked(CodeAnotherCluster, "this node belongs to another cluster").WithFix("replace the unit, or relate it to its own master again")
	}
	return disk.Write(n.tls().CA, []byte(n.Cluster.CA), disk.Public)
}

// signedByCluster tells a damaged copy of the cluster's CA from another's CA.
func (n *Node) signedByCluster() bool {
	pem, _ := pki.Read(n.tls().Cert)
	cert, certErr := pem.Certificate()
	ca, caErr := n.Cluster.CA.Certificate()
	return certErr == nil && caErr == nil && cert.CheckSignatureFrom(ca) == nil
}

// RunOverlay is the step that has the agent bring up flannel and stand in for kubelet
// on its port. Meanwhile it starts kube-proxy, through which the gate reaches a Service.
func (n *Node) RunOverlay(ctx context.Context) error {
	if err := n.installPlugins(); err != nil {
		return err
	}
	_, err := n.UpdatePlan(ctx, func(plan *agentapi.Plan) {
		plan.Node = agentapi.NodePlan{
			Name: n.Member.Node, Kubeconfig: kube.KubeconfigFile(n.Paths, identity), TLS: n.tls(),
			Address: n.Member.Addr, Overlay: n.Member.Overlay, PodRange: n.Cluster.PodRange, APIService: n.Cluster.APIService(),
			VXLANPort: n.Cluster.VXLANPort, MTU: n.Cluster.MTU, ProbeKey: n.Credentials.ProbeKey,
		}
		if !n.Services.Started(Kubelet) {
			plan.StandIns = []agentapi.StandIn{{Port: kube.KubeletPort, TLS: n.tls()}}
		}
	})
	if err != nil {
		return err
	}
	proxying := n.runProxy(ctx)
	return cmp.Or(n.verdict(ctx, "starting the overlay, once the Node has its subnet", func(r agentapi.NodeReport) agentapi.Check { return r.Overlay }), proxying)
}

// ProvePartners is the step that reports on the overlay's UDP, both ways and at
// full size, and on the way back from the masters to kubelet's port.
func (n *Node) ProvePartners(ctx context.Context) error {
	return n.verdict(ctx, "probing other nodes through the overlay", func(r agentapi.NodeReport) agentapi.Check { return r.Partners })
}

// ProvePods is the step that reports on the network as a pod sees it.
func (n *Node) ProvePods(ctx context.Context) error {
	return n.verdict(ctx, "trying the pod network from a throw-away namespace", func(r agentapi.NodeReport) agentapi.Check { return r.Pods })
}

func (n *Node) verdict(ctx context.Context, doing string, of func(agentapi.NodeReport) agentapi.Check) error {
	// With the API away the agent cannot get further, and an earlier flag says why.
	report, err := n.Await(ctx, func(r agentapi.Report) bool { return of(r.Node).Known || !n.apiReachable })
	if err != nil {
		return err
	}
	if check := of(report.Node); check.Known {
		return n.Gravest(check.Causes...)
	}
	return reason.Waiting(diagnose.CodeProbing, "%s", doing)
}
