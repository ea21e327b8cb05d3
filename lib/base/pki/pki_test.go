package pki_test

import (
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
)

const day = 24 * time.Hour

func birth() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }

func identity() pki.Identity {
	return pki.Identity{Name: "system:node:a", Groups: []string{"system:nodes", "b"}, Hosts: []string{"a.example", "10.77.0.11", "fd00::1"}, Client: true}
}

// must panics on an error, which fails the test with the line at fault.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() crypto.PublicKey { return must(must(pki.NewKey()).Key()).Public() }

func TestCertificateServesOnlyItsIdentity(t *testing.T) {
	ca := must(pki.NewAuthority("ca", birth()))
	roots := x509.NewCertPool()
	roots.AddCert(must(ca.Cert.Certificate()))
	for name, test := range map[string]struct {
		id    pki.Identity
		host  string
		usage x509.ExtKeyUsage
		at    time.Duration
		valid bool
	}{
		"by address":          {identity(), "10.77.0.11", x509.ExtKeyUsageServerAuth, 0, true},
		"by name":             {identity(), "a.example", x509.ExtKeyUsageServerAuth, 0, true},
		"another address":     {identity(), "10.77.0.12", x509.ExtKeyUsageServerAuth, 0, false},
		"a clock behind":      {identity(), "", x509.ExtKeyUsageClientAuth, -time.Hour, true},
		"past its life":       {identity(), "", x509.ExtKeyUsageClientAuth, pki.Life + time.Second, false},
		"a server as client":  {pki.Identity{Hosts: []string{"a.example"}}, "", x509.ExtKeyUsageClientAuth, 0, false},
		"a client as servers": {pki.Identity{Name: "admin", Client: true}, "", x509.ExtKeyUsageServerAuth, 0, false},
	} {
		cert := must(must(ca.Certify("", test.id, newKey(), birth())).Certificate())
		_, err := cert.Verify(x509.VerifyOptions{Roots: roots, DNSName: test.host, KeyUsages: []x509.ExtKeyUsage{test.usage}, CurrentTime: birth().Add(test.at)})
		if (err == nil) != test.valid || cert.IsCA {
			t.Errorf("%s: got %v, a CA: %t", name, err, cert.IsCA)
		}
	}
}

func TestWhatRenewsACertificate(t *testing.T) {
	type request struct {
		ca  pki.Authority
		id  pki.Identity
		key crypto.PublicKey
		now time.Time
	}
	first := request{must(pki.NewAuthority("ca", birth())), identity(), newKey(), birth()}
	old := must(first.ca.Certify("", first.id, first.key, first.now))
	for name, test := range map[string]struct {
		change  func(*request)
		renewed bool
	}{
		"nearly due":            {func(r *request) { r.now = birth().Add(pki.RenewAfter - time.Second) }, false},
		"hosts in other order":  {func(r *request) { r.id.Hosts = []string{"fd00::1", "10.77.0.11", "a.example", "a.example"} }, false},
		"groups in other order": {func(r *request) { r.id.Groups = []string{"b", "system:nodes"} }, false},
		"due":                   {func(r *request) { r.now = birth().Add(pki.RenewAfter) }, true},
		"off past expiry":       {func(r *request) { r.now = birth().Add(2 * pki.Life) }, true},
		"clock set back":        {func(r *request) { r.now = birth().Add(-2 * day) }, true},
		"new address":           {func(r *request) { r.id.Hosts = []string{"a.example", "10.77.0.99", "fd00::1"} }, true},
		"new name":              {func(r *request) { r.id.Name = "system:node:b" }, true},
		"a group less":          {func(r *request) { r.id.Groups = []string{"b"} }, true},
		"no client any more":    {func(r *request) { r.id.Client = false }, true},
		"new epoch":             {func(r *request) { r.id.Epoch = "2" }, true},
		"new key":               {func(r *request) { r.key = newKey() }, true},
		"new CA of that name":   {func(r *request) { r.ca = must(pki.NewAuthority("ca", birth())) }, true},
	} {
		r := first
		test.change(&r)
		got := must(r.ca.Certify(old, r.id, r.key, r.now))
		if (got != old) != test.renewed {
			t.Errorf("%s: renewed: %t", name, got != old)
		}
		if must(r.ca.Certify(got, r.id, r.key, r.now)) != got {
			t.Errorf("%s: the next hook renews it again", name)
		}
	}
}

