package host

import (
	"net/netip"
	"strings"
)

// NameServer returns the first of the Resolvers, which is invalid if there is none.
func (m Machine) NameServer() netip.Addr {
	conf, _ := m.Resolvers()
	line, _, _ := strings.Cut(string(conf), "\n")
	server, _ := netip.ParseAddr(strings.TrimPrefix(line, "nameserver "))
	return server
}
