package access

import (
	"cmp"
	"context"
	"slices"
	"time"

	"leadline/lib/base/flags"
	"leadline/lib/base/stored"
	"leadline/lib/juju"
)

const (
	// LedgerKey is in the masters' application data among their peers.
	LedgerKey juju.Key[Ledger] = "access"
	// pendingKey is in each master's own data: what its actions have granted or
	// revoked, until the leader has put that in the ledger.
	pendingKey juju.Key[[]Grant] = "access-pending"
)

// Editor is the ledger as one hook sees it, with what every master has pending.
type Editor struct {
	Ledger
	// Inherited is set in a cluster that has run without a ledger, until it has one.
	Inherited bool
	// Lost is set while the leader has yet to make an unreadable ledger anew.
	Lost bool

	hook    *juju.Hook
	peers   juju.Relation
	now     time.Time
	pending []Grant
}

// Open reads the book. It asks founded, which reports whether the cluster has had
// a leader with its keys, only if there is no ledger. A flags.Usable error comes with a book.
func Open(ctx context.Context, hook *juju.Hook, peers juju.Relation, now time.Time, founded func() (bool, error)) (*Editor, error) {
	b := &Editor{hook: hook, peers: peers, now: now}
	leader, err := hook.IsLeader(ctx)
	if err != nil {
		return nil, err
	}
	ledger, found, err := LedgerKey.Read(ctx, peers.Ours())
	switch {
	case stored.Damaged(err) && leader:
		b.Lost, err = true, nil
	case err == nil && !found:
		b.Inherited, err = founded()
	}
	if err != nil {
		return nil, err
	}
	b.Ledger = ledger
	if b.pending, _, err = pendingKey.Recall(ctx, peers.Mine()); err != nil {
		return nil, err
	}
	b.pending = slices.DeleteFunc(b.pending, func(g Grant) bool { return ledger.holds(g) || g.ended(now) })
	b.merge(b.pending...)

	// One master's bad data must not hold up the others' revocations.
	others, err := pendingKey.ReadAll(ctx, peers)
	if err != nil && !stored.Damaged(err) && !stored.TooNew(err) {
		return nil, err
	}
	for _, other := range others {
		b.merge(other.Value...)
	}
	return b, flags.Usable(err)
}

// Record grants or revokes a credential, on any master.
func (b *Editor) Record(ctx context.Context, grant Grant) error {
	b.merge(grant)
	b.pending = append(b.pending, grant)
	return b.savePending(ctx)
}

func (b *Editor) savePending(ctx context.Context) error {
	if len(b.pending) == 0 {
		return pendingKey.Clear(ctx, b.peers.Mine())
	}
	return pendingKey.Write(ctx, b.peers.Mine(), b.pending)
}

// Save tells the other masters. Only the leader writes the ledger itself.
func (b *Editor) Save(ctx context.Context) error {
	leader, err := b.hook.IsLeader(ctx)
	if err != nil || !leader || b.Inherited || b.Lost {
		return cmp.Or(err, b.savePending(ctx))
	}
	for i, grant := range b.Grants {
		if grant.InSecret && (grant.Revoked || grant.ended(b.now)) {
			if err := b.hook.DiscardSecret(ctx, grant.SecretLabel()); err != nil {
				return err
			}
			b.Grants[i].InSecret = false
		}
	}
	b.trim(b.now)
	if err := LedgerKey.Write(ctx, b.peers.Ours(), b.Ledger); err != nil {
		return err
	}
	b.pending = nil
	return b.savePending(ctx)
}
