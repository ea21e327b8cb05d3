package firewall

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"

	"leadline/lib/base/family"
)

// The kernel's sets of addresses are kept through netlink, so that a machine needs no ipset program.
const setKind = "hash:net"

// ReplaceSet makes a set hold these prefixes, which are sorted, and none of which is a /0.
func ReplaceSet(name string, f family.Family, prefixes []netip.Prefix) error {
	if held, err := members(name); err == nil && slices.Equal(held, prefixes) {
		return nil
	}
	// It is filled and then swapped in, so that no packet sees half a set.
	scratch, options := "KUBE-SRC-SCRATCH-"+f.String(), netlink.IpsetCreateOptions{Replace: true, Family: uint8(f.AF())}
	if err := errors.Join(netlink.IpsetCreate(name, setKind, options), netlink.IpsetCreate(scratch, setKind, options), netlink.IpsetFlush(scratch)); err != nil {
		return fmt.Errorf("cannot create an ipset of type %s: %w", setKind, err)
	}
	for _, prefix := range prefixes {
		if err := netlink.IpsetAdd(scratch, &netlink.IPSetEntry{IP: prefix.Addr().AsSlice(), CIDR: uint8(prefix.Bits()), Replace: true}); err != nil {
			return fmt.Errorf("cannot add %s to an ipset: %w", prefix, err)
		}
	}
	return errors.Join(netlink.IpsetSwap(scratch, name), netlink.IpsetDestroy(scratch))
}

func members(name string) (prefixes []netip.Prefix, err error) {
	set, err := netlink.IpsetList(name)
	if err != nil {
		return nil, err
	}
	for _, entry := range set.Entries {
		prefixes = append(prefixes, netip.PrefixFrom(family.Addr(entry.IP), int(entry.CIDR)))
	}
	slices.SortFunc(prefixes, netipx.ComparePrefix)
	return prefixes, nil
}

// PolicySets returns the names of the sets of network policies.
func PolicySets() (names []string, err error) {
	sets, err := netlink.IpsetListAll()
	for _, set := range sets {
		if name := strings.TrimPrefix(set.SetName, "inet6:"); strings.HasPrefix(name, "KUBE-SRC-") || strings.HasPrefix(name, "KUBE-DST-") {
			names = append(names, set.SetName)
		}
	}
	// A large set comes in several parts.
	return slices.Compact(names), err
}

// PruneSets destroys the sets of network policies, except those to keep and those that a rule still names.
func PruneSets(keep func(name string) bool) error {
	names, err := PolicySets()
	for _, name := range slices.DeleteFunc(names, keep) {
		if set, gone := netlink.IpsetList(name); gone == nil && set.References == 0 {
			err = errors.Join(err, netlink.IpsetDestroy(name))
		}
	}
	return err
}
