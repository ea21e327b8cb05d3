// Package ownership tells whose data an etcd holds, so that no API server runs
// on data that is empty when it should not be, or that is another cluster's.
package ownership

import (
	"context"
	"strings"
	"time"

	"leadline/lib/base/pki"
	"leadline/lib/base/stored"
	"leadline/lib/node/enrol"
)

const (
	// MarkKey lies among Kubernetes' own keys, so that whatever copies or deletes those takes it along.
	MarkKey = "/registry/leadline-identity"
	// inUseKey is among the first that any API server writes.
	inUseKey = "/registry/namespaces/kube-system"
	// These two tell whose unmarked data is. Each is repaired if deleted, and neither is written before the API is ready.
	tokenKey = "/registry/secrets/kube-system/bootstrap-token-"
	caKey    = "/registry/configmaps/" + enrol.Namespace + "/kube-root-ca.crt"
)

// Mark is a cluster's identity, as its data carries it.
type Mark struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Passphrase opens the copy of the keys that the workers may keep. It opens nothing that is in etcd.
	Passphrase string `json:"passphrase"`
	// Rotated is when the last rotation began, and NewestKey names the last encryption key that one brought.
	Rotated   time.Time `json:"rotated,omitzero"`
	NewestKey string    `json:"newest-key,omitempty"`
}

// Write marks the data.
func (m Mark) Write(ctx context.Context, store Store) error {
	data, err := stored.Encode(m)
	if err != nil {
		return err
	}
	return store.Put(ctx, MarkKey, string(data))
}

// ReadMark returns the zero Mark for data that has none, or a damaged one.
func ReadMark(ctx context.Context, store Store) (Mark, error) {
	text, err := store.Get(ctx, MarkKey)
	if err != nil || text == "" {
		return Mark{}, err
	}
	mark, err := stored.Decode[Mark]("etcd's key "+MarkKey, []byte(text))
	if stored.Damaged(err) {
		return Mark{}, nil
	}
	return mark, err
}

// InUse reports whether an API server has run on the data.
func InUse(ctx context.Context, store Store) (bool, error) {
	value, err := store.Get(ctx, inUseKey)
	return value != "", err
}

// Cluster is what a cluster's data is known by. None of it is secret.
type Cluster struct {
	ID string `json:"id"`
	// CA and TokenID identify data from before there were marks, such as an old snapshot.
	CA      pki.PEM `json:"ca"`
	TokenID string  `json:"token-id"`
}

// Verdict is whose the data is.
type Verdict int

// The verdicts.
const (
	Unknown Verdict = iota
	// Own is data with the cluster's mark, and Unmarked the cluster's data without it.
	Own
	Unmarked
	// Empty is data on which no API server has run, and which was not marked for this cluster.
	Empty
	// Foreign is another cluster's data.
	Foreign
)

// Ours reports whether the cluster's API server may run on the data.
func (v Verdict) Ours() bool { return v == Own || v == Unmarked }

// Wrong reports whether it is known that it may not.
func (v Verdict) Wrong() bool { return v == Empty || v == Foreign }

// Judge says whose the data is, and returns its mark. With an error the verdict is Unknown.
func (c Cluster) Judge(ctx context.Context, store Store) (Verdict, Mark, error) {
	mark, err := ReadMark(ctx, store)
	if err != nil {
		return Unknown, mark, err
	}
	if mark.ID == c.ID {
		return Own, mark, nil
	}
	switch inUse, err := InUse(ctx, store); {
	case err != nil:
		return Unknown, mark, err
	case !inUse:
		return Empty, mark, nil
	case mark.ID != "":
		return Foreign, mark, nil
	}
	token, err := store.Get(ctx, tokenKey+c.TokenID)
	if err != nil {
		return Unknown, mark, err
	}
	switch ca, err := store.Get(ctx, caKey); {
	case err != nil:
		return Unknown, mark, err
	case token != "" || strings.Contains(ca, strings.TrimSpace(string(c.CA))):
		return Unmarked, mark, nil
	}
	return Foreign, mark, nil
}
