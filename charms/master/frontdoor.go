package master

import (
	"context"
	"net/netip"
	"reflect"
	"time"

	"leadline/lib/addons/builtin"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/juju"
	"leadline/lib/kube/pool"
	"leadline/lib/machine/diagnose"
	"leadline/lib/node"
)

// holdAddress has the agent take its part in keeping the API's virtual address.
func (m master) holdAddress(ctx context.Context, c cluster) error {
	var want agentapi.AddressPlan
	if address := c.plane.Settings.APIAddress; address.IsValid() {
		if owner := c.ownerOf(func(addr netip.Addr) bool { return addr == address }, etcdLink{}); owner.Unit != "" {
			return reason.Blocked(diagnose.CodeAddressTaken, "%s %s is the address of %s", controlplane.APIAddressOption, address, owner.Unit).WithFix("choose a free one")
		}
		want = agentapi.AddressPlan{Address: address, Self: c.self.Addr, CA: m.Paths.Cert("ca"), Resting: node.Paused(m.Unit)}
		for _, server := range c.masters.Servers {
			if server.Value.Addr.IsValid() {
				want.Peers = append(want.Peers, server.Value.Addr)
			}
		}
	}
	same := true
	report, err := m.UpdatePlan(ctx, func(plan *agentapi.Plan) { same, plan.Address = plan.Address.Address == want.Address, want })
	switch {
	case err != nil || !want.Address.IsValid():
		return err
	case !report.Address.Known && (!same || m.Last.Status.State != juju.Active):
		return reason.Waiting(diagnose.CodeProbing, "making sure that nobody has %s %s", controlplane.APIAddressOption, want.Address)
	}
	return m.Gravest(report.Address.Causes...)
}

// permitAPI lets the API server restart in its turn, once the virtual address has gone to another master that is ready.
// One that is stopping would keep it, and refuse all calls, for as long as it takes to end. holdAddress undoes the rest.
func (m master) permitAPI(ctx context.Context) error {
	const patience = 3 * time.Second
	if err := m.turn.Take(ctx); err != nil {
		return err
	}
	if plan, _ := m.Plan(ctx); len(plan.Address.Peers) == 0 {
		return nil
	}
	if _, err := m.UpdatePlan(ctx, func(plan *agentapi.Plan) { plan.Address.Resting = true }); err == nil {
		until := m.Now().Add(patience)
		_, _ = m.Await(ctx, func(r agentapi.Report) bool { return !r.Address.Holding || m.Now().After(until) }) // It restarts in any case.
	}
	return nil
}

// ownerOf returns a unit of the cluster whose machine has such an address, with that address.
func (c cluster) ownerOf(matches func(netip.Addr) bool, etcd etcdLink) juju.From[netip.Addr] {
	owners := []juju.From[netip.Addr]{{Unit: c.plane.Unit.Unit, Value: c.self.Addr}, {Unit: c.plane.Unit.Unit, Value: c.self.Overlay}}
	for _, other := range c.others {
		owners = append(owners, juju.From[netip.Addr]{Unit: other.Name(), Value: other.Addr}, juju.From[netip.Addr]{Unit: other.Name(), Value: other.Overlay})
	}
	for _, member := range etcd.Members {
		owners = append(owners, juju.From[netip.Addr]{Unit: member.Unit, Value: member.Addr})
	}
	for _, owner := range owners {
		if matches(owner.Value) {
			return owner
		}
	}
	return juju.From[netip.Addr]{}
}

// vetPool lets MetalLB have the pool only once no machine has an address of it. Until then the last pool serves.
func (m master) vetPool(ctx context.Context, c cluster, etcd flags.Optional[etcdLink], cloud cloudrel.Link) error {
	var want agentapi.PoolPlan
	if c.leader {
		want = agentapi.PoolPlan{Node: c.self.Name, Pool: c.plane.Settings.Pool, Cloud: cloud.Offer.Balances()}
	}
	if owner := c.ownerOf(want.Pool.Contains, etcd.Value); owner.Unit != "" {
		return pool.Overlap(owner.Value, string(owner.Unit))
	}
	if want.Cloud && len(want.Pool) > 0 {
		return reason.Blocked(builtin.CodeRival, "both MetalLB and the cloud controller would give Services addresses").WithFix("unset %s", controlplane.PoolOption)
	}
	same := true
	_, err := m.UpdatePlan(ctx, func(plan *agentapi.Plan) { same, plan.Pool = reflect.DeepEqual(plan.Pool.Pool, want.Pool), want })
	if err != nil || len(want.Pool) == 0 {
		return err
	}
	report, err := m.Await(ctx, func(r agentapi.Report) bool { return r.Pool.Vacant.Known })
	if err != nil {
		return err
	}
	// The agent of a unit that is active with this pool has only restarted.
	if !report.Pool.Vacant.Known && (!same || m.Last.Status.State != juju.Active) {
		return reason.Waiting(diagnose.CodeProbing, "making sure that no machine has an address of %s", controlplane.PoolOption)
	}
	return m.Gravest(report.Pool.Vacant.Causes...)
}

// provePool reports, on the leader, whether LoadBalancer Services have addresses that answer.
func (m master) provePool(ctx context.Context, a api) error {
	report, err := m.Report(ctx)
	if err != nil || !a.leader {
		return err
	}
	if len(a.plane.Settings.Pool) == 0 {
		return m.Gravest(report.Pool.Services.Causes...)
	}
	return m.Outcome(report.Pool.Services, "trying the pool's addresses")
}
