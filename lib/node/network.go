package node

import (
	"cmp"
	"context"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/family"
	"leadline/lib/base/reason"
	"leadline/lib/interfaces/control"
	"leadline/lib/kube"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
	"leadline/lib/node/bridge"
	"leadline/lib/node/flannel"
	"leadline/lib/node/wireguard"
)

// PodNetwork returns the built-in one. Nothing else knows what it is made of.
func PodNetwork() podnet.Network {
	return podnet.Network{Bridge: bridge.Bridge{}, Tunnels: map[podnet.Kind]podnet.Tunnel{podnet.VXLAN: flannel.Tunnel{}, podnet.WireGuard: wireguard.Tunnel{}}}
}

// podTraffic returns what must pass between nodes for pods' packets to do so.
func podTraffic(cluster control.Cluster) (ports []probe.Port) {
	if cluster.OwnCNI {
		return cluster.CNIPorts
	}
	for _, kind := range cluster.Tunnels.Running() {
		ports = append(ports, PodNetwork().Tunnels[kind].Lane(podnet.Config{VXLANPort: cluster.VXLANPort, Tunnels: cluster.Tunnels}, family.IPv4).Port)
	}
	return ports
}

// hasNetwork reports whether the node is past the first start of its pod network.
func (n Node) hasNetwork() bool {
	return PodNetwork().Bridge.Configured(n.Paths) || n.Services.Started(Kubelet)
}

// runOverlay has the agent bring up the pod network and stand in for kubelet
// on its port. Meanwhile it starts kube-proxy, through which the gate reaches a Service.
func (n Node) runOverlay(ctx context.Context, e enrolled) error {
	if err := n.installPlugins(ctx, e.self.Payload); err != nil {
		return err
	}
	cluster := e.cluster
	encrypting := n.runWireGuard(ctx, cluster.Tunnels)
	_, err := n.UpdatePlan(ctx, func(plan *agentapi.Plan) {
		last := plan.Node
		plan.Node = agentapi.NodePlan{
			Name: e.self.Name, Kubeconfig: kube.KubeconfigFile(n.Paths, identity), TLS: n.tls(),
			Address: e.self.Addr, Overlay: e.self.Overlay, PodRange: cluster.PodRange, APIService: cluster.APIService(),
			VXLANPort: cluster.VXLANPort, MTU: cluster.MTU, ProbeKey: cluster.Credentials.ProbeKey,
			Tunnels: cluster.Tunnels, OwnCNI: cluster.OwnCNI, CNIPorts: cluster.CNIPorts,
		}
		if cluster.DualStack() {
			// While the address is away, the host's check says so.
			plan.Node.Overlay6, plan.Node.PodRange6, plan.Node.EchoService6 = cmp.Or(e.self.Overlay6, last.Overlay6), cluster.PodRange6, cluster.EchoService6()
		}
		if !n.Services.Started(Kubelet) {
			plan.StandIns = []agentapi.StandIn{{Port: kube.KubeletPort, TLS: n.tls()}}
		}
	})
	if err != nil {
		return err
	}
	proxying := n.runProxy(ctx, e)
	if cluster.Tunnels.InUse() != podnet.WireGuard {
		encrypting = nil // It holds up the move, and nothing else.
	}
	return cmp.Or(encrypting, n.verdict(ctx, e, "starting the overlay, once the Node has its subnet", func(r agentapi.NodeReport) agentapi.Check { return r.Overlay }), proxying)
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

// awaitCNI reports on the operator's own CNI, which comes in pods. Until it has connected one of ours the node has a taint.
func (n Node) awaitCNI(ctx context.Context, started Started) error {
	if !started.cluster.OwnCNI {
		return nil
	}
	report, err := n.Report(ctx)
	if err != nil {
		return err
	}
	check := report.Outcomes.CNI
	err = n.Outcome(check, "waiting for the CNI to start a first pod")
	if err == nil && len(check.Causes) > 0 {
		return disk.Write(agentapi.ConnectedMark(n.Paths), nil, disk.Private) // The operator has chosen to ignore the cause.
	}
	return err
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
