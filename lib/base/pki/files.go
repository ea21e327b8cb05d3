package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"io/fs"
	"os"

	"leadline/lib/base/disk"
)

// Read returns the content of a PEM file, and "" if there is no such file.
func Read(path string) (PEM, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return PEM(data), err
}

// EnsureKey returns the key at path, which it makes if there is none that can be used.
func EnsureKey(path string) (crypto.Signer, error) { return ensureKey(path, NewKey) }

// EnsureRSAKey is EnsureKey for an issuer that may take no other kind, as Vault by default does not.
func EnsureRSAKey(path string) (crypto.Signer, error) {
	return ensureKey(path, func() (PEM, error) {
		key, err := rsa.GenerateKey(rand.Reader, 2048)
		if err != nil {
			return "", err
		}
		return encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)), nil
	})
}

func ensureKey(path string, newKey func() (PEM, error)) (crypto.Signer, error) {
	key, err := Read(path)
	if err != nil {
		return nil, err
	}
	if _, unusable := key.Key(); unusable != nil {
		if key, err = newKey(); err != nil {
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
	if parsed, err := request.Request(); err == nil && SamePublic(key.Public(), parsed.PublicKey) {
		return request, nil
	}
	if request, err = NewRequest(Identity{}, key); err != nil {
		return "", err
	}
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
	return keyErr == nil && certErr == nil && SamePublic(key.Public(), parsed.PublicKey)
}
