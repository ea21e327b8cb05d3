package flannel

import (
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"leadline/lib/machine/podnet"
)

// inspectBridge returns what is wrong with the bridge of this node's pods. That there is none is not: the next pod makes it.
func inspectBridge(subnet netip.Prefix, mtu int) *podnet.Damage {
	link, err := netlink.LinkByName(bridgeDevice)
	if err != nil {
		return nil
	}
	addrs, addrsErr := netlink.AddrList(link, netlink.FAMILY_V4)
	routes, routesErr := netlink.RouteList(link, netlink.FAMILY_V4)
	if addrsErr != nil || routesErr != nil {
		return nil // The next look tries again.
	}
	mendable := func(text string, mend func() error) *podnet.Damage {
		damage := damaged(bridgeDevice, "%s", text)
		damage.Mend = mend
		return damage
	}
	switch gateway, bridge := netip.PrefixFrom(subnet.Addr().Next(), subnet.Bits()), link.Attrs(); {
	case bridge.Flags&net.FlagUp == 0:
		return mendable("was down", func() error { return netlink.LinkSetUp(link) })
	case bridge.RawFlags&unix.IFF_NOARP != 0:
		return mendable("had ARP turned off", func() error { return netlink.LinkSetARPOn(link) })
	case !hasAddress(addrs, gateway):
		return mendable("had lost the pods' gateway address", func() error { return netlink.AddrReplace(link, &netlink.Addr{IPNet: ipNet(gateway)}) })
	case !slices.ContainsFunc(routes, func(route netlink.Route) bool { return prefixOf(route.Dst) == subnet }):
		return mendable("had lost the route to its pods", func() error {
			return netlink.RouteReplace(&netlink.Route{LinkIndex: bridge.Index, Dst: ipNet(subnet), Src: gateway.Addr().AsSlice(), Scope: netlink.SCOPE_LINK})
		})
	// The kernel itself resets the MTU of a bridge whose last pod has gone.
	case bridge.MTU != mtu && bridge.RawFlags&unix.IFF_LOWER_UP != 0:
		return mendable("had the wrong MTU", func() error { return netlink.LinkSetMTU(link, mtu) })
	}
	return nil
}
