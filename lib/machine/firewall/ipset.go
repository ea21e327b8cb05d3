package firewall

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The kernel's sets of addresses are kept through netlink, so that a machine needs no ipset program.
const (
	// scratchSet is filled and then swapped in, so that no packet sees half a set.
	scratchSet = "KUBE-SRC-SCRATCH"
	setKind    = "hash:net"
)

// ReplaceSet makes a set hold these prefixes, none of which may be a /0.
func ReplaceSet(name string, prefixes []netip.Prefix) error {
	options := netlink.IpsetCreateOptions{Replace: true, Family: unix.AF_INET}
	if err := errors.Join(netlink.IpsetCreate(name, setKind, options), netlink.IpsetCreate(scratchSet, setKind, options), netlink.IpsetFlush(scratchSet)); err != nil {
		return fmt.Errorf("cannot create an ipset of type %s: %w", setKind, err)
	}
	for _, prefix := range prefixes {
		if err := netlink.IpsetAdd(scratchSet, &netlink.IPSetEntry{IP: prefix.Addr().AsSlice(), CIDR: uint8(prefix.Bits()), Replace: true}); err != nil {
			return fmt.Errorf("cannot add %s to an ipset: %w", prefix, err)
		}
	}
	return netlink.IpsetSwap(scratchSet, name)
}

// PruneSets destroys the sets of network policies, except those to keep.
func PruneSets(keep func(name string) bool) error {
	sets, err := netlink.IpsetListAll()
	for _, set := range sets {
		ofPolicy := strings.HasPrefix(set.SetName, "KUBE-SRC-") || strings.HasPrefix(set.SetName, "KUBE-DST-")
		if ofPolicy && set.References == 0 && !keep(set.SetName) {
			err = errors.Join(err, netlink.IpsetDestroy(set.SetName))
		}
	}
	return err
}
