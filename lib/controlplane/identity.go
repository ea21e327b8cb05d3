package controlplane

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"leadline/lib/base/stored"
	"leadline/lib/controlplane/ownership"
	"leadline/lib/interfaces/escrow"
	"leadline/lib/juju"
)

// The secrets through which the keys travel to those who keep a copy.
const (
	plainDeposit  juju.Secret[escrow.Parcel] = "keys-deposit"
	sealedDeposit juju.Secret[escrow.Parcel] = "sealed-keys-deposit"
)

// ClusterID returns the cluster's identity. Keys that were stored without one get
// it from the encryption key, so that they and every export of them agree.
func (k Keys) ClusterID() string { return cmp.Or(k.ID, k.derive("identity")[:26]) }

func (k Keys) derive(purpose string) string {
	sum := sha256.Sum256([]byte(purpose + " " + k.Encryption))
	return hex.EncodeToString(sum[:])
}

// Mark returns what the cluster's data carries.
func (k Keys) Mark() ownership.Mark {
	mark := ownership.Mark{ID: k.ClusterID(), Name: k.Identity.Name, Passphrase: cmp.Or(k.Rotations.Passphrase, k.derive("deposit")), Rotated: k.Rotations.Began}
	if later := k.LaterEncryption; len(later) > 0 {
		mark.NewestKey = keyName(later[len(later)-1])
	}
	return mark
}

// Owner returns what the cluster's data is known by.
func (k Keys) Owner() ownership.Cluster {
	tokenID, _, _ := strings.Cut(k.Credentials.Token, ".")
	return ownership.Cluster{ID: k.ClusterID(), CA: k.CA.Cert, TokenID: tokenID}
}

// edition names a parcel. Each step makes another, so that masters who come later go on from there.
func (k Keys) edition() string {
	if k.Rotations.Step == 0 {
		return k.ClusterID()
	}
	return fmt.Sprintf("%s/%d/%d", k.ClusterID(), k.Rotations.Began.Unix(), k.Rotations.Step)
}

// Deposit returns the keys for etcd to keep, which can read and write all else already.
func (k Keys) Deposit() escrow.Deposit {
	return escrow.Deposit{Secret: plainDeposit, Cluster: k.edition(), Pack: func() (string, error) {
		data, err := stored.Encode(k)
		return string(data), err
	}}
}

// SealedDeposit returns them for workers to keep, under the passphrase in the Mark, which no worker can read.
func (k Keys) SealedDeposit() escrow.Deposit {
	const workFactor = 1 // The passphrase has 256 bits.
	return escrow.Deposit{Secret: sealedDeposit, Cluster: k.edition(), Pack: func() (string, error) { return k.seal(k.Mark().Passphrase, workFactor) }}
}

// Unpack returns the keys in a parcel of either kind. A sealed one opens only with its cluster's mark.
func Unpack(parcel escrow.Parcel, mark ownership.Mark) (Keys, error) {
	if stored.Wraps(parcel.Content) {
		return stored.Decode[Keys]("the copy of the keys", []byte(parcel.Content))
	}
	return Import(parcel.Content, mark.Passphrase)
}
