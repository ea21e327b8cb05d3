package flannel

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/flannel-io/flannel/pkg/ip"
	"github.com/flannel-io/flannel/pkg/lease"
	"github.com/flannel-io/flannel/pkg/subnet"
	"go4.org/netipx"

	"leadline/lib/base/family"
	"leadline/lib/base/loop"
	"leadline/lib/machine/podnet"
)

// store is flannel's own for this node's lease. The others' it takes from the agent, which follows the Nodes anyway.
type store struct {
	subnet.Manager
	families []family.Family
	nodes    podnet.Nodes
}

// WatchLeases implements subnet.Manager.
func (s store) WatchLeases(ctx context.Context, receiver chan []lease.LeaseWatchResult) error {
	defer close(receiver)
	told := map[netip.Prefix]podnet.Leases{}
	loop.RepeatOr(ctx, s.nodes.Changed, func() time.Duration {
		if events := s.news(told); len(events) > 0 {
			select {
			case receiver <- []lease.LeaseWatchResult{{Events: events}}:
			case <-ctx.Done():
			}
		}
		return loop.Calm
	})
	return nil
}

// news returns what has changed since flannel was told of these, and brings them up to date.
func (s store) news(told map[netip.Prefix]podnet.Leases) []lease.Event {
	var added, removed []lease.Event
	whole := map[netip.Prefix]bool{}
	for _, leases := range s.nodes.Others() {
		if slices.ContainsFunc(s.families, func(f family.Family) bool {
			return leases[f].ID == "" || !leases[f].Addr.IsValid() || !leases[f].Subnet.IsValid()
		}) {
			continue
		}
		key := leases[family.IPv4].Subnet
		if whole[key] = true; told[key] != leases {
			told[key], added = leases, append(added, s.event(lease.EventAdded, leases))
		}
	}
	for key, leases := range told {
		// A node that has only lost its annotations stays in reach while it writes them anew.
		if !whole[key] && !s.nodes.Taken(key) {
			delete(told, key)
			removed = append(removed, s.event(lease.EventRemoved, leases))
		}
	}
	// A machine may be back with another subnet, and then both leases have one entry in the FDB.
	return append(removed, added...)
}

func (s store) event(kind lease.EventType, leases podnet.Leases) lease.Event {
	data := func(l podnet.Lease) []byte { return fmt.Appendf(nil, `{"VNI":%d,"VtepMAC":%q}`, vni, l.ID) }
	four, six := leases[family.IPv4], leases[family.IPv6]
	l := lease.Lease{
		EnableIPv4: true, Subnet: ip.FromIPNet(netipx.PrefixIPNet(four.Subnet)),
		Attrs: lease.LeaseAttrs{BackendType: "vxlan", PublicIP: ip.FromIP(four.Addr.AsSlice()), BackendData: data(four)},
	}
	if slices.Contains(s.families, family.IPv6) {
		l.EnableIPv6, l.IPv6Subnet = true, ip.FromIP6Net(netipx.PrefixIPNet(six.Subnet))
		l.Attrs.PublicIPv6, l.Attrs.BackendV6Data = ip.FromIP6(six.Addr.AsSlice()), data(six)
	}
	return lease.Event{Type: kind, Lease: l}
}
