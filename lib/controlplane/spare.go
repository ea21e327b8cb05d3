package controlplane

import (
	"context"
	"net/netip"
	"slices"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/machine/probe"
)

// CodeNeeded is a master whose machine the cluster cannot do without.
const CodeNeeded reason.Code = "master-needed"

// EtcdGroup is the group of the agent's paths that holds etcd's voting members.
const EtcdGroup = "etcd"

// CheckSpare returns nil if the cluster would serve without this master's machine and those of the paused ones.
func CheckSpare(ctx context.Context, u *unit.Unit) error {
	peers, err := u.Relations(ctx, PeerEndpoint)
	if err != nil {
		return err
	}
	masters, err := control.ServerKey.ReadAll(ctx, peers...)
	if err != nil {
		return err
	}
	own, err := u.Bind(ctx, control.Endpoint)
	if err != nil {
		return err
	}
	forEtcd, err := u.Bind(ctx, "etcd")
	if err != nil {
		return err
	}
	plan, err := u.Plan(ctx)
	if err != nil {
		return err
	}
	report, err := u.Report(ctx)
	if err != nil {
		return err
	}
	return judgeSpare(slices.Concat(own.Others, forEtcd.Others, []netip.Addr{own.Addr, forEtcd.Addr}), masters, plan, report)
}

func judgeSpare(own []netip.Addr, masters []juju.From[control.Server], plan agentapi.Plan, report agentapi.Report) error {
	var paused []netip.Addr
	for _, master := range masters {
		if master.Value.Paused {
			paused = append(append(paused, master.Value.Addr), master.Value.Others...)
		}
	}
	// count returns how many of a group's servers are here, and how many would go on serving.
	count := func(group string) (here, left int) {
		for i, target := range plan.Paths[group] {
			at := func(addrs []netip.Addr) bool {
				return slices.ContainsFunc(append([]netip.Addr{target.Addr}, target.OtherAddrs...), func(addr netip.Addr) bool { return slices.Contains(addrs, addr) })
			}
			switch seen := report.Paths[group]; {
			case at(own):
				here++
			case !at(paused) && i < len(seen) && seen[i].Outcome == probe.OK && seen[i].Ready:
				left++
			}
		}
		return here, left
	}
	if _, left := count(agentapi.APIGroup); left == 0 {
		return reason.Blocked(CodeNeeded, "no other master's API is ready and not paused").WithFix("add a master, or bring one back")
	}
	members := len(plan.Paths[EtcdGroup])
	if here, left := count(EtcdGroup); here > 0 && left <= members/2 {
		return reason.Blocked(CodeNeeded, "etcd would have %d of %d members, and no quorum", left, members).WithFix("bring one back, or resume its master")
	}
	return nil
}
