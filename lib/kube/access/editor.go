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

// Open reads the ledger. It asks founded, which reports whether the cluster has had
// a leader with its keys, only if there is no ledger. A flags.Usable error comes with an Editor.
func Open(ctx context.Context, hook *juju.Hook, peers juju.Relation, now time.Time, founded func() (bool, error)) (*Editor, error) {
	e := &Editor{hook: hook, peers: peers, now: now}
	leader, err := hook.IsLeader(ctx)
	if err != nil {
		return nil, err
	}
	ledger, found, err := LedgerKey.Read(ctx, peers.Ours())
	switch {
	case stored.Damaged(err) && leader:
		e.Lost, err = true, nil
	case err == nil && !found:
		e.Inherited, err = founded()
	}
	if err != nil {
		return nil, err
	}
	e.Ledger = ledger
	if e.pending, _, err = pendingKey.Recall(ctx, peers.Mine()); err != nil {
		return nil, err
	}
	e.pending = slices.DeleteFunc(e.pending, func(g Grant) bool { return ledger.holds(g) || g.ended(now) })
	e.merge(e.pending...)

	// One master's bad data must not hold up the others' revocations.
	others, err := pendingKey.ReadAll(ctx, peers)
	if err != nil && !stored.Damaged(err) && !stored.TooNew(err) {
		return nil, err
	}
	for _, other := range others {
		e.merge(other.Value...)
	}
	return e, flags.Usable(err)
}

// Record grants or revokes a credential, on any master.
func (e *Editor) Record(ctx context.Context, grant Grant) error {
	e.merge(grant)
	e.pending = append(e.pending, grant)
	return e.savePending(ctx)
}

func (e *Editor) savePending(ctx context.Context) error {
	if len(e.pending) == 0 {
		return pendingKey.Clear(ctx, e.peers.Mine())
	}
	return pendingKey.Write(ctx, e.peers.Mine(), e.pending)
}

// Save tells the other masters. Only the leader writes the ledger itself.
func (e *Editor) Save(ctx context.Context) error {
	leader, err := e.hook.IsLeader(ctx)
	if err != nil || !leader || e.Inherited || e.Lost {
		return cmp.Or(err, e.savePending(ctx))
	}
	for i, grant := range e.Grants {
		if grant.InSecret && (grant.Revoked || grant.ended(e.now)) {
			if err := cmp.Or(e.hook.DiscardSecret(ctx, grant.SecretLabel()), e.hook.DiscardSecret(ctx, grant.RenewalLabel())); err != nil {
				return err
			}
			e.Grants[i].InSecret = false
		}
	}
	e.trim(e.now)
	if err := LedgerKey.Write(ctx, e.peers.Ours(), e.Ledger); err != nil {
		return err
	}
	e.pending = nil
	return e.savePending(ctx)
}
