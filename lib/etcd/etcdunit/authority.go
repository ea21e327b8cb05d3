package etcdunit

import (
	"cmp"
	"errors"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/pki"
	"leadline/lib/base/rotation"
)

// Authority is etcd's CA, with how far the replacing of it has come.
type Authority struct {
	pki.Trust
	// Origin is the digest of the first CA, once there has been another.
	Origin   string          `json:"origin,omitempty"`
	Step     int             `json:"step,omitempty"`
	Rotation rotation.Course `json:"rotation,omitzero"`
}

func (a Authority) origin() string { return cmp.Or(a.Origin, a.Cert.Digest()) }

// Follow returns the authority as it is at another point of a rotation.
func (a Authority) Follow(course rotation.Course, now time.Time) (_ Authority, err error) {
	if course.Enters(a.Rotation) {
		a.Origin, a.Step = a.origin(), a.Step+1
		a.Trust, err = a.Enter(course.Phase, now)
	}
	a.Rotation = course
	return a, err
}

func (n Local) originFile() string { return n.Paths.Config("origin") }

// Trust writes what the unit's programs know of the authority.
func (n Local) Trust(a Authority) error {
	return errors.Join(disk.Write(n.originFile(), []byte(a.origin()), disk.Public), disk.Write(n.AdminTLS().CA, []byte(a.Bundle()), disk.Public))
}
