package options

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"go4.org/netipx"
)

// MaxPool is the most addresses that a Pool may hold, since each is asked for on the network before it is handed out.
const MaxPool = 4096

// spacedDash is that of a range, however it was typed or pasted.
var spacedDash = regexp.MustCompile(`(\d)[ \t]*[-\x{2013}][ \t]*(\d)`)

// Address reads one IPv4 address that a machine could have, and gives the zero value for empty text.
// A prefix length, as `ip address` shows it, is passed over.
func Address(text string) (netip.Addr, error) {
	items, err := List(text)
	if err != nil || len(items) == 0 {
		return netip.Addr{}, err
	}
	if len(items) > 1 {
		return netip.Addr{}, fmt.Errorf("%s is a second address: give only one", quote(items[1]))
	}
	addr, err := netip.ParseAddr(items[0])
	if prefix, notPrefix := netip.ParsePrefix(items[0]); notPrefix == nil {
		addr, err = prefix.Addr(), nil
	}
	if err != nil || !addr.Is4() || !addr.IsGlobalUnicast() {
		return netip.Addr{}, fmt.Errorf("%s is not an IPv4 address such as 192.168.1.10", quote(items[0]))
	}
	return addr, nil
}

// Pool is ranges of IPv4 addresses, in order and apart from each other.
type Pool []netipx.IPRange

// ParsePool reads ranges written as 10.0.0.64/28 or as 10.0.0.70-10.0.0.79, and single addresses.
func ParsePool(text string) (Pool, error) {
	items, err := List(spacedDash.ReplaceAllString(text, "$1-$2"))
	if err != nil || len(items) == 0 {
		return nil, err
	}
	var all netipx.IPSetBuilder
	for _, item := range items {
		r := parseRange(item)
		if !r.IsValid() || !r.From().Is4() || !r.From().IsGlobalUnicast() || !r.To().IsGlobalUnicast() {
			return nil, fmt.Errorf("%s is not an IPv4 range such as 10.0.0.64/28 or 10.0.0.70-10.0.0.79", quote(item))
		}
		all.AddRange(r)
	}
	set, err := all.IPSet()
	if err != nil {
		return nil, err
	}
	pool := Pool(set.Ranges())
	if len(pool.first(MaxPool+1)) > MaxPool {
		return nil, fmt.Errorf("it holds over %d addresses: give a smaller range", MaxPool)
	}
	return pool, nil
}

func parseRange(item string) netipx.IPRange {
	if prefix, err := netip.ParsePrefix(item); err == nil {
		return netipx.RangeOfPrefix(prefix)
	}
	if addr, err := netip.ParseAddr(item); err == nil {
		return netipx.IPRangeFrom(addr, addr)
	}
	r, _ := netipx.ParseIPRange(item) // The zero range is not valid.
	return r
}

// Contains reports whether an address is in the pool.
func (p Pool) Contains(addr netip.Addr) bool {
	return slices.ContainsFunc(p, func(r netipx.IPRange) bool { return r.Contains(addr) })
}

// Overlaps reports whether any address of a prefix is in the pool.
func (p Pool) Overlaps(prefix netip.Prefix) bool {
	return slices.ContainsFunc(p, netipx.RangeOfPrefix(prefix).Overlaps)
}

// Addresses returns them all.
func (p Pool) Addresses() []netip.Addr { return p.first(MaxPool) }

func (p Pool) first(most int) (addrs []netip.Addr) {
	for _, r := range p {
		for addr := r.From(); r.Contains(addr) && len(addrs) < most; addr = addr.Next() {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

func (p Pool) String() string { return strings.Trim(fmt.Sprint([]netipx.IPRange(p)), "[]") }
