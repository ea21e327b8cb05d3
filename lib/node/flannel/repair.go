package flannel

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"syscall"

	"github.com/vishvananda/netlink"

	"leadline/lib/machine/podnet"
)

// Repair implements podnet.Network.
func (Network) Repair(c podnet.Config, subnet netip.Prefix, others []podnet.Lease) error {
	if damage := inspect(c, others); damage != nil {
		return damage
	}
	if err := mendBridge(subnet); err != nil {
		slog.Warn("cannot mend the bridge", "error", err)
	}
	return nil
}

// inspect returns what is missing from the tunnels' state in the kernel.
// flannel restores a deleted device and nothing else; a new Start restores all.
func inspect(c podnet.Config, leases []podnet.Lease) error {
	link, err := netlink.LinkByName(tunnelDevice)
	if err != nil {
		return fmt.Errorf("%s is gone", tunnelDevice)
	}
	if _, mtu, err := underlay(c); err != nil || link.Attrs().MTU != mtu-overhead || link.Attrs().Flags&net.FlagUp == 0 {
		return errors.Join(err, fmt.Errorf("%s is down or has the wrong MTU", tunnelDevice))
	}
	addrs, addrsErr := netlink.AddrList(link, netlink.FAMILY_V4)
	routes, routesErr := netlink.RouteList(link, netlink.FAMILY_V4)
	neighbours, neighboursErr := netlink.NeighList(link.Attrs().Index, netlink.FAMILY_V4)
	tunnels, tunnelsErr := netlink.NeighList(link.Attrs().Index, syscall.AF_BRIDGE)
	if err := errors.Join(addrsErr, routesErr, neighboursErr, tunnelsErr); err != nil {
		return err
	}
	if len(addrs) == 0 {
		return fmt.Errorf("%s has no address", tunnelDevice)
	}
	return findLost(leases, routes, neighbours, tunnels)
}

// findLost names a lease that lacks its route, its gateway's neighbour entry or its tunnel.
func findLost(leases []podnet.Lease, routes []netlink.Route, neighbours, tunnels []netlink.Neigh) error {
	routed := set(routes, func(r netlink.Route) net.IP { return r.Gw })
	known := set(neighbours, func(n netlink.Neigh) net.IP {
		if n.State&netlink.NUD_PERMANENT == 0 {
			return nil
		}
		return n.IP
	})
	tunnelled := set(tunnels, func(n netlink.Neigh) net.IP { return n.IP })
	for _, lease := range leases {
		if gateway := lease.Subnet.Addr(); !routed[gateway] || !known[gateway] || !tunnelled[lease.Addr] {
			return fmt.Errorf("the way to %s is gone", lease.Subnet)
		}
	}
	return nil
}

func set[T any](items []T, ip func(T) net.IP) map[netip.Addr]bool {
	addrs := make(map[netip.Addr]bool, len(items))
	for _, item := range items {
		addr, _ := netip.AddrFromSlice(ip(item))
		addrs[addr.Unmap()] = true
	}
	return addrs
}

// mendBridge restores the route to this node's own pods, which the kernel adds
// only when the bridge gets its address.
func mendBridge(subnet netip.Prefix) error {
	link, err := netlink.LinkByName(bridgeDevice)
	if err != nil {
		return nil //nolint:nilerr // The first pod makes the bridge.
	}
	if link.Attrs().Flags&net.FlagUp == 0 {
		return netlink.LinkSetUp(link)
	}
	if routes, err := netlink.RouteList(link, netlink.FAMILY_V4); err != nil || len(routes) > 0 {
		return err
	}
	pods := &net.IPNet{IP: subnet.Addr().AsSlice(), Mask: net.CIDRMask(subnet.Bits(), 32)}
	return netlink.RouteReplace(&netlink.Route{LinkIndex: link.Attrs().Index, Dst: pods, Scope: netlink.SCOPE_LINK})
}
