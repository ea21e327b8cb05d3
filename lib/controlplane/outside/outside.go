// Package outside keeps the certificate from an organisation's CA that a master's API shows to clients outside the cluster.
//
// That CA only vouches for the API. No program of the cluster trusts it, so nothing else that it has issued logs in.
package outside

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/inventory"
	"leadline/lib/base/layout"
	"leadline/lib/base/options"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/machine/supervisor"
)

const (
	// CodeAwaited is a certificate that the provider has yet to issue.
	CodeAwaited reason.Code = "certificate-awaited"
	// CodeUnusable is one that is refused, or that no client would accept.
	CodeUnusable reason.Code = "certificate-unusable"
)

// The names of the files.
const own, root = "outside", "outside-ca"

// Certificate is one master's.
type Certificate struct {
	Paths layout.Paths
	// Names are those that it is to be good for. The first is a DNS name with no wildcard.
	Names []string
	Now   time.Time
}

func (c Certificate) identity(epoch string) pki.Identity {
	const longestCommonName = 64
	return pki.Identity{Name: fmt.Sprintf("%.*s", longestCommonName, c.Names[0]), Hosts: c.Names, Epoch: epoch}
}

// take keeps a certificate, with those of its issuers that lead from it towards a root.
func (c Certificate) take(issued, issuers pki.PEM) error {
	leaf, err := issued.Certificate()
	if err != nil {
		return err
	}
	if !pki.Certifies(issued, c.Paths.Key(own)) {
		return errors.New("it is for another key")
	}
	others, err := (issued + "\n" + issuers).Certificates()
	if err != nil {
		return err
	}
	path := pathFrom(leaf, others)
	if len(path) == 1 {
		return errors.New("it comes without its issuer's certificate")
	}
	last := len(path) - 1
	check := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), DNSName: c.Names[0]}
	check.Roots.AddCert(path[last])
	check.Intermediates.AppendCertsFromPEM([]byte(pki.Encode(path[1:]...)))
	// The issuer's clock may be a moment ahead.
	check.CurrentTime = slices.MaxFunc([]time.Time{c.Now, leaf.NotBefore}, time.Time.Compare)
	if _, err := leaf.Verify(check); err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "x509: "))
	}
	return errors.Join(
		disk.Write(c.Paths.Cert(root), []byte(pki.Encode(path[last])), disk.Public),
		disk.Write(c.Paths.Cert(own), []byte(pki.Encode(path...)), disk.Public))
}

// pathFrom returns a certificate, its issuer's, and so on, as far as the others reach.
func pathFrom(cert *x509.Certificate, others []*x509.Certificate) (path []*x509.Certificate) {
	for {
		path = append(path, cert)
		next := slices.IndexFunc(others, func(other *x509.Certificate) bool {
			return !slices.ContainsFunc(path, other.Equal) && cert.CheckSignatureFrom(other) == nil
		})
		if next < 0 {
			return path
		}
		cert = others[next]
	}
}

// path returns the certificate in hand with its issuers, or nil if there is none that is good now.
func (c Certificate) path() []*x509.Certificate {
	held, _ := pki.Read(c.Paths.Cert(own))
	path, _ := held.Certificates()
	if !pki.Certifies(held, c.Paths.Key(own)) || slices.ContainsFunc(path, func(cert *x509.Certificate) bool { return c.Now.After(cert.NotAfter) }) {
		return nil
	}
	return path
}

// Served returns those of the Names for which the API can show the certificate in hand.
func (c Certificate) Served() []string {
	path := c.path()
	return slices.DeleteFunc(slices.Clone(c.Names), func(name string) bool { return path == nil || path[0].VerifyHostname(name) != nil })
}

// Args returns the API server's flag for it, if it serves. Under other names the API shows the cluster's own.
func (c Certificate) Args() options.Args {
	served := c.Served()
	if len(served) == 0 {
		return nil
	}
	return options.Args{{Name: "tls-sni-cert-key", Value: c.Paths.Cert(own) + "," + c.Paths.Key(own) + ":" + strings.Join(served, ",")}}
}

// Root returns the CA that clients are to trust.
func (c Certificate) Root() (pki.PEM, error) { return pki.Read(c.Paths.Cert(root)) }

// CheckExpiry warns when the certificate, or an issuer's, ends soon.
func (c Certificate) CheckExpiry() error {
	for _, cert := range c.path() {
		if inventory.Of(own, cert).EndsSoon(c.Now) {
			return reason.Note(pki.CodeCertificateExpiring, "the certificate of %.30s ends on %s", cert.Subject.CommonName, cert.NotAfter.UTC().Format(time.DateOnly)).
				WithFix("renew it at its issuer")
		}
	}
	return nil
}

// Forget deletes the files, unless a server that still runs with them would miss them at its next start.
func Forget(paths layout.Paths, server string) error {
	if !disk.Exists(paths.Key(own)) || strings.Contains(supervisor.Settings(paths)[server], paths.Cert(own)) {
		return nil
	}
	return cmp.Or(disk.Remove(paths.Cert(own)), disk.Remove(paths.Cert(root)), disk.Remove(requestFile(paths)), disk.Remove(paths.Key(own)))
}
