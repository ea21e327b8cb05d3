// Package pki makes the cluster's keys and certificates. Keys are ECDSA P-256,
// made on the machine that uses them; only requests and certificates travel.
package pki

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"leadline/lib/base/disk"
)

// PEM is a key, a certificate or a request in PEM form.
type PEM string

func encode(kind string, der []byte) PEM {
	return PEM(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func parse[T any](p PEM, kind string, parser func([]byte) (T, error)) (T, error) {
	block, _ := pem.Decode([]byte(p))
	if block == nil || block.Type != kind {
		var none T
		return none, fmt.Errorf("not a PEM %s", kind)
	}
	return parser(block.Bytes)
}

// Certificate parses the first certificate in p.
func (p PEM) Certificate() (*x509.Certificate, error) {
	return parse(p, "CERTIFICATE", x509.ParseCertificate)
}

// Key parses p as a private key.
func (p PEM) Key() (*ecdsa.PrivateKey, error) {
	return parse(p, "EC PRIVATE KEY", x509.ParseECPrivateKey)
}

// Request parses p as a certificate request. Its signature is left for Authority.Sign to check.
func (p PEM) Request() (*x509.CertificateRequest, error) {
	return parse(p, "CERTIFICATE REQUEST", x509.ParseCertificateRequest)
}

// NewKey makes a private key.
func NewKey() (PEM, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return encode("EC PRIVATE KEY", der), err
}

// Read returns the content of a PEM file, and "" if there is no such file.
func Read(path string) (PEM, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return PEM(data), err
}

// EnsureKey returns the key at path, which it makes if there is none that can be used.
func EnsureKey(path string) (*ecdsa.PrivateKey, error) {
	key, err := Read(path)
	if err != nil {
		return nil, err
	}
	if _, unusable := key.Key(); unusable != nil {
		if key, err = NewKey(); err != nil {
			return nil, err
		}
	}
	if err := disk.Write(path, []byte(key), disk.Private); err != nil {
		return nil, err
	}
	return key.Key()
}

// EnsureRequest returns a certificate request for the key at keyPath. It is
// kept beside the key, since a new signature would look like a new request.
func EnsureRequest(keyPath string) (PEM, error) {
	key, err := EnsureKey(keyPath)
	if err != nil {
		return "", err
	}
	path := keyPath + ".csr"
	request, err := Read(path)
	if err != nil {
		return "", err
	}
	if parsed, err := request.Request(); err == nil && key.PublicKey.Equal(parsed.PublicKey) {
		return request, nil
	}
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	if err != nil {
		return "", err
	}
	request = encode("CERTIFICATE REQUEST", der)
	return request, disk.Write(path, []byte(request), disk.Private)
}

// Certifies reports whether cert is for the key at keyPath.
func Certifies(cert PEM, keyPath string) bool {
	keyPEM, err := Read(keyPath)
	if err != nil {
		return false
	}
	key, keyErr := keyPEM.Key()
	parsed, certErr := cert.Certificate()
	return keyErr == nil && certErr == nil && key.PublicKey.Equal(parsed.PublicKey)
}

// SameKey reports whether two certificates are for one key.
func SameKey(a, b PEM) bool {
	first, firstErr := a.Certificate()
	second, secondErr := b.Certificate()
	return firstErr == nil && secondErr == nil && bytes.Equal(first.RawSubjectPublicKeyInfo, second.RawSubjectPublicKeyInfo)
}
