package pki_test

import (
	"crypto/x509"
	"testing"
	"time"

	"leadline/lib/base/pki"
	"leadline/lib/base/rotation"
)

// verifies reports whether a client that trusts these roots accepts a certificate with the chain that comes with it.
func verifies(roots, shown pki.PEM) bool {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: birth()}
	options.Roots.AppendCertsFromPEM([]byte(roots))
	options.Intermediates.AppendCertsFromPEM([]byte(shown))
	_, err := must(shown.Certificate()).Verify(options)
	return err == nil
}

func TestWhoAcceptsWhomInEachPhase(t *testing.T) {
	trust := pki.Trust{Authority: must(pki.NewAuthority("prod", birth()))}
	old, key := trust.Authority, newKey()
	before := must(old.Certify("", identity(), key, birth()))
	held := before
	for _, c := range []struct {
		phase               rotation.Phase
		reissued, oldCounts bool
	}{{rotation.Trust, false, true}, {rotation.Reissue, true, true}, {rotation.Drop, true, false}} {
		trust = must(trust.Enter(c.phase, birth()))
		held = must(trust.Certify(held, identity(), key, birth()))
		if reissued := held != before; reissued != c.reissued || !held.SignedBy(trust.Bundle().First()) {
			t.Errorf("%s: reissued: %t", c.phase, reissued)
		}
		// Whoever has the old key can show any certificate of the cluster's beside their own.
		if counts := verifies(trust.Bundle(), before+trust.Newest().Chain+old.Cert); counts != c.oldCounts || trust.Replaced() == counts {
			t.Errorf("%s: the old CA counts: %t", c.phase, counts)
		}
		lasting := must(trust.Newest().Certify("", identity(), key, birth()))
		for _, shown := range []pki.PEM{held, lasting} {
			if !verifies(trust.Bundle(), shown) || !verifies(old.Cert, shown) {
				t.Errorf("%s: the cluster, or a pod that has read only the old CA, refuses a certificate", c.phase)
			}
		}
		if (trust.Issuer("") != nil) != c.oldCounts || trust.Issuer(trust.Newest().Cert.Digest()) == nil {
			t.Errorf("%s: the issuer of a credential is mistaken", c.phase)
		}
	}
}

func TestAnAgeingCAIsDroppedBeforeItsEnd(t *testing.T) {
	const day = 24 * time.Hour
	ca := must(pki.NewAuthority("prod", birth()))
	for left, want := range map[time.Duration]time.Duration{729 * day: pki.Life, 100 * day: 40 * day, day: 0, -day: 0} {
		if grace, due := ca.Ageing(birth().Add(pki.AuthorityLife - left)); !due || grace != want {
			t.Errorf("with %s left: due %t, grace %s, want %s", left, due, grace, want)
		}
	}
}
