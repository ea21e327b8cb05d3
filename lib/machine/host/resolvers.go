package host

import (
	"net/netip"
	"slices"
	"strings"

	"leadline/lib/base/options"
)

// maxServers is how many name servers the C library and kubelet use.
const maxServers = 3

// Resolvers returns a resolv.conf for pods, and whether it names a server. A pod
// reaches neither the machine's loopback, where CoreDNS would find itself, nor IPv6.
func (m Machine) Resolvers() (conf []byte, upstream bool) {
	servers, settings := parseResolvConf(m.read("etc/resolv.conf"))
	if len(servers) == 0 {
		// The stubs of systemd-resolved and of NetworkManager's dnsmasq list their servers here.
		for _, path := range []string{"run/systemd/resolve/resolv.conf", "run/NetworkManager/no-stub-resolv.conf"} {
			if behind, theirs := parseResolvConf(m.read(path)); len(behind) > 0 {
				servers, settings = behind, theirs
				break
			}
		}
	}
	for _, line := range slices.Concat(servers, settings) {
		conf = append(conf, line+"\n"...)
	}
	return conf, len(servers) > 0
}

// parseResolvConf returns the lines of the servers that pods can use, and the other settings.
func parseResolvConf(text string) (servers, settings []string) {
	for line := range strings.Lines(options.Text([]byte(text))) {
		if comment := strings.IndexAny(line, "#;"); comment >= 0 {
			line = line[:comment]
		}
		words := strings.Fields(line)
		if len(words) < 2 {
			continue
		}
		switch words[0] {
		case "nameserver":
			addr, err := netip.ParseAddr(words[1])
			usable := err == nil && addr.Is4() && !addr.IsLoopback() && !addr.IsUnspecified()
			if server := "nameserver " + words[1]; usable && len(servers) < maxServers && !slices.Contains(servers, server) {
				servers = append(servers, server)
			}
		case "search", "domain":
			// kubelet knows only "search", and "." is systemd's way to say none.
			if domains := slices.DeleteFunc(words[1:], func(d string) bool { return d == "." }); len(domains) > 0 {
				settings = append(settings, "search "+strings.Join(domains, " "))
			}
		case "options":
			settings = append(settings, strings.Join(words, " "))
		}
	}
	return servers, settings
}
