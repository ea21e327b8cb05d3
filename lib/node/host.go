package node

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"

	"leadline/lib/agent/agentapi"
	"leadline/lib/interfaces/control"
	"leadline/lib/kube"
	"leadline/lib/machine/host"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
	"leadline/lib/node/containerd"
	"leadline/lib/node/enrol"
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
	if cluster.PodRange.IsValid() {
		d.MTU, d.Inbound = cluster.MTU, append(d.Inbound, podTraffic(cluster)...)
		d.NodePorts = [2]uint16{cluster.NodePortRange().First, cluster.NodePortRange().Last}
	}
	// The devices and routes of the operator's own CNI cannot be told from a rival's.
	if !cluster.OwnCNI || !n.Services.Started(Kubelet) {
		d.Ranges = slices.DeleteFunc([]agentapi.Range{
			{Option: "pod-cidr", Prefix: cluster.PodRange}, {Option: "service-cidr", Prefix: cluster.ServiceRange},
			{Option: "pod-cidr", Prefix: cluster.PodRange6}, {Option: "service-cidr", Prefix: cluster.ServiceRange6},
		}, func(r agentapi.Range) bool { return !r.Prefix.IsValid() })
	}
	if cluster.Tunnels.Runs(podnet.VXLAN) {
		d.VXLANPort = cluster.VXLANPort
	}
	if cluster.DualStack() {
		d.Sysctls = maps.Clone(d.Sysctls)
		d.Sysctls[host.IPv6Forwarding], d.Sysctls["net.bridge.bridge-nf-call-ip6tables"] = "1", "1"
	}
	if cluster.NoProxy {
		d.Ports = slices.DeleteFunc(d.Ports, func(port uint16) bool { return port == proxyMetrics || port == proxyHealth })
		d.Rivals = slices.DeleteFunc(d.Rivals, func(name string) bool { return name == Proxy })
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
func (n Node) CheckHost(ctx context.Context, self Self, cluster control.Identity, want agentapi.HostPlan, masters Masters) error {
	unprepared := n.prepare(ctx, self)
	plan, err := n.Plan(ctx)
	if err != nil {
		return err
	}
	known := func(p agentapi.HostPlan) bool { return p.VXLANPort != 0 || p.NodePorts[0] != 0 }
	last := plan.Host
	if !known(want) && known(last) {
		want.Ranges, want.VXLANPort, want.MTU, want.Inbound, want.NodePorts = last.Ranges, last.VXLANPort, last.MTU, last.Inbound, last.NodePorts
		want.Ports, want.Rivals = last.Ports, last.Rivals
	}
	if !masters.Complete {
		added := slices.DeleteFunc(want.Members, func(addr netip.Addr) bool { return slices.Contains(last.Members, addr) })
		want.Members = slices.Concat(last.Members, added)
	}
	return cmp.Or(n.Unit.CheckHost(ctx, want), n.checkIPv6(self, cluster), unprepared)
}

func (n Node) checkIPv6(self Self, cluster control.Identity) error {
	switch {
	case !cluster.DualStack() || self.Addr6.IsValid() && self.Overlay6.IsValid():
		return nil
	case self.Addr6.IsValid():
		self.Addr = self.Overlay
	}
	n.Retry() // No hook tells of a new address.
	return enrol.NoIPv6(self.Addr)
}
