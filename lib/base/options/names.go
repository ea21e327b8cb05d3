package options

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

const (
	dnsPort = 53
	// mostNameServers is CoreDNS's limit for one zone.
	mostNameServers = 15
)

var (
	trailingComment = regexp.MustCompile(`(?m)(^|\s)#.*`)
	// punctuation is what YAML, JSON and name=value put between names and addresses. The colon before a port is not.
	punctuation = regexp.MustCompile(`[{}\[\]"'=]|:(\s|$|["'\[])`)
)

// NameServers reads IPv4 addresses, each with a port or else on 53. They come back in the order given, each once.
func NameServers(text string) ([]netip.AddrPort, error) {
	text, err := clean(text)
	if err != nil {
		return nil, err
	}
	items, err := List(trailingComment.ReplaceAllString(text, "$1"))
	if err != nil {
		return nil, err
	}
	// The lines of a resolv.conf will do.
	return nameServers(slices.DeleteFunc(items, func(item string) bool { return item == "nameserver" }))
}

func nameServers(items []string) (servers []netip.AddrPort, err error) {
	for _, item := range items {
		server, err := netip.ParseAddrPort(item)
		if addr, notAddr := netip.ParseAddr(item); notAddr == nil {
			server, err = netip.AddrPortFrom(addr, dnsPort), nil
		}
		switch {
		case err != nil || !server.Addr().Is4() || server.Port() == 0:
			return nil, fmt.Errorf("%s is not an IPv4 address, with or without a port", quote(item))
		case server.Addr().IsLoopback() || server.Addr().IsUnspecified():
			return nil, fmt.Errorf("%s would be CoreDNS's own pod: give the server's address on the network", item)
		case !slices.Contains(servers, server):
			servers = append(servers, server)
		}
	}
	if len(servers) > mostNameServers {
		return nil, fmt.Errorf("%d servers are over the limit of %d", len(servers), mostNameServers)
	}
	return servers, nil
}

// Zone is a DNS domain with the servers that know it.
type Zone struct {
	Name    string           `json:"name"`
	Servers []netip.AddrPort `json:"servers"`
}

// Zones reads domains that are each followed by their servers: as a YAML mapping, or as in
// "corp.example=10.0.0.2,10.0.0.3 lab.example=10.1.0.2". A zone comes back before those that contain it.
func Zones(text string) (zones []Zone, err error) {
	groups, err := namesAndAddresses(text)
	if err != nil {
		return nil, err
	}
	for _, g := range groups {
		if g.addressFirst || len(g.names) == 0 {
			return nil, fmt.Errorf("%s has no zone before it", quote(g.addresses[0]))
		}
		if len(g.names) > 1 || len(g.addresses) == 0 {
			return nil, fmt.Errorf("zone %s has no server's address after it", g.names[0])
		}
		if slices.ContainsFunc(zones, func(zone Zone) bool { return zone.Name == g.names[0] }) {
			return nil, fmt.Errorf("zone %s is given twice", g.names[0])
		}
		servers, err := nameServers(g.addresses)
		if err != nil {
			return nil, err
		}
		zones = append(zones, Zone{Name: g.names[0], Servers: servers})
	}
	slices.SortStableFunc(zones, func(a, b Zone) int { return strings.Count(b.Name, ".") - strings.Count(a.Name, ".") })
	return zones, nil
}

// Host is a name with one of its addresses.
type Host struct {
	Name string     `json:"name"`
	Addr netip.Addr `json:"address"`
}

// HostEntries reads the lines of a hosts file, or names that are each followed by their addresses, as Zones does.
func HostEntries(text string) (hosts []Host, err error) {
	groups, err := namesAndAddresses(text)
	if err != nil {
		return nil, err
	}
	for _, g := range groups {
		if len(g.names) == 0 || len(g.addresses) == 0 {
			return nil, fmt.Errorf("%s needs both a name and an address", quote(strings.Join(append(g.names, g.addresses...), " ")))
		}
		for _, address := range g.addresses {
			addr, err := netip.ParseAddr(address)
			if err != nil || addr.Zone() != "" {
				return nil, fmt.Errorf("%s is not an IP address", quote(address))
			}
			for _, name := range g.names {
				hosts = append(hosts, Host{Name: name, Addr: addr})
			}
		}
	}
	return hosts, nil
}

// group is names and addresses that belong together.
type group struct {
	names, addresses []string
	addressFirst     bool
}

// namesAndAddresses reads names that are followed by their addresses, over any number of lines. A line that begins
// with an address and goes on to a name is one of a hosts file, and stands alone.
func namesAndAddresses(text string) (groups []group, err error) {
	if text, err = clean(text); err != nil {
		return nil, err
	}
	for line := range strings.Lines(trailingComment.ReplaceAllString(codeFence.ReplaceAllString(text, ""), "$1")) {
		words := slices.DeleteFunc(strings.FieldsFunc(punctuation.ReplaceAllString(line, " "), isSeparator), func(word string) bool { return strings.Trim(word, "-") == "" })
		addressFirst := len(words) > 0 && isAddress(words[0]) && slices.ContainsFunc(words, func(word string) bool { return !isAddress(word) })
		for i, word := range words {
			if len(groups) == 0 || i == 0 && (addressFirst || groups[len(groups)-1].addressFirst) || groups[len(groups)-1].endsAt(word) {
				groups = append(groups, group{addressFirst: addressFirst})
			}
			if err := groups[len(groups)-1].add(word); err != nil {
				return nil, err
			}
		}
	}
	return groups, nil
}

// isAddress is true of a mistyped one too, so that its error calls it that.
func isAddress(word string) bool {
	return strings.Contains(word, ":") || strings.Trim(word, "0123456789./") == "" && word != "."
}

// endsAt reports whether the kind of word with which the group began has come round again.
func (g *group) endsAt(word string) bool {
	return isAddress(word) == g.addressFirst && len(g.addresses) > 0 && (len(g.names) > 0 || !g.addressFirst)
}

func (g *group) add(word string) error {
	if isAddress(word) {
		g.addresses = append(g.addresses, word)
		return nil
	}
	name, err := Domain(word)
	if err != nil {
		return fmt.Errorf("%s is not a DNS name", quote(word))
	}
	g.names = append(g.names, name)
	return nil
}
