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

// Members are the related units, and their flows joined into needs.
type Members struct {
	Relations []juju.Relation
	Units     []RelatedUnit
	// Machines are the members' addresses, each once. A need's hosts are indexes of them.
	Machines []cloud.Machine
	Needs    []cloud.Need

	index map[netip.Addr]int
	// names holds for each machine the first unit that uses it.
	names []juju.UnitName
}

// RequireCluster is the step that asks for a relation.
func (i Integrator) RequireCluster(ctx context.Context) error {
	_, err := i.Require(ctx, cloudrel.Endpoint, "kubernetes-master")
	return err
}

// ReadMembers is the step that reads the related units. One unit's bad data
// blocks, and keeps none of the others from being served.
func (i Integrator) ReadMembers(ctx context.Context) (Members, error) {
	relations, err := i.Relations(ctx, cloudrel.Endpoint)
	if err != nil {
		return Members{}, err
	}
	published, err := cloudrel.RequestKey.ReadAll(ctx, relations...)
	m := Members{Relations: relations, index: map[netip.Addr]int{}}
	for _, from := range published {
		m.Units = append(m.Units, RelatedUnit{Request: from.Value, Unit: from.Unit})
	}
	// Masters come first, so that they give their name to a machine that they share.
	slices.SortFunc(m.Units, func(a, b RelatedUnit) int { return cmp.Or(cmp.Compare(b.Cluster, a.Cluster), a.Unit.Compare(b.Unit)) })
	m.join()
	if _, named := errors.AsType[*reason.Reason](err); named {
		return m, flags.Usable(err)
	}
	return m, err
}

func (m *Members) join() {
	callers := map[cloudrel.Purpose][]int{}
	for _, member := range m.Units {
		for _, addr := range member.Addresses() {
			if _, known := m.index[addr]; !known {
				m.index[addr] = len(m.Machines)
				m.Machines = append(m.Machines, cloud.Machine{Addr: addr, Hostname: member.Hostname, MAC: member.MACs[addr]})
				m.names = append(m.names, member.Unit)
			}
		}
		for _, flow := range member.Calls {
			callers[flow.Purpose] = including(callers[flow.Purpose], m.index[flow.Addr])
		}
	}
	for _, member := range m.Units {
		for _, flow := range member.Listens {
			need := cloud.Need{Purpose: string(flow.Purpose), Traffic: cloud.Traffic(flow.Ports), From: callers[flow.Purpose], Outside: flow.Purpose == cloudrel.NodePorts}
			at := slices.IndexFunc(m.Needs, func(n cloud.Need) bool { return n.Purpose == need.Purpose && n.Traffic == need.Traffic })
			if at < 0 {
				at, m.Needs = len(m.Needs), append(m.Needs, need)
			}
			m.Needs[at].To = including(m.Needs[at].To, m.index[flow.Addr])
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
func (m *Members) Host(addr netip.Addr) int { return m.index[addr] }

// Name returns a machine's unit and address.
func (m *Members) Name(host int) string {
	return string(m.names[host]) + " " + m.Machines[host].Addr.String()
}
