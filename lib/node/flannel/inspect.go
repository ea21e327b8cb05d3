package flannel

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink"

	"leadline/lib/base/family"
	"leadline/lib/base/repair"
	"leadline/lib/machine/podnet"
)

// Inspect implements podnet.Tunnel.
func (t Tunnel) Inspect(c podnet.Config, own podnet.Leases, others []podnet.Leases) (*podnet.Damage, error) {
	carrier, mtu, err := underlay(c)
	if err != nil {
		return nil, err
	}
	for _, f := range c.Families() {
		leases := make([]podnet.Lease, len(others))
		for i, other := range others {
			leases[i] = other[f]
		}
		if damage, err := inspectLane(t.Lane(c, f), carrier, mtu, own[f], leases); damage != nil || err != nil {
			return damage, err
		}
	}
	return nil, nil
}

// inspectLane returns what is missing or wrong in one family. It finds only what a new Start puts right.
func inspectLane(lane podnet.Lane, carrier *net.Interface, mtu int, own podnet.Lease, others []podnet.Lease) (*podnet.Damage, error) {
	link, err := netlink.LinkByName(lane.Device)
	if _, gone := errors.AsType[netlink.LinkNotFoundError](err); gone {
		return podnet.Damaged(lane.Device, "was deleted"), nil
	} else if err != nil {
		return nil, err
	}
	addrs, addrsErr := netlink.AddrList(link, lane.Family.AF())
	routes, routesErr := netlink.RouteList(link, lane.Family.AF())
	neighbours, neighboursErr := netlink.NeighList(link.Attrs().Index, lane.Family.AF())
	tunnels, tunnelsErr := netlink.NeighList(link.Attrs().Index, syscall.AF_BRIDGE)
	if err := errors.Join(addrsErr, routesErr, neighboursErr, tunnelsErr); err != nil {
		return nil, err
	}
	switch vxlan, is := link.(*netlink.Vxlan); {
	case !is || vxlan.VxlanId != vni || vxlan.Port != int(lane.Port.Number):
		return podnet.Damaged(lane.Device, "had another VNI or port"), nil
	case len(vxlan.SrcAddr) > 0 && family.Addr(vxlan.SrcAddr) != lane.Addr || vxlan.VtepDevIndex > 0 && vxlan.VtepDevIndex != carrier.Index:
		return podnet.Damaged(lane.Device, "sent from another address or interface"), nil
	case vxlan.Flags&net.FlagUp == 0:
		return podnet.Damaged(lane.Device, "was down"), nil
	case vxlan.MTU != mtu:
		return podnet.Damaged(lane.Device, "had MTU %d, not %d", vxlan.MTU, mtu), nil
	case !podnet.HasAddress(addrs, family.Host(own.Subnet.Addr())):
		return podnet.Damaged(lane.Device, "had lost its address"), nil
	case own.ID == "" || own.Addr != lane.Addr && !own.Overridden:
		return &podnet.Damage{Kind: repair.Object, Subject: "flannel's annotations", Text: "flannel's annotations on the Node were missing or wrong"}, nil
	case own.ID != vxlan.HardwareAddr.String():
		return podnet.Damaged(lane.Device, "had another MAC address than its Node says"), nil
	}
	return findLost(lane, others, routes, neighbours, tunnels), nil
}

// findLost names a lease whose route, gateway's neighbour entry or tunnel is missing or leads elsewhere.
func findLost(lane podnet.Lane, leases []podnet.Lease, routes []netlink.Route, neighbours, tunnels []netlink.Neigh) *podnet.Damage {
	gateways, macs, ends := map[netip.Prefix]netip.Addr{}, map[netip.Addr]string{}, map[string]netip.Addr{}
	for _, route := range slices.Backward(routes) { // Of two to one subnet, the first is in use.
		gateways[podnet.PrefixOf(route.Dst)] = family.Addr(route.Gw)
	}
	for _, neighbour := range neighbours {
		if neighbour.State&netlink.NUD_PERMANENT != 0 {
			macs[family.Addr(neighbour.IP)] = neighbour.HardwareAddr.String()
		}
	}
	for _, tunnel := range tunnels {
		if tunnel.VNI == 0 || tunnel.VNI == vni {
			ends[tunnel.HardwareAddr.String()] = family.Addr(tunnel.IP)
		}
	}
	for _, lease := range leases {
		// Two machines of one image may share a MAC address, which no Start mends.
		leadsTo := func(other podnet.Lease) bool { return other.ID == lease.ID && other.Addr == ends[lease.ID] }
		var part string
		switch gateway := lease.Subnet.Addr(); {
		case lease.ID == "": // Its own node mends its annotations.
			continue
		case gateways[lease.Subnet] != gateway:
			part = "route"
		case macs[gateway] != lease.ID:
			part = "neighbour entry"
		case !leadsTo(lease) && !slices.ContainsFunc(leases, leadsTo):
			part = "FDB entry"
		default:
			continue
		}
		damage := podnet.Damaged(lane.Device, "had no %s for %s, or a wrong one", part, lease.Subnet)
		damage.Lease = lease
		return damage
	}
	return nil
}
