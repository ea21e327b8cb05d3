// Package family tells IPv4 from IPv6. Every cluster has the first, and a dual-stack one has both.
package family

import (
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// Family is a version of IP. Its zero value is IPv4.
type Family int

// The families, in the order in which Kubernetes is given them.
const (
	IPv4 Family = iota
	IPv6
)

// Of returns an address's family, and IPv4 for one that is not valid.
func Of(addr netip.Addr) Family {
	if addr.Unmap().Is6() {
		return IPv6
	}
	return IPv4
}

// Pick returns the one of two values that belongs to the family.
func Pick[T any](f Family, four, six T) T {
	if f == IPv6 {
		return six
	}
	return four
}

func (f Family) String() string { return Pick(f, "IPv4", "IPv6") }

// AF is the family's number in the kernel.
func (f Family) AF() int { return Pick(f, unix.AF_INET, unix.AF_INET6) }

// Header is the size of the family's header in bytes.
func (f Family) Header() int { return Pick(f, 20, 40) }

// Valid returns those of some addresses or ranges that are set.
func Valid[T interface{ IsValid() bool }](values ...T) []T {
	return slices.DeleteFunc(slices.Clone(values), func(value T) bool { return !value.IsValid() })
}

// Texts returns those that are set, as Kubernetes takes them.
func Texts[T interface {
	IsValid() bool
	String() string
}](values ...T) (texts []string) {
	for _, value := range Valid(values...) {
		texts = append(texts, value.String())
	}
	return texts
}

// Addrs returns the first address of each family among texts. One that is missing is not valid.
func Addrs(texts ...string) (four, six netip.Addr) {
	for _, text := range slices.Backward(texts) {
		if addr, err := netip.ParseAddr(text); err == nil {
			*Pick(Of(addr), &four, &six) = addr
		}
	}
	return four, six
}

// Addr converts an address of package net.
func Addr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

// Host returns the range that holds one address alone.
func Host(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }
