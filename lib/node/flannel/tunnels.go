package flannel

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink"

	"leadline/lib/base/repair"
	"leadline/lib/machine/podnet"
)

// inspectTunnels returns what is missing or wrong in the tunnels' state. It finds only what a new Start puts right.
func inspectTunnels(c podnet.Config, carrier *net.Interface, mtu int, own podnet.Lease, others []podnet.Lease) (*podnet.Damage, error) {
	link, err := netlink.LinkByName(tunnelDevice)
	if _, gone := errors.AsType[netlink.LinkNotFoundError](err); gone {
		return damaged(tunnelDevice, "was deleted"), nil
	} else if err != nil {
		return nil, err
	}
	addrs, addrsErr := netlink.AddrList(link, netlink.FAMILY_V4)
	routes, routesErr := netlink.RouteList(link, netlink.FAMILY_V4)
	neighbours, neighboursErr := netlink.NeighList(link.Attrs().Index, netlink.FAMILY_V4)
	tunnels, tunnelsErr := netlink.NeighList(link.Attrs().Index, syscall.AF_BRIDGE)
	if err := errors.Join(addrsErr, routesErr, neighboursErr, tunnelsErr); err != nil {
		return nil, err
	}
	switch vxlan, is := link.(*netlink.Vxlan); {
	case !is || vxlan.VxlanId != vni || vxlan.Port != int(c.Port):
		return damaged(tunnelDevice, "had another VNI or port"), nil
	case len(vxlan.SrcAddr) > 0 && addrOf(vxlan.SrcAddr) != c.Addr || vxlan.VtepDevIndex > 0 && vxlan.VtepDevIndex != carrier.Index:
		return damaged(tunnelDevice, "sent from another address or interface"), nil
	case vxlan.Flags&net.FlagUp == 0:
		return damaged(tunnelDevice, "was down"), nil
	case vxlan.MTU != mtu:
		return damaged(tunnelDevice, "had MTU %d, not %d", vxlan.MTU, mtu), nil
	case !hasAddress(addrs, netip.PrefixFrom(own.Subnet.Addr(), own.Subnet.Addr().BitLen())):
		return damaged(tunnelDevice, "had lost its address"), nil
	case own.MAC == "" || own.Addr != c.Addr && !own.Overridden:
		return &podnet.Damage{Kind: repair.Object, Subject: "flannel's annotations", Text: "flannel's annotations on the Node were missing or wrong"}, nil
	case own.MAC != vxlan.HardwareAddr.String():
		return damaged(tunnelDevice, "had another MAC address than its Node says"), nil
	}
	return findLost(others, routes, neighbours, tunnels), nil
}

func hasAddress(addrs []netlink.Addr, want netip.Prefix) bool {
	return slices.ContainsFunc(addrs, func(addr netlink.Addr) bool { return prefixOf(addr.IPNet) == want })
}

// findLost names a lease whose route, gateway's neighbour entry or tunnel is missing or leads elsewhere.
func findLost(leases []podnet.Lease, routes []netlink.Route, neighbours, tunnels []netlink.Neigh) *podnet.Damage {
	gateways, macs, ends := map[netip.Prefix]netip.Addr{}, map[netip.Addr]string{}, map[string]netip.Addr{}
	for _, route := range slices.Backward(routes) { // Of two to one subnet, the first is in use.
		gateways[prefixOf(route.Dst)] = addrOf(route.Gw)
	}
	for _, neighbour := range neighbours {
		if neighbour.State&netlink.NUD_PERMANENT != 0 {
			macs[addrOf(neighbour.IP)] = neighbour.HardwareAddr.String()
		}
	}
	for _, tunnel := range tunnels {
		if tunnel.VNI == 0 || tunnel.VNI == vni {
			ends[tunnel.HardwareAddr.String()] = addrOf(tunnel.IP)
		}
	}
	for _, lease := range leases {
		// Two machines of one image may share a MAC address, which no Start mends.
		leadsTo := func(other podnet.Lease) bool { return other.MAC == lease.MAC && other.Addr == ends[lease.MAC] }
		var part string
		switch gateway := lease.Subnet.Addr(); {
		case lease.MAC == "": // Its own node mends its annotations.
			continue
		case gateways[lease.Subnet] != gateway:
			part = "route"
		case macs[gateway] != lease.MAC:
			part = "neighbour entry"
		case !leadsTo(lease) && !slices.ContainsFunc(leases, leadsTo):
			part = "FDB entry"
		default:
			continue
		}
		damage := damaged(tunnelDevice, "had no %s for %s, or a wrong one", part, lease.Subnet)
		damage.Lease = lease
		return damage
	}
	return nil
}
