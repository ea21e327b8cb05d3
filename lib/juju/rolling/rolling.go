// Package rolling lets the peers of an application restart one at a time. A
// unit asks for a turn in its peer data, and the leader grants one in the
// application's. A holder that does not recover keeps its turn, which halts the roll.
package rolling

import (
	"context"
	"slices"

	"leadline/lib/base/reason"
	"leadline/lib/juju"
)

// CodeAwaitingTurn is a restart that waits for another unit's.
const CodeAwaitingTurn reason.Code = "restart-pending"

// request is numbered, so that an old grant never answers a new request.
type request struct {
	Ticket int  `json:"ticket"`
	Open   bool `json:"open"`
}

type grant struct {
	Unit   juju.UnitName `json:"unit"`
	Ticket int           `json:"ticket"`
}

const (
	requestKey juju.Key[request] = "restart-request"
	grantKey   juju.Key[grant]   = "restart-grant"
)

// Turn is one unit's place in the queue, for the length of a hook.
type Turn struct {
	Hook *juju.Hook
	// Endpoint is the peer endpoint's name.
	Endpoint string
	refused  bool
}

// Take returns nil if this unit may restart now. If not, it returns a reason,
// and Settle asks for a turn.
func (t *Turn) Take(ctx context.Context) error {
	relations, err := t.Hook.Relations(ctx, t.Endpoint)
	if err != nil || len(relations) == 0 {
		return err
	}
	peers := relations[0]
	others, err := peers.Units(ctx)
	if err != nil || len(others) == 0 {
		return err
	}
	mine, granted, err := read(ctx, peers)
	if err != nil || mine.Open && granted == (grant{t.Hook.Unit, mine.Ticket}) {
		return err
	}
	t.refused = true
	if granted.Unit != "" && granted.Unit != t.Hook.Unit {
		return reason.Waiting(CodeAwaitingTurn, "new settings apply once %s has restarted and is healthy", granted.Unit)
	}
	return reason.Waiting(CodeAwaitingTurn, "new settings apply when the leader gives this unit its turn to restart")
}

// Settle ends a hook: it asks for a turn if Take refused one, gives a turn back
// once the unit is healthy, and on the leader passes the turn on.
func (t *Turn) Settle(ctx context.Context, healthy bool) error {
	relations, err := t.Hook.Relations(ctx, t.Endpoint)
	if err != nil || len(relations) == 0 {
		return err
	}
	peers := relations[0]
	mine, granted, err := read(ctx, peers)
	if err != nil {
		return err
	}
	switch {
	case t.refused && !mine.Open:
		mine = request{Ticket: mine.Ticket + 1, Open: true}
	case !t.refused && healthy:
		mine.Open = false
	}
	if mine.Ticket > 0 {
		err = requestKey.Write(ctx, peers.Mine(), mine)
	} else {
		err = requestKey.Clear(ctx, peers.Mine())
	}
	if err != nil {
		return err
	}
	if leader, err := t.Hook.IsLeader(ctx); err != nil || !leader {
		return err
	}
	return passOn(ctx, peers, juju.From[request]{Unit: t.Hook.Unit, Value: mine}, granted)
}

func read(ctx context.Context, peers juju.Relation) (request, grant, error) {
	mine, _, err := requestKey.Recall(ctx, peers.Mine())
	if err != nil {
		return request{}, grant{}, err
	}
	granted, _, err := grantKey.Recall(ctx, peers.Ours())
	return mine, granted, err
}

func passOn(ctx context.Context, peers juju.Relation, mine juju.From[request], granted grant) error {
	requests, err := requestKey.ReadAll(ctx, peers)
	if err != nil {
		return err
	}
	var queue []grant
	for _, r := range append(requests, mine) {
		if r.Value.Open {
			queue = append(queue, grant{r.Unit, r.Value.Ticket})
		}
	}
	switch {
	case slices.Contains(queue, granted):
		return nil
	case len(queue) == 0:
		return grantKey.Clear(ctx, peers.Ours())
	default:
		return grantKey.Write(ctx, peers.Ours(), queue[0])
	}
}
