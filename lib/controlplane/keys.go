// Package controlplane describes a master's keys, certificates and programs.
package controlplane

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"strings"
	"time"

	"leadline/lib/base/pki"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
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
	ID             string           `json:"id,omitempty"`
	Identity       control.Identity `json:"identity"`
	CA             pki.Authority    `json:"ca"`
	FrontProxy     pki.Authority    `json:"front-proxy"`
	ServiceAccount pki.PEM          `json:"service-account"`
	// Encryption is the key of Secrets at rest, in base64.
	Encryption  string              `json:"encryption"`
	Credentials control.Credentials `json:"credentials"`
}

// Shared is what the leading master tells the others.
type Shared struct {
	// Founded wakes them once the Keys exist.
	Founded bool `json:"founded,omitempty"`
	// Epoch counts the times that all certificates were rotated.
	Epoch        int  `json:"epoch,omitempty"`
	KeysExported bool `json:"keys-exported,omitempty"`
	// CloudController is whether there may be one to take away.
	CloudController bool `json:"cloud-controller,omitempty"`
}

// NewKeys founds a cluster.
func NewKeys(identity control.Identity, now time.Time) (Keys, error) {
	ca, caErr := pki.NewAuthority(identity.Name, now)
	frontProxy, proxyErr := pki.NewAuthority("front-proxy", now)
	serviceAccount, keyErr := pki.NewKey()
	encryption := make([]byte, 32)
	_, randErr := rand.Read(encryption)
	// A bootstrap token is six characters, a dot, and sixteen.
	token := strings.ToLower(rand.Text()[:6] + "." + rand.Text()[:16])
	return Keys{
		ID: strings.ToLower(rand.Text()), Identity: identity, CA: ca, FrontProxy: frontProxy, ServiceAccount: serviceAccount,
		Encryption:  base64.StdEncoding.EncodeToString(encryption),
		Credentials: control.Credentials{Token: token, ProbeKey: rand.Text()},
	}, errors.Join(caErr, proxyErr, keyErr, randErr)
}

// Validate implements the check that stored.Decode runs.
func (k Keys) Validate() error {
	if k.Encryption == "" || !k.Identity.PodRange.IsValid() || !k.Identity.ServiceRange.IsValid() {
		return errors.New("no encryption key, or no ranges")
	}
	_, err := k.ServiceAccount.Key()
	return errors.Join(k.CA.Validate(), k.FrontProxy.Validate(), err)
}
