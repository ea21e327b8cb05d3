package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/reason"
)

const (
	day = 24 * time.Hour
	// AuthorityLife is how long a CA lasts.
	AuthorityLife = 20 * 365 * day
	// Life is how long a certificate lasts.
	Life = 365 * day
	// RenewAfter is the age at which a certificate is replaced.
	RenewAfter = 2 * Life / 3
	// backdate lets a machine whose clock is behind get far enough to say so.
	backdate = day
	// lastMonth is when an end that nothing puts off begins to block.
	lastMonth = 30 * day
)

const (
	// CodeCertificateExpiring is a certificate that should have been renewed.
	CodeCertificateExpiring reason.Code = "certificate-expiring"
	// CodeAuthorityExpiring is a CA in its last year.
	CodeAuthorityExpiring reason.Code = "ca-expiring"
)

// ErrUnproved is a request whose signature is wrong.
var ErrUnproved = errors.New("the request is not signed by its own key")

// Authority is a certificate authority.
type Authority struct {
	Cert PEM `json:"cert"`
	Key  PEM `json:"key"`
	// Chain follows each certificate that it issues, and leads to another CA that vouches for this one.
	Chain PEM `json:"chain,omitempty"`
}

// Identity is what a certificate says of its holder.
type Identity struct {
	Name   string
	Groups []string
	// Hosts are the addresses and DNS names that it may serve as.
	Hosts []string
	// Client lets it authenticate to servers.
	Client bool
	// Epoch is changed to have every certificate issued again.
	Epoch string
}

// NewAuthority makes a self-signed CA.
func NewAuthority(name string, now time.Time) (Authority, error) {
	return newAuthority(pkix.Name{CommonName: name}, now)
}

func newAuthority(subject pkix.Name, now time.Time) (Authority, error) {
	keyPEM, err := NewKey()
	if err != nil {
		return Authority{}, err
	}
	key, err := keyPEM.Key()
	if err != nil {
		return Authority{}, err
	}
	template := &x509.Certificate{
		Subject:               subject,
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(AuthorityLife),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return Authority{Cert: encode("CERTIFICATE", der), Key: keyPEM}, err
}

// Validate checks that both halves parse.
func (a Authority) Validate() error {
	_, certErr := a.Cert.Certificate()
	_, keyErr := a.Key.Key()
	return errors.Join(certErr, keyErr)
}

// Certify returns a certificate of the identity for a public key: the old one
// while that still says the same and is not due for renewal, else a new one.
func (a Authority) Certify(old PEM, id Identity, public crypto.PublicKey, now time.Time) (PEM, error) {
	return a.certify(old, id, public, now, func() error { return nil })
}

// Sign is Certify for the key of a request, the rest of which is never trusted. A new
// certificate takes the request's signature as proof that its sender holds the private key.
func (a Authority) Sign(old PEM, id Identity, request PEM, now time.Time) (PEM, error) {
	parsed, err := request.Request()
	if err != nil {
		return "", fmt.Errorf("cannot read the request of %s: %w", id.Name, err)
	}
	return a.certify(old, id, parsed.PublicKey, now, parsed.CheckSignature)
}

func (a Authority) certify(old PEM, id Identity, public crypto.PublicKey, now time.Time, prove func() error) (PEM, error) {
	ca, err := a.Cert.Certificate()
	if err != nil {
		return "", err
	}
	template := id.template(now)
	if cert, err := old.Certificate(); err == nil && stillServes(cert, template, public, now) && cert.CheckSignatureFrom(ca) == nil {
		return Encode(cert) + a.Chain, nil
	}
	if err := prove(); err != nil {
		return "", ErrUnproved
	}
	key, err := a.Key.Key()
	if err != nil {
		return "", err
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca, public, key)
	if err != nil {
		return "", fmt.Errorf("cannot sign a certificate for %s: %w", id.Name, err)
	}
	return encode("CERTIFICATE", der) + a.Chain, nil
}

// Issue makes a key and a certificate of the identity, for someone who has no machine to make them on.
func (a Authority) Issue(id Identity, now time.Time) (cert, key PEM, err error) {
	if key, err = NewKey(); err != nil {
		return "", "", err
	}
	parsed, err := key.Key()
	if err != nil {
		return "", "", err
	}
	cert, err = a.Certify("", id, parsed.Public(), now)
	return cert, key, err
}

// Ensure keeps a key and a current certificate of the identity in two files.
func (a Authority) Ensure(certPath, keyPath string, id Identity, now time.Time) error {
	key, err := EnsureKey(keyPath)
	if err != nil {
		return err
	}
	old, err := Read(certPath)
	if err != nil {
		return err
	}
	cert, err := a.Certify(old, id, key.Public(), now)
	if err != nil {
		return err
	}
	return disk.Write(certPath, []byte(cert), disk.Public)
}

func (id Identity) template(now time.Time) *x509.Certificate {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: id.Name, Organization: id.Groups, SerialNumber: id.Epoch},
		NotBefore: now.Add(-backdate),
		NotAfter:  now.Add(Life),
		KeyUsage:  x509.KeyUsageDigitalSignature,
	}
	for _, host := range slices.Compact(slices.Sorted(slices.Values(id.Hosts))) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	if len(id.Hosts) > 0 {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	if id.Client {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	return template
}

func stillServes(cert, want *x509.Certificate, public crypto.PublicKey, now time.Time) bool {
	return SamePublic(cert.PublicKey, public) &&
		!now.Before(cert.NotBefore) && now.Before(renewalDate(cert)) &&
		cert.Subject.CommonName == want.Subject.CommonName &&
		cert.Subject.SerialNumber == want.Subject.SerialNumber &&
		slices.Equal(slices.Sorted(slices.Values(cert.Subject.Organization)), slices.Sorted(slices.Values(want.Subject.Organization))) &&
		slices.Equal(cert.DNSNames, want.DNSNames) &&
		slices.EqualFunc(cert.IPAddresses, want.IPAddresses, net.IP.Equal) &&
		slices.Equal(cert.ExtKeyUsage, want.ExtKeyUsage)
}

func renewalDate(cert *x509.Certificate) time.Time {
	return cert.NotAfter.Add(RenewAfter - Life)
}

// CheckExpiry returns a note for a CA in its last year or a certificate whose
// renewal is a day overdue, and blocks in the last month of either.
func CheckExpiry(what string, p PEM, now time.Time) error {
	cert, err := p.Certificate()
	if err != nil {
		return fmt.Errorf("cannot read the %s: %w", what, err)
	}
	date := cert.NotAfter.UTC().Format(time.DateOnly)
	var warning *reason.Reason
	switch {
	case cert.IsCA && now.After(cert.NotAfter.Add(-Life)):
		warning = reason.Note(CodeAuthorityExpiring, "the %s ends on %s", what, date).WithFix("replace it before then")
	case !cert.IsCA && now.After(renewalDate(cert).Add(day)):
		warning = reason.Note(CodeCertificateExpiring, "the %s ends on %s and is not being renewed", what, date).WithFix("check its issuer's leader")
	default:
		return nil
	}
	if now.After(cert.NotAfter.Add(-lastMonth)) {
		return warning.At(reason.LevelBlocked)
	}
	return warning
}
