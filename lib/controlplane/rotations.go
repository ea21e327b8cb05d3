package controlplane

import (
	"cmp"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"leadline/lib/base/pki"
	"leadline/lib/base/rotation"
)

// TokenGrace is the least for which an old service-account key counts. A kubelet that restarts
// writes new tokens for its pods, and client-go reads that file again within a minute.
const TokenGrace = 2 * time.Minute

// Rotations is how far the replacing of the Keys has come. The two courses share their steps.
type Rotations struct {
	Step int `json:"step,omitempty"`
	// CA is the course of both CAs, and Keys that of the service-account key and the encryption key.
	CA   rotation.Course `json:"ca,omitzero"`
	Keys rotation.Course `json:"keys,omitzero"`
	// Began is when the last one did. It brought a new Passphrase for the workers' copy, so that the old keys do not open that.
	Began      time.Time `json:"began,omitzero"`
	Passphrase string    `json:"passphrase,omitempty"`
	// Dropped is when the last unit let go of an old CA, and StalePods is set while pods from before that may run.
	Dropped   time.Time `json:"dropped,omitzero"`
	StalePods bool      `json:"stale-pods,omitempty"`
}

// After reports whether these have come further than others of the same cluster.
func (r Rotations) After(other Rotations) bool {
	return cmp.Or(r.Began.Compare(other.Began), cmp.Compare(r.Step, other.Step)) > 0
}

// Current returns the course that units are at work on, and what it replaces. It is not Running if there is none.
func (r Rotations) Current() (course rotation.Course, what string) {
	busy := func(c rotation.Course) bool { return c.Running() && !c.Resting() }
	switch {
	case busy(r.CA) && busy(r.Keys) && r.CA.Phase == r.Keys.Phase:
		return r.CA, "the CA and the keys"
	case busy(r.CA):
		return r.CA, "the CA"
	case busy(r.Keys):
		return r.Keys, "the keys"
	}
	return rotation.Course{}, ""
}

// RotateCA returns the keys with a rotation of the CAs begun.
func (k Keys) RotateCA(grace time.Duration, now time.Time) (Keys, error) {
	return k.begun(now).follow(rotation.Begin(grace), k.Rotations.Keys, now)
}

// RotateKeys returns them with a rotation of the service-account key and the encryption key begun.
func (k Keys) RotateKeys(grace time.Duration, now time.Time) (Keys, error) {
	return k.begun(now).follow(k.Rotations.CA, rotation.Begin(max(grace, TokenGrace)), now)
}

func (k Keys) begun(now time.Time) Keys {
	k.Rotations.Began, k.Rotations.Passphrase = now.UTC(), rand.Text()+rand.Text()
	return k
}

// Advance returns the keys as they are to be once every unit has taken the step.
func (k Keys) Advance(now time.Time) (Keys, error) {
	if k.Rotations.CA.Phase == rotation.Drop {
		k.Rotations.Dropped, k.Rotations.StalePods = now.UTC().Truncate(time.Second), true
	}
	return k.follow(k.Rotations.CA.Next(now), k.Rotations.Keys.Next(now), now)
}

// follow changes the keys for each course that enters a phase, and counts one step for both.
func (k Keys) follow(ca, keys rotation.Course, now time.Time) (Keys, error) {
	var caErr, proxyErr, keyErr error
	before := k.Rotations
	k.Rotations.CA, k.Rotations.Keys = ca, keys
	if ca.Enters(before.CA) {
		k.Rotations.Step = before.Step + 1
		k.CA, caErr = k.CA.Enter(ca.Phase, now)
		k.FrontProxy, proxyErr = k.FrontProxy.Enter(ca.Phase, now)
	}
	if keys.Enters(before.Keys) {
		k.Rotations.Step = before.Step + 1
		switch keys.Phase {
		case rotation.Trust:
			k.OtherServiceAccount, keyErr = pki.NewKey()
			k.LaterEncryption = append(slices.Clone(k.LaterEncryption), newEncryptionKey())
		case rotation.Reissue:
			k.ServiceAccount, k.OtherServiceAccount = k.OtherServiceAccount, k.ServiceAccount
		case rotation.Drop:
			k.OtherServiceAccount = ""
		}
	}
	return k, errors.Join(caErr, proxyErr, keyErr)
}

// Accepts reports whether a token still counts, by the ID of the key that signed it. One with no ID is the first key's.
func (k Keys) Accepts(keyID string) bool {
	if keyID == "" {
		return k.WritingKey() == 1 || k.WritingKey() == 2 && k.Rotations.Keys.Phase == rotation.Reissue
	}
	return keyID == k.ServiceAccount.KeyID() || keyID == k.OtherServiceAccount.KeyID()
}
