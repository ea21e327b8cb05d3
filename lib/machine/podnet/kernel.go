package podnet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
)

// PrefixOf converts a range of netlink's. For nil it returns the zero Prefix.
func PrefixOf(n *net.IPNet) (prefix netip.Prefix) {
	if n != nil {
		prefix, _ = netipx.FromStdIPNet(n)
	}
	return prefix
}

// HasAddress reports whether one of a device's addresses is this one, with this mask.
func HasAddress(addrs []netlink.Addr, want netip.Prefix) bool {
	return slices.ContainsFunc(addrs, func(addr netlink.Addr) bool { return PrefixOf(addr.IPNet) == want })
}

// RemoveDevices deletes those of these devices that exist.
func RemoveDevices(names ...string) (err error) {
	for _, name := range names {
		if link, missing := netlink.LinkByName(name); missing == nil {
			err = errors.Join(err, netlink.LinkDel(link))
		}
	}
	return err
}

// SetMTU changes that of a device, if it exists. flannel and the bridge plugin set it only on one that they create.
func SetMTU(name string, mtu int) error {
	if link, missing := netlink.LinkByName(name); missing == nil && link.Attrs().MTU != mtu {
		if err := netlink.LinkSetMTU(link, mtu); err != nil {
			return fmt.Errorf("cannot set the MTU of %s: %w", name, err)
		}
	}
	return nil
}
