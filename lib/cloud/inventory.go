package cloud

import (
	"net/netip"
	"slices"
	"strings"
)

// Machine is one IPv4 address of the cluster, with what tells it from the same address in another network.
type Machine struct {
	Addr          netip.Addr
	Hostname, MAC string
}

// Inventory finds the cluster's machines among a cloud's interfaces, of type T.
type Inventory[T any] map[netip.Addr][]candidate[T]

type candidate[T any] struct {
	hostname, mac string
	value         *T
}

// Add lists an interface under one of its addresses, with its machine's hostname and its MAC if they are known.
func (inv Inventory[T]) Add(address, hostname, mac string, value *T) {
	if addr, err := netip.ParseAddr(address); err == nil {
		inv[addr] = append(inv[addr], candidate[T]{hostname: hostname, mac: mac, value: value})
	}
}

// Find returns a machine's interface, or nil. It never guesses, since a repair
// would then open a stranger's machine.
func (inv Inventory[T]) Find(machine Machine) *T {
	found := slices.DeleteFunc(slices.Clone(inv[machine.Addr]), func(c candidate[T]) bool {
		if c.mac != "" && machine.MAC != "" {
			return !strings.EqualFold(c.mac, machine.MAC)
		}
		return c.hostname != "" && machine.Hostname != "" && ShortName(c.hostname) != ShortName(machine.Hostname)
	})
	if len(found) != 1 {
		return nil
	}
	return found[0].value
}

// Match returns each machine's interface, and the machine as a host of which nothing is known yet.
func (inv Inventory[T]) Match(machines []Machine) (members Members[T], hosts []Host) {
	for _, machine := range machines {
		members, hosts = append(members, inv.Find(machine)), append(hosts, Host{Span: SpanFrom(machine.Addr, 1)})
	}
	return members, hosts
}

// Members are the interfaces of the machines, in order, with nil for one that the cloud does not have.
type Members[T any] []*T

// Found yields those that the cloud has, with the indexes of their machines.
func (m Members[T]) Found(yield func(int, *T) bool) {
	for i, member := range m {
		if member != nil && !yield(i, member) {
			return
		}
	}
}

// ShortName returns a hostname up to its first dot, in lower case.
func ShortName(hostname string) string {
	name, _, _ := strings.Cut(strings.ToLower(hostname), ".")
	return name
}
