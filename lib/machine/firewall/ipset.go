// Package ipset keeps the kernel's sets of IPv4 addresses through netlink, so
// that a machine needs no ipset program.
package ipset

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// scratch is filled and then swapped in, so that no packet sees half a set.
	scratch = "KUBE-SRC-SCRATCH"
	kind    = "hash:net"
)

// Replace makes a set hold these prefixes, none of which may be a /0.
func Replace(name string, prefixes []netip.Prefix) error {
	options := netlink.IpsetCreateOptions{Replace: true, Family: unix.AF_INET}
	if err := errors.Join(netlink.IpsetCreate(name, kind, options), netlink.IpsetCreate(scratch, kind, options), netlink.IpsetFlush(scratch)); err != nil {
		return fmt.Errorf("cannot create an ipset of type %s: %w", kind, err)
	}
	for _, prefix := range prefixes {
		if err := netlink.IpsetAdd(scratch, &netlink.IPSetEntry{IP: prefix.Addr().AsSlice(), CIDR: uint8(prefix.Bits()), Replace: true}); err != nil {
			return fmt.Errorf("cannot add %s to an ipset: %w", prefix, err)
		}
	}
	return netlink.IpsetSwap(scratch, name)
}

// Prune destroys the sets of network policies, except those to keep.
func Prune(keep func(name string) bool) error {
	sets, err := netlink.IpsetListAll()
	for _, set := range sets {
		ofPolicy := strings.HasPrefix(set.SetName, "KUBE-SRC-") || strings.HasPrefix(set.SetName, "KUBE-DST-")
		if ofPolicy && set.References == 0 && !keep(set.SetName) {
			err = errors.Join(err, netlink.IpsetDestroy(set.SetName))
		}
	}
	return err
}
