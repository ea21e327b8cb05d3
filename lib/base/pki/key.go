package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"strings"
)

// NewKey makes a private key.
func NewKey() (PEM, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return encode("EC PRIVATE KEY", der), err
}

// Key parses p as a private key.
func (p PEM) Key() (crypto.Signer, error) {
	if key, err := parse(p, "RSA PRIVATE KEY", x509.ParsePKCS1PrivateKey); err == nil {
		return key, nil
	}
	if key, err := parse(p, "PRIVATE KEY", x509.ParsePKCS8PrivateKey); err == nil {
		if signer, signs := key.(crypto.Signer); signs {
			return signer, nil
		}
	}
	key, err := parse(p, "EC PRIVATE KEY", x509.ParseECPrivateKey)
	if err != nil {
		return nil, err
	}
	return key, nil
}

// Keys splits p into its private keys.
func (p PEM) Keys() (keys []PEM) {
	for block, rest := pem.Decode([]byte(p)); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			keys = append(keys, encode(block.Type, block.Bytes))
		}
	}
	return keys
}

// KeyID returns the name that Kubernetes gives the private key p in the tokens that it signs, or "" if p is none.
func (p PEM) KeyID() string {
	key, err := p.Key()
	if err != nil {
		return ""
	}
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return ""
	}
	sum := sha256.Sum256(der)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// SamePublic reports whether two public keys are one.
func SamePublic(a, b crypto.PublicKey) bool {
	key, ok := a.(interface{ Equal(crypto.PublicKey) bool })
	return ok && key.Equal(b)
}

// SameKey reports whether two certificates are for one key.
func SameKey(a, b PEM) bool {
	first, firstErr := a.Certificate()
	second, secondErr := b.Certificate()
	return firstErr == nil && secondErr == nil && SamePublic(first.PublicKey, second.PublicKey)
}
