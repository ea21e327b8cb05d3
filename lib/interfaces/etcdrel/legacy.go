package etcdrel

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"leadline/lib/base/flags"
	"leadline/lib/base/options"
	"leadline/lib/base/pki"
	"leadline/lib/juju"
)

// Legacy is the reply of Canonical's interface, for a charm that sends no request.
type Legacy struct {
	Members       []Server
	Version       string
	CA, Cert, Key pki.PEM
}

// Write puts the reply in a bag. The zero reply takes it away.
func (l Legacy) Write(ctx context.Context, bag juju.Bag) error {
	urls := make([]string, len(l.Members))
	for i, member := range l.Members {
		urls[i] = member.URL()
	}
	return bag.Set(ctx, map[string]string{
		"connection_string": strings.Join(urls, ","),
		"version":           l.Version,
		"client_ca":         string(l.CA),
		"client_cert":       string(l.Cert),
		"client_key":        string(l.Key),
	})
}

// foreignAccess reads the legacy replies of another charm's units. The oldest one's credentials count,
// and one whose reply is malformed hides no other's.
func foreignAccess(ctx context.Context, relation juju.Relation) (Access, error) {
	units, err := relation.Units(ctx)
	if err != nil {
		return Access{}, err
	}
	var a Access
	var malformed error
	owners := map[string]juju.UnitName{}
	for _, unit := range units {
		content, err := relation.Unit(unit).Get(ctx)
		if err != nil {
			return Access{}, err
		}
		owners[content["ingress-address"]] = unit
		reply, err := parseLegacy(unit, content)
		if err != nil {
			malformed = cmp.Or(malformed, juju.Malformed(unit, err))
		}
		if a.Key == "" {
			a.CA, a.Cert, a.Key = reply.CA, reply.Cert, reply.Key
		}
		a.Members = append(a.Members, reply.Members...)
	}
	for i, member := range a.Members {
		a.Members[i].Unit = cmp.Or(owners[member.Addr.String()], member.Unit)
	}
	slices.SortStableFunc(a.Members, func(a, b Server) int { return cmp.Compare(a.URL(), b.URL()) })
	a.Members = slices.CompactFunc(a.Members, func(a, b Server) bool { return a.URL() == b.URL() })
	if malformed != nil && len(a.Members) == 0 {
		return Access{}, malformed
	}
	return a, flags.Usable(malformed)
}

// parseLegacy returns the zero reply until the bag has all of one.
func parseLegacy(unit juju.UnitName, content map[string]string) (Legacy, error) {
	const usualPeerPort = 2380
	reply := Legacy{CA: pki.PEM(content["client_ca"]), Cert: pki.PEM(content["client_cert"]), Key: pki.PEM(content["client_key"])}
	urls, err := options.List(content["connection_string"])
	if len(urls) == 0 || reply.CA == "" || reply.Cert == "" || reply.Key == "" {
		return Legacy{}, err
	}
	if _, err := reply.CA.Certificate(); err != nil {
		return Legacy{}, fmt.Errorf("client_ca: %w", err)
	}
	if _, err := tls.X509KeyPair([]byte(reply.Cert), []byte(reply.Key)); err != nil {
		return Legacy{}, errors.New("client_cert and client_key are no pair")
	}
	for _, url := range urls {
		host, secure := strings.CutPrefix(strings.TrimSuffix(url, "/"), "https://")
		at, err := netip.ParseAddrPort(host)
		if err != nil || !secure || !at.Addr().Is4() {
			return Legacy{}, fmt.Errorf("%.40q is not https://IPV4:PORT", url)
		}
		reply.Members = append(reply.Members, Server{Unit: unit, Addr: at.Addr(), Port: at.Port(), PeerPort: usualPeerPort})
	}
	return reply, nil
}

// ReadLegacy returns the certificate and the key that Write put in a bag.
func ReadLegacy(ctx context.Context, bag juju.Bag) (Legacy, error) {
	content, err := bag.Get(ctx)
	return Legacy{Cert: pki.PEM(content["client_cert"]), Key: pki.PEM(content["client_key"])}, err
}
