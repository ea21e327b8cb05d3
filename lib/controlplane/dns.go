package controlplane

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"leadline/lib/base/options"
	"leadline/lib/charm/unit"
	"leadline/lib/interfaces/control"
)

// The options that say where CoreDNS finds names outside the cluster.
const (
	UpstreamOption = "dns-upstream-nameservers"
	ZonesOption    = "dns-forward-zones"
	hostsOption    = "dns-hosts"
)

// DNS is what those options say.
type DNS struct {
	// Upstream take the place of the nodes' own name servers.
	Upstream []netip.AddrPort
	Zones    []options.Zone
	Hosts    []options.Host
}

func (o Options) parseDNS(p *unit.Parser, id control.Identity) DNS {
	dns := DNS{
		Upstream: unit.Option(p, UpstreamOption, o.DNSUpstream, options.NameServers),
		Zones:    unit.Option(p, ZonesOption, o.DNSZones, options.Zones),
		Hosts:    unit.Option(p, hostsOption, o.DNSHosts, options.HostEntries),
	}
	checkServers := func(option string, servers []netip.AddrPort) {
		if slices.ContainsFunc(servers, func(server netip.AddrPort) bool { return server.Addr() == id.DNSService() }) {
			p.Check(option, fmt.Errorf("%s is the cluster's own DNS, which would ask itself", id.DNSService()))
		}
	}
	checkName := func(option, name string) {
		if strings.HasSuffix("."+name, "."+id.Domain) {
			p.Check(option, fmt.Errorf("%s is in the cluster's own domain", name))
		}
	}
	checkServers(UpstreamOption, dns.Upstream)
	for _, zone := range dns.Zones {
		checkServers(ZonesOption, zone.Servers)
		checkName(ZonesOption, zone.Name)
	}
	for _, host := range dns.Hosts {
		checkName(hostsOption, host.Name)
	}
	return dns
}
