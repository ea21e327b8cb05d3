package firewall

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"

	"leadline/lib/base/family"
)

// The kernel's sets of addresses are kept through netlink, so that a machine needs no ipset program.
const setKind = "hash:net"

// ReplaceSet makes a set hold these prefixes, none of which is a /0.
// It writes only what differs, and adds before it deletes, so that no packet misses an address that stays.
func ReplaceSet(name string, f family.Family, prefixes []netip.Prefix) error {
	held, missing := members(name)
	if missing != nil {
		if err := netlink.IpsetCreate(name, setKind, netlink.IpsetCreateOptions{Replace: true, Family: uint8(f.AF())}); err != nil {
			return fmt.Errorf("cannot create an ipset of type %s: %w", setKind, err)
		}
	}
	return errors.Join(changeSet(name, netlink.IpsetAdd, prefixes, held), changeSet(name, netlink.IpsetDel, held, prefixes))
}

func changeSet(name string, change func(string, *netlink.IPSetEntry) error, prefixes, except []netip.Prefix) error {
	spared := make(map[netip.Prefix]bool, len(except))
	for _, prefix := range except {
		spared[prefix] = true
	}
	for _, prefix := range prefixes {
		if spared[prefix] {
			continue
		}
		if err := change(name, &netlink.IPSetEntry{IP: prefix.Addr().AsSlice(), CIDR: uint8(prefix.Bits()), Replace: true}); err != nil {
			return fmt.Errorf("cannot change %s in an ipset: %w", prefix, err)
		}
	}
	return nil
}

func members(name string) (prefixes []netip.Prefix, err error) {
	set, err := netlink.IpsetList(name)
	if err != nil {
		return nil, err
	}
	for _, entry := range set.Entries {
		prefixes = append(prefixes, netip.PrefixFrom(family.Addr(entry.IP), int(entry.CIDR)))
	}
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
