// Package bridge joins the pods of one node: the bridge cni0, and the CNI configuration that puts pods on it.
package bridge

import (
	"cmp"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"leadline/lib/base/family"
	"leadline/lib/machine/podnet"
)

const device = "cni0"

// Bridge implements podnet.Bridge.
type Bridge struct{}

// Device implements podnet.Wiring.
func (Bridge) Device() string { return device }

// Inspect implements podnet.Bridge. What cannot be written comes last, so that it hides nothing else.
func (Bridge) Inspect(c podnet.Config, own podnet.Subnets, mtu int, devices []string) *podnet.Damage {
	var damage *podnet.Damage
	for _, subnet := range family.Valid(own[:]...) {
		damage = cmp.Or(damage, inspectDevice(subnet, mtu))
	}
	return cmp.Or(damage, inspectForwarding(c.Paths, devices), inspectConfig(c, own, mtu))
}

// inspectDevice returns what is wrong with the bridge. That there is none is not: the next pod makes it.
func inspectDevice(subnet netip.Prefix, mtu int) *podnet.Damage {
	link, err := netlink.LinkByName(device)
	if err != nil {
		return nil
	}
	f := family.Of(subnet.Addr())
	addrs, addrsErr := netlink.AddrList(link, f.AF())
	routes, routesErr := netlink.RouteList(link, f.AF())
	if addrsErr != nil || routesErr != nil {
		return nil // The next look tries again.
	}
	mendable := func(text string, mend func() error) *podnet.Damage {
		damage := podnet.Damaged(device, "%s", text)
		damage.Mend = mend
		return damage
	}
	switch gateway, bridge := netip.PrefixFrom(subnet.Addr().Next(), subnet.Bits()), link.Attrs(); {
	case bridge.Flags&net.FlagUp == 0:
		return mendable("was down", func() error { return netlink.LinkSetUp(link) })
	case bridge.RawFlags&unix.IFF_NOARP != 0:
		return mendable("had ARP turned off", func() error { return netlink.LinkSetARPOn(link) })
	// The kernel itself resets the MTU of a bridge whose last pod has gone. Too small a one leaves no room for IPv6.
	case bridge.MTU != mtu && bridge.RawFlags&unix.IFF_LOWER_UP != 0:
		return mendable("had the wrong MTU", func() error { return netlink.LinkSetMTU(link, mtu) })
	case !podnet.HasAddress(addrs, gateway):
		return mendable("had lost the pods' gateway address "+gateway.Addr().String(), func() error {
			return netlink.AddrReplace(link, &netlink.Addr{IPNet: netipx.PrefixIPNet(gateway), Flags: family.Pick(f, 0, unix.IFA_F_NODAD)})
		})
	case !slices.ContainsFunc(routes, func(route netlink.Route) bool { return podnet.PrefixOf(route.Dst) == subnet }):
		return mendable("had lost the route to its pods in "+subnet.String(), func() error {
			return netlink.RouteReplace(&netlink.Route{LinkIndex: bridge.Index, Dst: netipx.PrefixIPNet(subnet), Src: gateway.Addr().AsSlice(), Scope: netlink.SCOPE_LINK})
		})
	}
	return nil
}
