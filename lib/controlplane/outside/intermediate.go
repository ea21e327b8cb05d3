package outside

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"leadline/lib/base/options"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
)

// ParseIntermediate reads the fields of the secret that holds a CA.
func ParseIntermediate(fields map[string]string) (pki.Authority, error) {
	const certificateField, chainField, keyField = "certificate", "ca-chain", "private-key"
	if strings.Contains(fields[keyField], "ENCRYPTED") {
		return pki.Authority{}, fmt.Errorf("its %s has a passphrase: decrypt it with openssl pkey", keyField)
	}
	keyText := tidy(fields[keyField])
	key, err := keyText.Key()
	if err != nil {
		return pki.Authority{}, fmt.Errorf("its field %s holds no PEM key", keyField)
	}
	certs, err := tidy(fields[certificateField] + "\n" + fields[chainField]).Certificates()
	if err != nil {
		return pki.Authority{}, fmt.Errorf("its field %s: %w", certificateField, err)
	}
	i := slices.IndexFunc(certs, func(cert *x509.Certificate) bool { return pki.SamePublic(key.Public(), cert.PublicKey) })
	switch {
	case i < 0:
		return pki.Authority{}, fmt.Errorf("its %s is not the key of its %s", keyField, certificateField)
	case !certs[i].IsCA:
		return pki.Authority{}, fmt.Errorf("its %s is not a CA's", certificateField)
	}
	return pki.Authority{Cert: pki.Encode(certs[i]), Key: keyText, Chain: pki.Encode(certs...)}, nil
}

// tidy takes away what an editor or a paste puts around the lines.
func tidy(text string) (clean pki.PEM) {
	for line := range strings.Lines(options.Text([]byte(text))) {
		clean += pki.PEM(options.Trim(line) + "\n")
	}
	return clean
}

// Sign keeps the certificate current with a CA whose key is at hand.
func (c Certificate) Sign(ca pki.Authority, epoch int) error {
	key, err := pki.EnsureRSAKey(c.Paths.Key(own))
	if err != nil {
		return err
	}
	held, err := pki.Read(c.Paths.Cert(own))
	if err != nil {
		return err
	}
	issued, err := ca.Certify(held, c.identity(strconv.Itoa(epoch)), key.Public(), c.Now)
	if err == nil {
		err = c.take(issued, "")
	}
	if err != nil {
		return reason.Blocked(CodeUnusable, "the CA in %s cannot vouch for %s: %v", Option, c.Names[0], err).WithDetail("%v", err)
	}
	return nil
}

// Option names the secret with that CA.
const Option = "api-ca"
