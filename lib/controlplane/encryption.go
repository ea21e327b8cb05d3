package controlplane

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"leadline/lib/base/inventory"
	"leadline/lib/base/rotation"
	"leadline/lib/controlplane/ownership"
)

// encryptionConfig takes the keys, of which the first writes. The identity provider reads what was stored in clear.
const encryptionConfig = `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers:
  - secretbox: {keys: [%s]}
  - identity: {}
`

func newEncryptionKey() string {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	return base64.StdEncoding.EncodeToString(key)
}

// encryptionKeys returns them all, oldest first. They are numbered from 1.
func (k Keys) encryptionKeys() []string { return append([]string{k.Encryption}, k.LaterEncryption...) }

// WritingKey returns the number of the key under which Secrets are written.
func (k Keys) WritingKey() int {
	if k.Rotations.Keys.Phase == rotation.Trust {
		return len(k.LaterEncryption)
	}
	return len(k.LaterEncryption) + 1
}

func (k Keys) encryptionConfig() []byte {
	var entries []string
	for i, key := range k.encryptionKeys() {
		entries = append(entries, fmt.Sprintf("{name: key%d, secret: %q}", i+1, key))
	}
	writing := k.WritingKey() - 1
	return fmt.Appendf(nil, encryptionConfig, strings.Join(slices.Concat(entries[writing:], entries[:writing]), ", "))
}

// keyName is what a Mark calls a later encryption key. It gives nothing of the key away.
func keyName(key string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte("name "+key))) }

// Opens reports whether the keys can read all Secrets of the data that has this mark.
func (k Keys) Opens(mark ownership.Mark) bool {
	return mark.NewestKey == "" || slices.ContainsFunc(k.LaterEncryption, func(key string) bool { return keyName(key) == mark.NewestKey })
}

// EncryptionItems describes the encryption keys for an inventory.
func (k Keys) EncryptionItems() (items []inventory.Item) {
	for i := range k.encryptionKeys() {
		use := "reads old Secrets"
		if i+1 == k.WritingKey() {
			use = "writes Secrets"
		}
		items = append(items, inventory.Item{Name: "encryption", Kind: inventory.Key, Subject: "secretbox, " + use, ID: fmt.Sprint("key", i+1)})
	}
	return items
}
