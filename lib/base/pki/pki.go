// Package pki makes the cluster's keys and certificates. Its own keys are ECDSA P-256,
// made on the machine that uses them; only requests and certificates travel.
package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"
)

// PEM is a key, a certificate or a request in PEM form.
type PEM string

func encode(kind string, der []byte) PEM {
	return PEM(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func parse[T any](p PEM, kind string, parser func([]byte) (T, error)) (T, error) {
	for block, rest := pem.Decode([]byte(p)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == kind {
			return parser(block.Bytes)
		}
	}
	var none T
	return none, fmt.Errorf("not a PEM %s", kind)
}

// Certificate parses the first certificate in p.
func (p PEM) Certificate() (*x509.Certificate, error) {
	return parse(p, "CERTIFICATE", x509.ParseCertificate)
}

// Certificates parses all the certificates in p, and passes over whatever else it holds.
func (p PEM) Certificates() (certs []*x509.Certificate, err error) {
	for block, rest := pem.Decode([]byte(p)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		certs = append(certs, cert)
	}
	if len(certs) == 0 {
		return nil, errors.New("not a PEM CERTIFICATE")
	}
	return certs, nil
}

// Encode reverses Certificates.
func Encode(certs ...*x509.Certificate) (p PEM) {
	for _, cert := range certs {
		p += encode("CERTIFICATE", cert.Raw)
	}
	return p
}

// Digest returns a short name for exactly this text.
func (p PEM) Digest() string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(p))) }

// Request parses p as a certificate request. Its signature is left for Authority.Sign to check.
func (p PEM) Request() (*x509.CertificateRequest, error) {
	return parse(p, "CERTIFICATE REQUEST", x509.ParseCertificateRequest)
}

// NewRequest returns a request for a certificate with the identity's names.
func NewRequest(id Identity, key crypto.Signer) (PEM, error) {
	want := id.template(time.Time{})
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: want.Subject, DNSNames: want.DNSNames, IPAddresses: want.IPAddresses}, key)
	return encode("CERTIFICATE REQUEST", der), err
}

// SignedBy reports whether one of the CAs in a bundle has signed the first certificate in p.
func (p PEM) SignedBy(bundle PEM) bool {
	cert, err := p.Certificate()
	authorities, _ := bundle.Certificates() // With an error there are none.
	return err == nil && slices.ContainsFunc(authorities, func(ca *x509.Certificate) bool { return cert.CheckSignatureFrom(ca) == nil })
}

// First returns the first certificate in p. In a Trust's bundle, that is the CA which signs.
func (p PEM) First() PEM {
	cert, err := p.Certificate()
	if err != nil {
		return ""
	}
	return Encode(cert)
}
