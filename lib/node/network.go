package node

import (
	"cmp"
	"context"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/podnet"
	"leadline/lib/node/flannel"
)

// PodNetwork returns the pod network that nodes run. Nothing else knows which that is.
func PodNetwork() podnet.Network { return flannel.Network{} }

// runOverlay has the agent bring up the pod network and stand in for kubelet
// on its port. Meanwhile it starts kube-proxy, through which the gate reaches a Service.
func (n Node) runOverlay(ctx context.Context, e enrolled) error {
	if err := n.installPlugins(ctx, e.self.Payload); err != nil {
		return err
	}
	_, err := n.UpdatePlan(ctx, func(plan *agentapi.Plan) {
		plan.Node = agentapi.NodePlan{
			Name: e.self.Name, Kubeconfig: kube.KubeconfigFile(n.Paths, identity), TLS: n.tls(),
			Address: e.self.Addr, Overlay: e.self.Overlay, PodRange: e.cluster.PodRange, APIService: e.cluster.APIService(),
			VXLANPort: e.cluster.VXLANPort, MTU: e.cluster.MTU, ProbeKey: e.cluster.Credentials.ProbeKey,
		}
		if !n.Services.Started(Kubelet) {
			plan.StandIns = []agentapi.StandIn{{Port: kube.KubeletPort, TLS: n.tls()}}
		}
	})
	if err != nil {
		return err
	}
	proxying := n.runProxy(ctx, e)
	return cmp.Or(n.verdict(ctx, e, "starting the overlay, once the Node has its subnet", func(r agentapi.NodeReport) agentapi.Check { return r.Overlay }), proxying)
}

// provePartners reports on the overlay's UDP, both ways and at
// full size, and on the way back from the masters to kubelet's port.
func (n Node) provePartners(ctx context.Context, e enrolled) error {
	return n.verdict(ctx, e, "probing other nodes through the overlay", func(r agentapi.NodeReport) agentapi.Check { return r.Partners })
}

// provePods reports on the network as a pod sees it.
func (n Node) provePods(ctx context.Context, e enrolled) error {
	return n.verdict(ctx, e, "trying the pod network from a throw-away namespace", func(r agentapi.NodeReport) agentapi.Check { return r.Pods })
}

func (n Node) verdict(ctx context.Context, e enrolled, doing string, of func(agentapi.NodeReport) agentapi.Check) error {
	// With the API away the agent cannot get further, and an earlier flag says why.
	report, err := n.Await(ctx, func(r agentapi.Report) bool { return of(r.Node).Known || !e.apiReachable })
	if err != nil {
		return err
	}
	if check := of(report.Node); check.Known {
		return n.Gravest(check.Causes...)
	}
	return reason.Waiting(diagnose.CodeProbing, "%s", doing)
}
