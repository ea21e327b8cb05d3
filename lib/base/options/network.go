package options

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"leadline/lib/base/family"
)

// Ranges is an IPv4 range, and in a dual-stack cluster an IPv6 range too.
type Ranges struct{ IPv4, IPv6 netip.Prefix }

func (r Ranges) String() string { return strings.Join(family.Texts(r.IPv4, r.IPv6), ",") }

// Range reads them, in either order, and clears their host bits.
func Range(text string) (ranges Ranges, err error) {
	items, err := List(text)
	if err != nil {
		return Ranges{}, err
	}
	for _, item := range items {
		prefix, err := netip.ParsePrefix(item)
		if err != nil || prefix.Addr().Is4In6() {
			return Ranges{}, fmt.Errorf("%s is not a range such as 10.244.0.0/16 or fd00:10:244::/56", quote(item))
		}
		f := family.Of(prefix.Addr())
		slot := family.Pick(f, &ranges.IPv4, &ranges.IPv6)
		if slot.IsValid() {
			return Ranges{}, fmt.Errorf("%s is a second %s range: give only one", quote(item), f)
		}
		*slot = prefix.Masked()
	}
	if !ranges.IPv4.IsValid() {
		return Ranges{}, errors.New("an IPv4 range such as 10.244.0.0/16 is needed, which an IPv6 range may follow")
	}
	return ranges, nil
}

// Hosts reads IP addresses and DNS names, which may start with "*.". They come
// back in the order given, each once, in their canonical spelling.
func Hosts(text string) ([]string, error) {
	items, err := List(text)
	if err != nil {
		return nil, err
	}
	var hosts []string
	for _, item := range items {
		host := strings.TrimSuffix(strings.ToLower(item), ".")
		if addr, err := netip.ParseAddr(item); err == nil && addr.Zone() == "" {
			host = addr.Unmap().String()
		} else if !isDNSName(strings.TrimPrefix(host, "*.")) {
			return nil, fmt.Errorf("%s is neither an IP address nor a DNS name", quote(item))
		}
		if !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts, nil
}

// Servers reads Hosts that a client can call, and so no wildcard.
func Servers(text string) ([]string, error) {
	hosts, err := Hosts(text)
	if i := slices.IndexFunc(hosts, func(host string) bool { return strings.HasPrefix(host, "*") }); i >= 0 {
		return nil, fmt.Errorf("%s is a wildcard, which no client can call", quote(hosts[i]))
	}
	return hosts, err
}

// Domain reads a DNS domain. It comes back in lower case, with no outer dots.
func Domain(text string) (string, error) {
	items, err := List(text)
	if err != nil {
		return "", err
	}
	typed := strings.Join(items, " ")
	domain := strings.Trim(strings.ToLower(typed), ".")
	if !isDNSName(domain) {
		return "", fmt.Errorf("%s is not a DNS domain such as cluster.local", quote(typed))
	}
	return domain, nil
}

// isDNSName refuses a last label of digits: that is a mistyped address.
func isDNSName(name string) bool {
	labels := strings.Split(name, ".")
	return len(name) <= validation.DNS1123SubdomainMaxLength &&
		strings.Trim(labels[len(labels)-1], "0123456789") != "" &&
		!slices.ContainsFunc(labels, func(label string) bool { return len(validation.IsDNS1123Label(label)) > 0 })
}
