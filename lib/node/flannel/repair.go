package overlay

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/vishvananda/netlink"

	"leadline/lib/machine/podnet"
)

// Lease is another node's end of the overlay.
type Lease struct {
	Subnet netip.Prefix
	// Addr is where its tunnels end.
	Addr netip.Addr
}

// Inspect returns what is missing from the overlay's state in the kernel.
// flannel restores a deleted device and nothing else; a new Start restores all.
func (o *Overlay) Inspect(leases []Lease) error {
	link, err := netlink.LinkByName(podnet.Device)
	if err != nil {
		return fmt.Errorf("%s is gone", podnet.Device)
	}
	if _, mtu, err := o.underlay(); err != nil || link.Attrs().MTU != mtu-podnet.Overhead || link.Attrs().Flags&net.FlagUp == 0 {
		return errors.Join(err, fmt.Errorf("%s is down or has the wrong MTU", podnet.Device))
	}
	addrs, addrsErr := netlink.AddrList(link, netlink.FAMILY_V4)
	routes, routesErr := netlink.RouteList(link, netlink.FAMILY_V4)
	neighbours, neighboursErr := netlink.NeighList(link.Attrs().Index, netlink.FAMILY_V4)
	tunnels, tunnelsErr := netlink.NeighList(link.Attrs().Index, syscall.AF_BRIDGE)
	if err := errors.Join(addrsErr, routesErr, neighboursErr, tunnelsErr); err != nil {
		return err
	}
	if len(addrs) == 0 {
		return fmt.Errorf("%s has no address", podnet.Device)
	}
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

// MendBridge restores the route to this node's own pods, which the kernel adds
// only when the bridge gets its address.
func (o *Overlay) MendBridge() error {
	link, err := netlink.LinkByName(podnet.Bridge)
	if err != nil {
		return nil //nolint:nilerr // The first pod makes the bridge.
	}
	if link.Attrs().Flags&net.FlagUp == 0 {
		return netlink.LinkSetUp(link)
	}
	if routes, err := netlink.RouteList(link, netlink.FAMILY_V4); err != nil || len(routes) > 0 {
		return err
	}
	subnet := &net.IPNet{IP: o.Subnet.Addr().AsSlice(), Mask: net.CIDRMask(o.Subnet.Bits(), 32)}
	return netlink.RouteReplace(&netlink.Route{LinkIndex: link.Attrs().Index, Dst: subnet, Scope: netlink.SCOPE_LINK})
}
