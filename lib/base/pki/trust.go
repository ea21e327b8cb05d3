package pki

import (
	"cmp"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"time"

	"leadline/lib/base/rotation"
)

// Trust is the CA that signs and, during a rotation, the other one that counts.
type Trust struct {
	Authority
	// Next is trusted and does not sign yet. Former has stopped signing, and its key is gone.
	Next   Authority `json:"next,omitzero"`
	Former PEM       `json:"former,omitempty"`
}

// Bundle returns the certificates of the CAs that count, with the one that signs first.
func (t Trust) Bundle() PEM { return t.Cert + t.Next.Cert + t.Former }

// Newest returns the CA whose certificates outlast a rotation. Its Chain makes them good at once.
func (t Trust) Newest() Authority {
	if t.Next.Cert != "" {
		return t.Next
	}
	return t.Authority
}

// Enter returns the trust as it is in a phase that begins.
func (t Trust) Enter(phase rotation.Phase, now time.Time) (_ Trust, err error) {
	switch phase {
	case rotation.Trust:
		t.Next, err = t.successor(now)
	case rotation.Reissue:
		t = Trust{Authority: t.Next, Former: t.Cert}
	case rotation.Drop:
		t.Former = ""
	}
	return t, err
}

// successor makes a CA for which this one vouches, so that a client that has read only the old CA
// accepts the new one's certificates. Nothing leads the other way, so the old key gains nothing by it.
func (a Authority) successor(now time.Time) (Authority, error) {
	old, err := a.Cert.Certificate()
	if err != nil {
		return Authority{}, err
	}
	oldKey, err := a.Key.Key()
	if err != nil {
		return Authority{}, err
	}
	// OpenSSL tells CAs apart by their names.
	next, err := newAuthority(pkix.Name{CommonName: old.Subject.CommonName, SerialNumber: rand.Text()[:8]}, now)
	if err != nil {
		return Authority{}, err
	}
	bridge, err := next.Cert.Certificate()
	if err != nil {
		return Authority{}, err
	}
	bridge.SerialNumber = nil
	der, err := x509.CreateCertificate(rand.Reader, bridge, old, bridge.PublicKey, oldKey)
	next.Chain = encode("CERTIFICATE", der)
	return next, err
}

// Ageing reports whether the CA is to be replaced unasked. The grace lets what people hold
// of it run out, and yet ends while the CA is still good.
func (a Authority) Ageing(now time.Time) (grace time.Duration, due bool) {
	cert, err := a.Cert.Certificate()
	if err != nil {
		return 0, false
	}
	left := cert.NotAfter.Sub(now)
	return max(min(Life, left-2*lastMonth), 0), left < 2*Life
}

// Replaced reports whether the CA has taken the place of another, which no longer counts.
func (t Trust) Replaced() bool { return t.Chain != "" && t.Bundle() == t.Cert }

// Issuer returns the CA with a digest, or nil if that no longer counts. No digest stands for one from before any rotation.
func (t Trust) Issuer(digest string) *x509.Certificate {
	if digest == "" && !t.Replaced() {
		digest = cmp.Or(t.Former, t.Cert).Digest()
	}
	for _, ca := range []PEM{t.Cert, t.Next.Cert, t.Former} {
		if cert, err := ca.Certificate(); err == nil && ca.Digest() == digest {
			return cert
		}
	}
	return nil
}
