// Package etcdrel is both ends of the `etcd` interface: Canonical's, extended so
// that a requirer which sends a certificate request never has its key sent.
//
// Every etcd unit answers in its own data, the same answer, so that no client
// depends on etcd's Juju leader being up.
package etcdrel

import (
	"errors"
	"net/netip"

	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/base/rotation"
	"leadline/lib/juju"
)

const (
	// RequestKey is in the data of each unit that wants to use etcd.
	RequestKey juju.Key[Request] = "request"
	// OfferKey is in each etcd unit's data.
	OfferKey juju.Key[Offer] = "offer"
	// StepKey is beside a RequestKey once etcd has rotated its CA. It holds the step that the client has taken.
	StepKey juju.Key[rotation.Steps] = "step"
)

// Request is one unit's wish for a client certificate.
type Request struct {
	// CSR is empty from a unit that only says that it will send one.
	CSR  pki.PEM    `json:"csr,omitempty"`
	Addr netip.Addr `json:"address,omitzero"`
	// Epoch is changed to ask for a new certificate.
	Epoch string `json:"epoch,omitempty"`
	// KeysExported is whether an export holds the keys that a snapshot is useless without.
	KeysExported bool `json:"keys-exported,omitempty"`
}

// Validate implements the check that stored.Decode runs.
func (r Request) Validate() error {
	if r.CSR == "" {
		return nil
	}
	_, err := r.CSR.Request()
	return err
}

// Server is one etcd server.
type Server struct {
	Unit juju.UnitName `json:"unit"`
	Addr netip.Addr    `json:"address"`
	// Others are the machine's other addresses.
	Others   []netip.Addr `json:"others,omitempty"`
	Port     uint16       `json:"port"`
	PeerPort uint16       `json:"peer-port"`
}

// URL returns where the member serves clients.
func (m Server) URL() string { return "https://" + netip.AddrPortFrom(m.Addr, m.Port).String() }

// PeerURL returns where the member serves the other members.
func (m Server) PeerURL() string { return "https://" + netip.AddrPortFrom(m.Addr, m.PeerPort).String() }

// Offer is what one etcd unit tells its clients.
type Offer struct {
	// Member is set while the unit is a voting member.
	Member *Server `json:"member,omitempty"`
	// CA holds those that count, and first the one that signs. Step counts the phases of its rotations.
	CA   pki.PEM `json:"ca,omitempty"`
	Step int     `json:"step,omitempty"`
	// Origin is the digest of the first CA, once there has been another.
	Origin string `json:"origin,omitempty"`
	// Certs are for the units that sent a request.
	Certs map[juju.UnitName]pki.PEM `json:"certs,omitempty"`
	// Generation counts the restores and rebuilds that the member's data has seen.
	Generation int `json:"generation,omitempty"`
	// Cause is why the unit does not serve.
	Cause *reason.Reason `json:"cause,omitempty"`
	// Denial is why the certificates do not open Kubernetes' keys. It is the Cause too.
	Denial *reason.Reason `json:"denial,omitempty"`
}

// Validate implements the check that stored.Decode runs.
func (o Offer) Validate() error {
	if o.Member != nil && (!o.Member.Addr.Is4() || o.Member.Port == 0) {
		return errors.New("no IPv4 address, or no port")
	}
	if o.Member == nil && o.CA == "" {
		return nil
	}
	_, err := o.CA.Certificate()
	return err
}
