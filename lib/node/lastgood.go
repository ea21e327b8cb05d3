package node

import (
	"context"
	"net/netip"
	"slices"

	"leadline/lib/agent/agentapi"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
)

// What a hook does not know of the cluster it takes from the agent's plan, where the last that knew has left it.

// CheckHost has the agent watch the machine, and returns its first fault. While the
// cluster or some of its members are unknown, their firewall rules stay in force.
func (n *Node) CheckHost(ctx context.Context, host agentapi.HostPlan) error {
	plan, err := n.Plan(ctx)
	if err != nil {
		return err
	}
	last := plan.Host
	if host.VXLANPort == 0 && last.VXLANPort != 0 {
		host.Ranges, host.VXLANPort, host.MTU, host.Inbound = last.Ranges, last.VXLANPort, last.MTU, last.Inbound
	}
	if n.MembersUnknown {
		added := slices.DeleteFunc(host.Members, func(addr netip.Addr) bool { return slices.Contains(last.Members, addr) })
		host.Members = slices.Concat(last.Members, added)
	}
	return n.Unit.CheckHost(ctx, host)
}

// KeepServers adds to Servers the masters that were in use and are still in the model, but say
// nothing that can be read. A relation that is being removed loses its units one by one.
func (n *Node) KeepServers(ctx context.Context) error {
	plan, err := n.Plan(ctx)
	for _, target := range plan.Paths[agentapi.APIGroup] {
		name := juju.UnitName(target.Unit)
		if name == n.Unit.Unit || slices.ContainsFunc(n.Servers, func(s juju.From[control.Server]) bool { return s.Unit == name }) {
			continue
		}
		if stays, unknown := n.Stays(ctx, name); stays || unknown != nil {
			n.Servers = append(n.Servers, juju.From[control.Server]{Unit: name, Value: control.Server{Addr: target.Addr, Others: target.OtherAddrs, Listening: true}})
			n.Retry() // No hook may tell when it goes.
		}
	}
	slices.SortFunc(n.Servers, func(a, b juju.From[control.Server]) int { return a.Unit.Compare(b.Unit) })
	return err
}
