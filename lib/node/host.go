package node

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"leadline/lib/agent/agentapi"
	"leadline/lib/interfaces/control"
	"leadline/lib/kube"
	"leadline/lib/machine/probe"
	"leadline/lib/node/containerd"
)

// HostPlan returns what any node checks and keeps up on its machine. The
// cluster's part is left to CheckHost while the cluster is unknown.
func (n Node) HostPlan(self Self, cluster control.Cluster, masters Masters) agentapi.HostPlan {
	const kubeletHealth, proxyMetrics, proxyHealth = 10248, 10249, 10256
	d := agentapi.HostPlan{
		Ports:      []uint16{kube.KubeletPort, kubeletHealth, proxyMetrics, proxyHealth, netip.MustParseAddrPort(agentapi.Balancer).Port()},
		Disks:      []string{n.Paths.Host(containerd.Root), n.Paths.Host(kube.KubeletRoot)},
		Rivals:     []string{Containerd, Kubelet, Proxy, "k3s", "rke2", "kubelite"},
		Kubernetes: self.Version(),
		OnCgroupV1: self.Settings.onCgroupV1,
		Sysctls:    self.Settings.sysctls,
		ClampPorts: []uint16{kube.APIPort, kube.KubeletPort},
		Inbound:    []probe.Port{probe.TCP(kube.KubeletPort)},
	}
	if cluster.VXLANPort != 0 {
		d.Ranges = []agentapi.Range{{Option: "pod-cidr", Prefix: cluster.PodRange}, {Option: "service-cidr", Prefix: cluster.ServiceRange}}
		d.VXLANPort, d.MTU = cluster.VXLANPort, cluster.MTU
		d.Inbound = append(d.Inbound, PodNetwork().Traffic(cluster.VXLANPort).Port)
		d.NodePorts = [2]uint16{cluster.NodePortRange().First, cluster.NodePortRange().Last}
	}
	if cluster.Pool {
		d.Inbound = append(d.Inbound, probe.TCP(kube.SpeakerPort), probe.UDP(kube.SpeakerPort))
	}
	if cluster.APIAddress.IsValid() {
		d.Members = append(d.Members, cluster.APIAddress)
	}
	for _, server := range masters.Servers {
		d.Members = append(d.Members, server.Value.Addr)
	}
	slices.SortFunc(d.Members, netip.Addr.Compare)
	return d
}

// CheckHost has the agent watch the machine, and returns its first fault. While the
// cluster or some of its members are unknown, their firewall rules stay in force as the agent's plan has them.
func (n Node) CheckHost(ctx context.Context, self Self, host agentapi.HostPlan, masters Masters) error {
	unprepared := n.prepare(ctx, self)
	plan, err := n.Plan(ctx)
	if err != nil {
		return err
	}
	last := plan.Host
	if host.VXLANPort == 0 && last.VXLANPort != 0 {
		host.Ranges, host.VXLANPort, host.MTU, host.Inbound, host.NodePorts = last.Ranges, last.VXLANPort, last.MTU, last.Inbound, last.NodePorts
	}
	if !masters.Complete {
		added := slices.DeleteFunc(host.Members, func(addr netip.Addr) bool { return slices.Contains(last.Members, addr) })
		host.Members = slices.Concat(last.Members, added)
	}
	return cmp.Or(n.Unit.CheckHost(ctx, host), unprepared)
}
