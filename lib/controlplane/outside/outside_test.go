package outside_test

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"leadline/lib/base/layout"
	"leadline/lib/base/pki"
	"leadline/lib/controlplane/outside"
)

const name = "k8s.example.org"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// organisation has a root, and an intermediate that may vouch for example.org.
type organisation struct {
	root pki.Authority
	ca   pki.Authority
}

func newOrganisation(now time.Time) organisation {
	o := organisation{root: must(pki.NewAuthority("root", now))}
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "issuing"}, NotBefore: now.Add(-time.Hour), NotAfter: now.Add(3 * pki.Life), PermittedDNSDomains: []string{"example.org"},
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der := must(x509.CreateCertificate(rand.Reader, template, must(o.root.Cert.Certificate()), key.Public(), must(o.root.Key.Key())))
	o.ca = pki.Authority{Cert: pki.PEM(encode("CERTIFICATE", der)), Key: pki.PEM(encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))))}
	return o
}

func certificate(t *testing.T, now time.Time) outside.Certificate {
	return outside.Certificate{Paths: layout.Paths{Root: t.TempDir(), Role: layout.Master}, Names: []string{name, "10.0.0.9"}, Now: now}
}

// wantChain requires what the API would show to lead to the organisation's root.
func (o organisation) wantChain(t *testing.T, c outside.Certificate) {
	t.Helper()
	shown := must(pki.Read(c.Paths.Cert("outside")))
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), DNSName: name, CurrentTime: c.Now}
	options.Roots.AddCert(must(o.root.Cert.Certificate()))
	options.Intermediates.AppendCertsFromPEM([]byte(shown))
	if _, err := must(shown.Certificate()).Verify(options); err != nil || !slices.Equal(c.Served(), c.Names) || must(c.Root()) != o.root.Cert {
		t.Errorf("it serves as %v: %v", c.Served(), err)
	}
}

func TestAnIntermediateAsPeopleSaveIt(t *testing.T) {
	now := time.Now()
	o, c := newOrganisation(now), certificate(t, now)
	ca, root, key := string(o.ca.Cert), string(o.root.Cert), string(o.ca.Key)
	pkcs1 := encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(must(o.ca.Key.Key()).(*rsa.PrivateKey)))
	var first pki.PEM
	for _, fields := range []map[string]string{
		{"certificate": ca, "ca-chain": root, "private-key": key},
		{"certificate": ca + root, "private-key": pkcs1},
		{"certificate": root + ca, "private-key": ca + key},
		{"certificate": strings.TrimSpace(ca), "ca-chain": ca + root, "private-key": strings.TrimSpace(key)},
		{"certificate": "\ufeff" + strings.ReplaceAll(ca+root, "\n", "\r\n"), "private-key": "\ufeff" + strings.ReplaceAll(key, "\n", "\r\n")},
		{"certificate": "Bag Attributes\n    friendlyName: ca\n" + ca + root, "private-key": "  " + strings.ReplaceAll(key, "\n", "\n  ")},
	} {
		must(0, c.Sign(must(outside.ParseIntermediate(fields)), 0))
		o.wantChain(t, c)
		if shown := must(pki.Read(c.Paths.Cert("outside"))); cmp.Or(first, shown) != shown {
			t.Errorf("%.40q gives another certificate", fields["certificate"])
		} else {
			first = shown
		}
	}
}

func TestAnIntermediateThatCannotServeIsNamed(t *testing.T) {
	now := time.Now()
	o := newOrganisation(now)
	leaf, leafKey, _ := o.ca.Issue(pki.Identity{Name: "someone", Client: true}, now)
	for want, fields := range map[string][2]pki.PEM{
		"private-key holds no PEM key": {o.ca.Cert, ""},
		"not a PEM CERTIFICATE":        {"", o.ca.Key},
		"is not the key of":            {o.ca.Cert, o.root.Key},
		"is not a CA's":                {leaf, leafKey},
		"has a passphrase":             {o.ca.Cert, pki.PEM(encode("ENCRYPTED PRIVATE KEY", []byte("x")))},
	} {
		_, err := outside.ParseIntermediate(map[string]string{"certificate": string(fields[0]), "private-key": string(fields[1])})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	ca := must(outside.ParseIntermediate(map[string]string{"certificate": string(o.ca.Cert + o.root.Cert), "private-key": string(o.ca.Key)}))
	c := certificate(t, now)
	must(0, c.Sign(ca, 0))
	c.Names = append(c.Names, "k8s.example.net")
	if err := c.Sign(ca, 0); !strings.Contains(fmt.Sprint(err), "not authorized to sign") || len(c.Served()) != 2 {
		t.Errorf("a name beyond its constraints gives %v, and it serves as %v", err, c.Served())
	}
	c.Names, c.Now = c.Names[:2], now.Add(3*pki.Life-time.Hour)
	if err := cmp.Or(c.Sign(ca, 0), c.CheckExpiry()); !strings.Contains(fmt.Sprint(err), "the certificate of issuing ends on") {
		t.Errorf("in its last hour: %v", err)
	}
	c.Now = c.Now.Add(2 * time.Hour)
	if err := c.Sign(ca, 0); !strings.Contains(fmt.Sprint(err), "expired") || c.Args() != nil {
		t.Errorf("after its end: %v, with the flags %v", err, c.Args())
	}
}
