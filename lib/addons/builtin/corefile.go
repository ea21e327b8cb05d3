package builtin

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"leadline/lib/controlplane"
	"leadline/lib/kube"
)

// CoreDNS's files, and where its pods have them.
const (
	dnsFolder   = "/etc/coredns"
	corefileKey = "Corefile"
	hostsKey    = "hosts"
)

// dnsFiles serves only the zones that it knows when there is no upstream, so that other
// names are refused at once. Every name and address in it has been parsed, so none is a user's text.
func dnsFiles(domain string, nodesResolve bool, dns controlplane.DNS) map[string]string {
	files := map[string]string{}
	zones := []string{domain, "in-addr.arpa", "ip6.arpa"}
	var reverse []string
	var plugins string
	for _, host := range dns.Hosts {
		zones, files[hostsKey] = append(zones, host.Name), files[hostsKey]+fmt.Sprintln(host.Addr, host.Name)
	}
	if len(dns.Hosts) > 0 {
		plugins += fmt.Sprintf("    hosts %s/%s {\n        ttl 30\n        fallthrough\n    }\n", dnsFolder, hostsKey)
	}
	for _, zone := range dns.Zones {
		zones, plugins = append(zones, zone.Name), plugins+forward(zone.Name, serverList(zone.Servers))
		if strings.HasSuffix(zone.Name, ".arpa") {
			reverse = append(reverse, zone.Name)
		}
	}
	if upstream := serverList(dns.Upstream); upstream != "" || nodesResolve {
		if upstream == "" {
			upstream = "/etc/resolv.conf"
		}
		zones, reverse, plugins = []string{"."}, []string{"in-addr.arpa", "ip6.arpa"}, plugins+forward(".", upstream)+"    loop\n"
	}
	var passOn string
	if len(reverse) > 0 {
		passOn = "        fallthrough " + strings.Join(reverse, " ") + "\n"
	}
	files[corefileKey] = fmt.Sprintf(`%[1]s {
    errors
    health :%[2]d {
        lameduck 5s
    }
    ready :%[3]d
    prometheus :%[4]d
    kubernetes %[5]s in-addr.arpa ip6.arpa {
        pods insecure
        ttl 30
%[6]s    }
%[7]s    cache 30 {
        disable success %[5]s
        disable denial %[5]s
    }
    loadbalance
    reload
}
`, serverKeys(zones), dnsHealthPort, dnsReadyPort, dnsMetricsPort, domain, passOn, plugins)
	return files
}

// serverKeys are those of one block. They share its plugins, so there is one cache, one watch of the API and one health server.
func serverKeys(zones []string) string {
	var keys []string
	for _, port := range []int{kube.DNSPort, kube.OldDNSPort} {
		for _, zone := range zones {
			if key := fmt.Sprint(zone, ":", port); !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return strings.Join(keys, " ")
}

func forward(zone, servers string) string {
	return fmt.Sprintf("    forward %s %s {\n        max_concurrent 1000\n    }\n", zone, servers)
}

func serverList(servers []netip.AddrPort) string { return strings.Trim(fmt.Sprint(servers), "[]") }
