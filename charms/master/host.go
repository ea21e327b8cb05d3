package master

import (
	"context"
	"leadline/lib/agent/agentapi"
	"net/netip"
	"slices"

	"leadline/lib/base/flags"
	"leadline/lib/charm/unit"
	"leadline/lib/controlplane"
	"leadline/lib/kube"
	"leadline/lib/machine/probe"
	"leadline/lib/node"
)

func (m master) readOptions(ctx context.Context) (controlplane.Settings, error) {
	return unit.ReadSettings[controlplane.Options](ctx, m.Unit)
}

func (m master) checkHost(ctx context.Context, self node.Self, settings controlplane.Settings, known flags.Optional[members]) error {
	// Until the cluster is founded, the ranges to check are those in the options.
	identity := settings.Identity
	keys, found, err := controlplane.KeysSecret.Read(ctx, m.Hook)
	if err != nil {
		return err
	}
	if found {
		identity = keys.Identity
	}
	members := known.Value
	described := settings.Cluster(identity, members.shared.Tunnels)
	host := m.HostPlan(self, described, members.masters)
	host.Ports = append(host.Ports, kube.APIPort, controlplane.ControllerManagerPort, controlplane.SchedulerPort, netip.MustParseAddrPort(agentapi.EtcdBalancer).Port())
	host.Rivals = append(host.Rivals, controlplane.APIServer)
	host.Inbound = append(host.Inbound, probe.TCP(kube.APIPort))
	for _, other := range members.others {
		host.Members = append(host.Members, other.Addr, other.Overlay)
	}
	host.Members = slices.Compact(host.Members)
	return m.CheckHost(ctx, self, described.Identity, host, members.masters)
}