func TestACertificateWithAWrongSignatureIsReplaced(t *testing.T) {
	ca, key := must(pki.NewAuthority("ca", birth())), newKey()
	block, _ := pem.Decode([]byte(must(ca.Certify("", identity(), key, birth()))))
	block.Bytes[len(block.Bytes)-1]++
	damaged := pki.PEM(pem.EncodeToMemory(block))
	must(damaged.Certificate())
	if must(ca.Certify(damaged, identity(), key, birth())) == damaged {
		t.Error("it is kept")
	}
}

func TestEnsureRenewsWithTheSamePrivateKey(t *testing.T) {
	ca, dir := must(pki.NewAuthority("ca", birth())), t.TempDir()
	files := pki.Files{CA: dir + "/ca.crt", Cert: dir + "/a.crt", Key: dir + "/a.key"}
	ensure := func(now time.Time) (cert, key pki.PEM) {
		if err := ca.Ensure(files.Cert, files.Key, identity(), now); err != nil {
			t.Fatal(err)
		}
		return must(pki.Read(files.Cert)), must(pki.Read(files.Key))
	}
	cert, key := ensure(birth())
	if err := os.Chmod(files.Key, disk.Public); err != nil {
		t.Fatal(err)
	}
	renewed, _ := ensure(birth().Add(pki.Life))
	if renewed == cert || !disk.Holds(files.Key, []byte(key), disk.Private) || !pki.Certifies(renewed, files.Key) || pki.Certifies(ca.Cert, files.Key) {
		t.Error("want a new certificate for the old key, which only root reads")
	}
	for content, loads := range map[pki.PEM]bool{ca.Cert: true, "<html>": false} {
		if err := disk.Write(files.CA, []byte(content), disk.Public); err != nil {
			t.Fatal(err)
		}
		if _, err := files.TLS(); (err == nil) != loads {
			t.Errorf("with the CA %.20q: %v", content, err)
		}
	}
}

func TestRequestLastsAsLongAsItsKey(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.key")
	request := must(pki.EnsureRequest(path))
	if must(pki.EnsureRequest(path)) != request {
		t.Error("the request changes from hook to hook")
	}
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	if anew := must(must(pki.EnsureRequest(path)).Request()); !pki.SamePublic(must(pki.EnsureKey(path)).Public(), anew.PublicKey) {
		t.Error("the request is for the lost key")
	}

	block, _ := pem.Decode([]byte(request))
	block.Bytes[len(block.Bytes)-1]++
	for _, bad := range []pki.PEM{pki.PEM(pem.EncodeToMemory(block)), must(pki.NewKey()), ""} {
		if _, err := must(pki.NewAuthority("ca", time.Now())).Sign("", pki.Identity{Name: "a"}, bad, time.Now()); err == nil {
			t.Errorf("%.30q passes for a signed request", bad)
		}
	}
}

func TestCheckExpiry(t *testing.T) {
	ca := must(pki.NewAuthority("ca", birth()))
	leaf := must(ca.Certify("", identity(), newKey(), birth()))
	for _, test := range []struct {
		cert  pki.PEM
		age   time.Duration
		code  reason.Code
		level reason.Level
	}{
		{cert: leaf, age: pki.RenewAfter + time.Hour},
		{leaf, pki.RenewAfter + 2*day, pki.CodeCertificateExpiring, reason.LevelNote},
		{leaf, pki.Life - 29*day, pki.CodeCertificateExpiring, reason.LevelBlocked},
		{cert: ca.Cert, age: pki.AuthorityLife - pki.Life - day},
		{ca.Cert, pki.AuthorityLife - 300*day, pki.CodeAuthorityExpiring, reason.LevelNote},
		{ca.Cert, pki.AuthorityLife + day, pki.CodeAuthorityExpiring, reason.LevelBlocked},
	} {
		var got reason.Reason
		if cause := reason.Of(pki.CheckExpiry("node's certificate", test.cert, birth().Add(test.age))); cause != nil {
			got = *cause
		}
		if got.Code != test.code || got.Level != test.level || got.Line() != got.Error() {
			t.Errorf("at %d days: got %+v, want %s at level %s, uncut", test.age/day, got, test.code, test.level)
		}
	}
}
