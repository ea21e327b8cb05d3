// Package escrow keeps a cluster's keys in the model after its masters have gone.
//
// Juju deletes a secret with the application that owns it. So the masters deposit
// a parcel with a related application, whose leader copies it into a secret of its
// own and hands it to the masters that come after. It never touches the holder's disk.
//
// An application in another model holds nothing: Juju passes secrets only from an offer to its
// consumer, so a parcel could not go both ways.
package escrow

import (
	"context"

	"leadline/lib/juju"
)

// Parcel is what a holder keeps for one cluster, without looking inside.
type Parcel struct {
	// Cluster is the cluster's ID, and after a slash whatever tells later keys from earlier ones.
	Cluster string `json:"cluster"`
	Content string `json:"content"`
}

// slip names a parcel, and the secret that holds it if the reader may have it.
type slip struct {
	Cluster string        `json:"cluster"`
	Secret  juju.SecretID `json:"secret,omitempty"`
}

// request is the masters' side: a parcel to keep or, with none, a wish for those that are kept.
type request struct {
	Deposit slip `json:"deposit,omitzero"`
}

// receipt is the holder's answer to a request.
type receipt struct {
	For  request `json:"for"`
	Kept []slip  `json:"kept,omitempty"`
}

// Both are in application data.
const (
	requestKey juju.Key[request] = "escrow-request"
	receiptKey juju.Key[receipt] = "escrow-receipt"
)

// theirs reads a value of the application on the other side.
func theirs[T any](ctx context.Context, key juju.Key[T], relation juju.Relation) (value T, found bool, err error) {
	application, err := relation.RemoteApplication(ctx)
	if err != nil {
		return value, false, err
	}
	return key.Read(ctx, relation.Application(application))
}
