package etcdrel

import (
	"context"
	"strings"

	"leadline/lib/juju"
	"leadline/lib/pki"
)

// Legacy is the reply of Canonical's interface, for a charm that sends no request.
type Legacy struct {
	Members       []Member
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

// ReadLegacy returns the credentials that Write put in a bag.
func ReadLegacy(ctx context.Context, bag juju.Bag) (cert, key pki.PEM, err error) {
	content, err := bag.Get(ctx)
	return pki.PEM(content["client_cert"]), pki.PEM(content["client_key"]), err
}
