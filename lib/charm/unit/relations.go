package unit

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/juju"
)

const (
	// CodeRelationMissing is a relation that the operator has yet to make.
	CodeRelationMissing reason.Code = "relation-missing"
	// CodeNoAddress is a binding with no IPv4 address on this machine.
	CodeNoAddress reason.Code = "no-address"
)

// Require returns the relations on an endpoint. With none, it blocks with the
// command to type, in which usual stands for the other application's name.
func (u *Unit) Require(ctx context.Context, endpoint, usual string) ([]juju.Relation, error) {
	relations, err := u.Relations(ctx, endpoint)
	if err != nil || len(relations) > 0 {
		return relations, err
	}
	// A relation that the unit has not entered yet shows only in the goal state.
	goal, err := u.Goal(ctx)
	if err != nil {
		return nil, err
	}
	if len(goal.Relations[endpoint]) > 0 && !u.BreaksRelation() {
		return nil, reason.Waiting(CodeRelationMissing, "joining the %s relation", endpoint)
	}
	return nil, reason.Blocked(CodeRelationMissing, "the %s relation is missing", endpoint).
		WithFix("juju integrate %s %s", u.Unit.Application(), usual)
}

// Binding is a unit's address on an endpoint.
type Binding struct {
	Addr netip.Addr
	// Others are the machine's other addresses in the same space.
	Others []netip.Addr
}

// Bind returns the unit's address on an endpoint. Of several it keeps to the one
// in use, so that a new interface on the machine moves nothing. It takes up no virtual address, which Juju may list first.
func (u *Unit) Bind(ctx context.Context, endpoint string) (Binding, error) {
	addresses, err := u.Addresses(ctx, endpoint)
	if err != nil {
		return Binding{}, err
	}
	file := u.Paths.State("bindings", endpoint+".json")
	inUse, _, err := stored.LoadOrSpare[netip.Addr](file)
	if err != nil && !stored.Damaged(err) {
		return Binding{}, err
	}
	var addrs []netip.Addr
	for _, address := range addresses {
		if !virtual(address.Interface) && (!address.Floating || address.Addr == inUse) && !slices.Contains(addrs, address.Addr) {
			addrs = append(addrs, address.Addr)
		}
	}
	if len(addrs) == 0 {
		return Binding{}, reason.Blocked(CodeNoAddress, "endpoint %s has no IPv4 address on this machine", endpoint).
			WithFix("juju bind %s SPACE", u.Unit.Application())
	}
	chosen := max(slices.Index(addrs, inUse), 0)
	binding := Binding{Addr: addrs[chosen], Others: slices.Concat(addrs[:chosen], addrs[chosen+1:])}
	return binding, stored.SaveWithSpare(file, binding.Addr)
}

// virtual reports whether a device leads only to containers.
func virtual(device string) bool {
	prefixes := []string{"flannel", "leadline-", "cni", "docker", "lxdbr", "virbr", "fan-", "veth", "kube-", "cali", "tunl", "vxlan.calico", "cilium_"}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(device, prefix) })
}
