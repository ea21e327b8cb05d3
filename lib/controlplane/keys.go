// Package controlplane describes a master's keys, certificates and programs.
package controlplane

import (
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"leadline/lib/base/pki"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/machine/podnet"
)

// PeerEndpoint is the name of the masters' peer relation.
const PeerEndpoint = "cluster"

const (
	// KeysSecret holds the Keys. There is only ever one.
	KeysSecret juju.Secret[Keys] = "cluster-keys"
	// CredentialsSecret holds the part of them that workers may read.
	CredentialsSecret juju.Secret[control.Credentials] = "node-credentials"
	// SharedKey is in the masters' application data among their peers.
	SharedKey juju.Key[Shared] = "shared"
)

// Keys are all that makes a cluster itself, apart from etcd's data.
type Keys struct {
	// ID is read through ClusterID.
	ID         string           `json:"id,omitempty"`
	Identity   control.Identity `json:"identity"`
	CA         pki.Trust        `json:"ca"`
	FrontProxy pki.Trust        `json:"front-proxy"`
	// ServiceAccount signs tokens. During a rotation, those of OtherServiceAccount count too.
	ServiceAccount      pki.PEM `json:"service-account"`
	OtherServiceAccount pki.PEM `json:"other-service-account,omitempty"`
	// Encryption is the first key of Secrets at rest, in base64, and each rotation adds one to
	// LaterEncryption. None is ever dropped, since snapshots need them.
	Encryption      string              `json:"encryption"`
	LaterEncryption []string            `json:"later-encryption,omitempty"`
	Credentials     control.Credentials `json:"credentials"`
	Rotations       Rotations           `json:"rotations,omitzero"`
}

// Shared is what the leading master tells the others.
type Shared struct {
	// Founded wakes them once the Keys exist.
	Founded bool `json:"founded,omitempty"`
	// Epoch counts the times that all certificates were rotated.
	Epoch int `json:"epoch,omitempty"`
	// Step is that of the Keys' Rotations, and wakes them for it.
	Step int `json:"step,omitempty"`
	// KeysExported is whether an export holds the present keys, and ExportStale whether the last one does not.
	KeysExported bool `json:"keys-exported,omitempty"`
	ExportStale  bool `json:"export-stale,omitempty"`
	// ExportOf is when the last rotation began that the export holds.
	ExportOf time.Time `json:"export-of,omitzero"`
	// CloudController is whether there may be one to take away.
	CloudController bool `json:"cloud-controller,omitempty"`
	// Tunnels are those that the nodes are to run.
	Tunnels podnet.Tunnels `json:"tunnels,omitzero"`
}

// Following returns what the peers are to be told of the keys.
func (s Shared) Following(keys Keys) Shared {
	s.Founded, s.Step = true, keys.Rotations.Step
	if s.KeysExported && !s.ExportOf.Equal(keys.Rotations.Began) {
		s.KeysExported, s.ExportStale = false, true
	}
	return s
}

// NewKeys founds a cluster.
func NewKeys(identity control.Identity, now time.Time) (Keys, error) {
	ca, caErr := pki.NewAuthority(identity.Name, now)
	frontProxy, proxyErr := pki.NewAuthority("front-proxy", now)
	serviceAccount, keyErr := pki.NewKey()
	// A bootstrap token is six characters, a dot, and sixteen.
	token := strings.ToLower(rand.Text()[:6] + "." + rand.Text()[:16])
	return Keys{
		ID: strings.ToLower(rand.Text()), Identity: identity, CA: pki.Trust{Authority: ca}, FrontProxy: pki.Trust{Authority: frontProxy},
		ServiceAccount: serviceAccount,
		Encryption:     newEncryptionKey(),
		Credentials:    control.Credentials{Token: token, ProbeKey: rand.Text()},
	}, errors.Join(caErr, proxyErr, keyErr)
}

// Validate implements the check that stored.Decode runs.
func (k Keys) Validate() error {
	if k.Encryption == "" || !k.Identity.PodRange.IsValid() || !k.Identity.ServiceRange.IsValid() {
		return errors.New("no encryption key, or no ranges")
	}
	_, err := k.ServiceAccount.Key()
	return errors.Join(k.CA.Validate(), k.FrontProxy.Validate(), err)
}
