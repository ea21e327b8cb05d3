package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"leadline/lib/base/reason"
	"leadline/lib/juju"
)

// The master has no etcd client, so it asks over its relation. Every member that
// serves takes a snapshot, and the first to answer is enough.
const (
	snapshotRequestKey juju.Key[RollID]         = "snapshot-request"
	snapshotAnswerKey  juju.Key[snapshotAnswer] = "snapshot"
)

// CodeNoSnapshot is a roll that waits for its snapshot.
const CodeNoSnapshot reason.Code = "upgrade-snapshot"

type snapshotAnswer struct {
	Roll    RollID `json:"roll"`
	Path    string `json:"path,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// NoSnapshot is the reason of a roll whose snapshot has failed.
func NoSnapshot(why string) *reason.Reason {
	return reason.Blocked(CodeNoSnapshot, "no snapshot before the upgrade: %s", why).
		WithDetail("%s\nMend that, or run pause-upgrade and then upgrade-cluster snapshot=false.", why)
}

// AskSnapshot is a master's Upgrader.Snapshot.
func AskSnapshot(ctx context.Context, etcd juju.Relation, id RollID) (string, error) {
	if etcd.ID == "" {
		return "", NoSnapshot("the etcd relation is missing")
	}
	answers, err := snapshotAnswerKey.ReadAll(ctx, etcd)
	var failure *reason.Reason
	for _, answer := range answers {
		switch a := answer.Value; {
		case a.Roll != id:
		case a.Failure == "":
			return fmt.Sprintf("%s on %s", a.Path, answer.Unit), WithdrawRequest(ctx, etcd)
		default:
			failure = NoSnapshot(fmt.Sprintf("%s: %s", answer.Unit, a.Failure))
		}
	}
	return "", cmp.Or(err, snapshotRequestKey.Write(ctx, etcd.Mine(), id), failure.Err(),
		reason.Working(CodeNoSnapshot, "upgrading: etcd is taking a snapshot").Err())
}

// WithdrawRequest is a master's Upgrader.Withdraw.
func WithdrawRequest(ctx context.Context, etcd juju.Relation) error {
	if etcd.ID == "" {
		return nil
	}
	return snapshotRequestKey.Clear(ctx, etcd.Mine())
}

// AnswerSnapshots has take save one snapshot for each roll that a client asks about.
func AnswerSnapshots(ctx context.Context, clients []juju.Relation, take func(context.Context) (path string, err error)) error {
	var failure *reason.Reason
	for _, client := range clients {
		requests, requestsErr := snapshotRequestKey.ReadAll(ctx, client)
		answer, _, answerErr := snapshotAnswerKey.Recall(ctx, client.Mine())
		if err := errors.Join(requestsErr, answerErr); err != nil {
			return err
		}
		if len(requests) == 0 {
			continue
		}
		id := slices.MaxFunc(requests, func(a, b juju.From[RollID]) int { return cmp.Compare(a.Value, b.Value) }).Value
		if answer.Roll >= id && answer.Failure == "" {
			continue
		}
		path, err := take(ctx)
		if answer = (snapshotAnswer{Roll: id, Path: path}); err != nil {
			answer.Failure, failure = err.Error(), NoSnapshot(err.Error())
		}
		if err := snapshotAnswerKey.Write(ctx, client.Mine(), answer); err != nil {
			return err
		}
	}
	return failure.Err()
}
