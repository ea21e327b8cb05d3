// Package inventory lists a unit's certificates, keys and programs. It holds nothing secret.
package inventory

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"leadline/lib/base/display"
	"leadline/lib/base/layout"
	"leadline/lib/base/pki"
)

// Kind is what an Item is.
type Kind string

// The kinds.
const (
	Authority   Kind = "ca"
	Certificate Kind = "certificate"
	Key         Kind = "key"
)

// Item is a certificate or a key. A key has no issuer and no end.
type Item struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Subject is whom a certificate names, or what sort of key it is.
	Subject string    `json:"subject"`
	Issuer  string    `json:"issuer,omitempty"`
	Starts  time.Time `json:"starts,omitzero"`
	Ends    time.Time `json:"ends,omitzero"`
	// ID begins a certificate's SHA-256 fingerprint, or the ID of a key.
	ID string `json:"id,omitempty"`
}

// EndsSoon reports whether one that should have been renewed is in the last tenth of its life, with less than a month left.
func (i Item) EndsSoon(now time.Time) bool {
	const month = 30 * 24 * time.Hour
	return !i.Starts.IsZero() && i.Ends.Sub(now) < min(month, i.Ends.Sub(i.Starts)/10)
}

// Program is one that a unit has installed.
type Program struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// Inventory is one unit's.
type Inventory struct {
	Items    []Item    `json:"items"`
	Programs []Program `json:"programs"`
}

// Of describes a certificate.
func Of(name string, cert *x509.Certificate) Item {
	item := Item{
		Name: name, Kind: Certificate, Subject: cert.Subject.CommonName, Issuer: nameOf(cert.Issuer),
		Starts: cert.NotBefore.UTC(), Ends: cert.NotAfter.UTC(), ID: fmt.Sprintf("%.6x", sha256.Sum256(cert.Raw)),
	}
	if cert.IsCA {
		item.Kind, item.Subject = Authority, nameOf(cert.Subject)
	}
	return item
}

// nameOf tells a CA from those that it has replaced.
func nameOf(ca pkix.Name) string {
	if ca.SerialNumber != "" {
		return ca.CommonName + " #" + ca.SerialNumber
	}
	return cmp.Or(ca.CommonName, ca.String())
}

// Certificates returns each one in a unit's files once. A file that cannot be read is left out, and the next hook mends it.
func Certificates(paths layout.Paths) (items []Item) {
	for name, content := range files(paths.Cert("*")) {
		certs, _ := content.Certificates()
		for i, cert := range certs {
			item := Of(name, cert)
			if i > 0 && !certs[0].IsCA {
				item.Name = "chain"
			}
			if known := slices.IndexFunc(items, func(other Item) bool { return other.ID == item.ID }); known < 0 {
				items = append(items, item)
			} else if items[known].Name == "chain" {
				items[known].Name = item.Name
			}
		}
	}
	return items
}

// Keys returns the private keys in a unit's files.
func Keys(paths layout.Paths) (items []Item) {
	for name, content := range files(paths.Key("*")) {
		items = append(items, KeysIn(name, content)...)
	}
	return items
}

// KeysIn describes the private keys in some text.
func KeysIn(name string, content pki.PEM) (items []Item) {
	for _, text := range content.Keys() {
		item := Item{Name: name, Kind: Key, ID: fmt.Sprintf("%.12s", text.KeyID())}
		switch key, _ := text.Key(); key := key.(type) {
		case *ecdsa.PrivateKey:
			item.Subject = "ECDSA " + key.Params().Name
		case *rsa.PrivateKey:
			item.Subject = fmt.Sprint("RSA ", key.N.BitLen())
		}
		items = append(items, item)
	}
	return items
}

// files yields the PEM files that match a pattern, by their names without folder or ending.
func files(pattern string) iter.Seq2[string, pki.PEM] {
	return func(yield func(string, pki.PEM) bool) {
		paths, _ := filepath.Glob(pattern) // The pattern is well formed.
		for _, path := range paths {
			content, _ := pki.Read(path)
			if !yield(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), content) {
				return
			}
		}
	}
}

// Table returns the items for people, those that end first on top.
func Table(items []Item) string {
	table := display.Table{Columns()}
	for _, item := range slices.SortedStableFunc(slices.Values(items), ByEnd) {
		table.Add(item.Cells()...)
	}
	return table.String()
}

// Columns returns the head of a Table.
func Columns() []string { return []string{"NAME", "KIND", "SUBJECT", "ISSUER", "ENDS", "ID"} }

// Cells returns the item's row in a Table.
func (i Item) Cells() []string {
	ends := "-"
	if !i.Ends.IsZero() {
		ends = i.Ends.Format(time.DateOnly)
	}
	return []string{i.Name, string(i.Kind), cmp.Or(i.Subject, "-"), cmp.Or(i.Issuer, "-"), ends, cmp.Or(i.ID, "-")}
}

// ByEnd orders items by the day on which they end, with those that never do last.
func ByEnd(a, b Item) int {
	const day = 24 * time.Hour
	never := time.Unix(1<<40, 0)
	return cmp.Or(a.Ends, never).Truncate(day).Compare(cmp.Or(b.Ends, never).Truncate(day))
}

// HandedOut describes a certificate that a person holds. It reports false if the CA with that digest no longer counts.
func HandedOut(name, subject string, ends time.Time, trust pki.Trust, issuerDigest string) (Item, bool) {
	issuer := trust.Issuer(issuerDigest)
	if issuer == nil {
		return Item{}, false
	}
	return Item{Name: name, Kind: Certificate, Subject: subject, Issuer: nameOf(issuer.Subject), Ends: ends.UTC()}, true
}
