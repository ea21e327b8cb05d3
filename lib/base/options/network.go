package options

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Range reads one IPv4 range and clears its host bits.
func Range(text string) (netip.Prefix, error) {
	items, err := List(text)
	if err != nil {
		return netip.Prefix{}, err
	}
	if len(items) == 0 {
		return netip.Prefix{}, errors.New("a range such as 10.244.0.0/16 is needed")
	}
	var prefix netip.Prefix
	for _, item := range items {
		prefix, err = netip.ParsePrefix(item)
		switch {
		case err != nil:
			return netip.Prefix{}, fmt.Errorf("%s is not a range such as 10.244.0.0/16", quote(item))
		case !prefix.Addr().Is4() && len(items) > 1:
			return netip.Prefix{}, fmt.Errorf("dual-stack is not supported: leave out the IPv6 range %s", quote(item))
		case !prefix.Addr().Is4():
			return netip.Prefix{}, fmt.Errorf("%s is IPv6, which is not supported: give an IPv4 range", quote(item))
		}
	}
	if len(items) > 1 {
		return netip.Prefix{}, fmt.Errorf("%s is a second range: give only one", quote(items[1]))
	}
	return prefix.Masked(), nil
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
