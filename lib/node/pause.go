package node

import (
	"context"
	"strings"

	"k8s.io/client-go/kubernetes"

	"leadline/lib/disk"
	"leadline/lib/drain"
	"leadline/lib/reason"
	"leadline/lib/unit"
)

// CodePaused is a node that the operator has paused.
const CodePaused reason.Code = "paused"

func pauseMark(u *unit.Unit) string { return u.Paths.State("paused") }

// Pause cordons the node, and records that Drain is to empty it.
func Pause(ctx context.Context, u *unit.Unit) error {
	if _, _, err := cordon(ctx, u, true); err != nil {
		return err
	}
	return disk.Write(pauseMark(u), nil, disk.Private)
}

// Resume lets pods onto the node again.
func Resume(ctx context.Context, u *unit.Unit) error {
	if _, _, err := cordon(ctx, u, false); err != nil {
		return err
	}
	return disk.Remove(pauseMark(u))
}

func cordon(ctx context.Context, u *unit.Unit, on bool) (client kubernetes.Interface, name string, err error) {
	if name, err = Name(u); err != nil {
		return nil, "", err
	}
	if client, err = Client(u); err != nil {
		return nil, "", err
	}
	return client, name, drain.Cordon(ctx, client, name, on)
}

// Drain is the step that, on a paused node, evicts what disruption budgets allow.
func (n *Node) Drain(ctx context.Context) error {
	if !disk.Exists(pauseMark(n.Unit)) {
		return nil
	}
	client, name, err := cordon(ctx, n.Unit, true)
	if err != nil {
		return err
	}
	left, err := drain.Step(ctx, client, name)
	switch {
	case err != nil:
		cause := reason.Of(err)
		return reason.Working(cause.Code, "pausing: %s", cause.Summary).WithDetail("%v", err)
	case len(left) > 0:
		return reason.Working(CodePaused, "pausing: draining %s", strings.Join(left, ", "))
	default:
		return reason.Working(CodePaused, "paused and drained").WithFix("juju run %s resume", n.Unit.Unit)
	}
}
