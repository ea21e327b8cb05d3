package integrator

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"

	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/cloud"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/juju"
)

// RelatedUnit is a related unit with what it needs.
type RelatedUnit struct {
	cloudrel.Request
	Unit juju.UnitName
}

// Roster is the related units, and their flows joined into needs.
type Roster struct {
	Relations []juju.Relation
	Members   []RelatedUnit
	// Machines are the members' addresses, each once. A need's hosts are indexes of them.
	Machines []cloud.Machine
	Needs    []cloud.Need

	index map[netip.Addr]int
	// units holds for each machine the first that uses it.
	units []juju.UnitName
}

// ReadRoster is the step that reads the related units. One unit's bad data
// blocks, and keeps none of the others from being served.
func (i *Integrator) ReadRoster(ctx context.Context) error {
	relations, err := i.Relations(ctx, cloudrel.Endpoint)
	if err != nil {
		return err
	}
	published, err := cloudrel.RequestKey.ReadAll(ctx, relations...)
	i.Roster = Roster{Relations: relations, index: map[netip.Addr]int{}}
	for _, from := range published {
		i.Roster.Members = append(i.Roster.Members, RelatedUnit{Request: from.Value, Unit: from.Unit})
	}
	// Masters come first, so that they give their name to a machine that they share.
	slices.SortFunc(i.Roster.Members, func(a, b RelatedUnit) int { return cmp.Or(cmp.Compare(b.Cluster, a.Cluster), a.Unit.Compare(b.Unit)) })
	i.Roster.join()
	if _, named := errors.AsType[*reason.Reason](err); named {
		return flags.Usable(err)
	}
	return err
}

func (r *Roster) join() {
	callers := map[cloudrel.Purpose][]int{}
	for _, member := range r.Members {
		for _, addr := range member.Addresses() {
			if _, known := r.index[addr]; !known {
				r.index[addr] = len(r.Machines)
				r.Machines = append(r.Machines, cloud.Machine{Addr: addr, Hostname: member.Hostname, MAC: member.MACs[addr]})
				r.units = append(r.units, member.Unit)
			}
		}
		for _, flow := range member.Calls {
			callers[flow.Purpose] = including(callers[flow.Purpose], r.index[flow.Addr])
		}
	}
	for _, member := range r.Members {
		for _, flow := range member.Listens {
			need := cloud.Need{Purpose: string(flow.Purpose), Traffic: cloud.Traffic(flow.Ports), From: callers[flow.Purpose], Outside: flow.Purpose == cloudrel.NodePorts}
			at := slices.IndexFunc(r.Needs, func(n cloud.Need) bool { return n.Purpose == need.Purpose && n.Traffic == need.Traffic })
			if at < 0 {
				at, r.Needs = len(r.Needs), append(r.Needs, need)
			}
			r.Needs[at].To = including(r.Needs[at].To, r.index[flow.Addr])
		}
	}
}

func including(hosts []int, host int) []int {
	if at, found := slices.BinarySearch(hosts, host); !found {
		return slices.Insert(hosts, at, host)
	}
	return hosts
}

// Host returns the index of a member's address.
func (r *Roster) Host(addr netip.Addr) int { return r.index[addr] }

// Name returns a machine's unit and address.
func (r *Roster) Name(host int) string {
	return string(r.units[host]) + " " + r.Machines[host].Addr.String()
}
