package node

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/base/disk"
	"leadline/lib/base/display"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/charm/unit"
	"leadline/lib/kube"
	"leadline/lib/kube/drain"
)

// CodePaused is a node that the operator has paused.
const CodePaused reason.Code = "paused"

// pause is what the mark of a paused node holds.
type pause struct {
	Consent drain.Consent `json:"consent,omitzero"`
	// Pinned are the pods that have a local volume. Once they are evicted the node can no longer see them.
	Pinned []string `json:"pinned,omitempty"`
}

func pauseMark(u *unit.Unit) string { return u.Paths.State("paused") }

// Paused reports whether the operator has paused the node.
func Paused(u *unit.Unit) bool { return disk.Exists(pauseMark(u)) }

// readPause takes a mark that cannot be read for a pause that consents to nothing.
func readPause(u *unit.Unit) pause {
	p, _, _ := stored.Load[pause](pauseMark(u))
	return p
}

func (p *pause) notePinned(ctx context.Context, client *kube.Client, pods []corev1.Pod) error {
	pinned, err := drain.Pinned(ctx, client, pods)
	p.Pinned = slices.Compact(slices.Sorted(slices.Values(append(p.Pinned, drain.Names(pinned)...))))
	return err
}

// Pause cordons the node, and records that Drain is to empty it. It returns the
// pods that can run nowhere else, and changes nothing if it has to refuse.
func Pause(ctx context.Context, u *unit.Unit, consent drain.Consent) (pinned []string, err error) {
	client, pods, err := evictable(ctx, u)
	if err != nil {
		return nil, err
	}
	var losses []string
	for _, loss := range consent.Losses(pods) {
		losses = append(losses, loss.Error())
	}
	if len(losses) > 0 {
		return nil, fmt.Errorf("%s (force=true pauses all the same)", strings.Join(losses, "; "))
	}
	p := readPause(u)
	p.Consent = consent
	if err := p.notePinned(ctx, client, pods); err != nil {
		return nil, err
	}
	if err := cordon(ctx, u, true); err != nil {
		return nil, err
	}
	return p.Pinned, stored.Save(pauseMark(u), p)
}

// Resume lets pods onto the node again.
func Resume(ctx context.Context, u *unit.Unit) error {
	if err := cordon(ctx, u, false); err != nil {
		return err
	}
	return disk.Remove(pauseMark(u))
}

func connect(u *unit.Unit) (client *kube.Client, name string, err error) {
	if name, err = Name(u); err != nil {
		return nil, "", err
	}
	client, err = Client(u)
	return client, name, err
}

func cordon(ctx context.Context, u *unit.Unit, on bool) error {
	client, name, err := connect(u)
	if err != nil {
		return err
	}
	return drain.Cordon(ctx, client, name, on)
}

// evictable returns the node's client, and the pods that a drain is about.
func evictable(ctx context.Context, u *unit.Unit) (*kube.Client, []corev1.Pod, error) {
	client, name, err := connect(u)
	if err != nil {
		return nil, nil, err
	}
	pods, err := drain.Pods(ctx, client, name)
	return client, pods, err
}

// Drain is the step that, on a paused node, evicts what disruption budgets and the operator's consent allow.
func (n Node) Drain(ctx context.Context) error {
	if !Paused(n.Unit) {
		return nil
	}
	if err := cordon(ctx, n.Unit, true); err != nil {
		return err
	}
	p := readPause(n.Unit)
	left, err := n.evictFor(ctx, &p)
	switch cause := reason.Of(err); {
	case cause != nil && cause.Code == drain.CodeLoss:
		return reason.Blocked(cause.Code, "pausing: %s", cause.Summary).WithFix("juju run %s pause force=true", n.Unit.Unit).WithDetail("%s", cause.Detail)
	case cause != nil:
		return reason.Working(cause.Code, "pausing: %s", cause.Summary).WithDetail("%v", err)
	case len(left) > 0:
		return reason.Working(CodePaused, "pausing: draining %s", strings.Join(left, ", "))
	case len(p.Pinned) > 0:
		return reason.Working(CodePaused, "paused; a local volume keeps %s from running elsewhere", display.Few(p.Pinned)).
			WithFix("juju run %s resume", n.Unit.Unit).WithDetail("%q", p.Pinned)
	default:
		return reason.Working(CodePaused, "paused and drained").WithFix("juju run %s resume", n.Unit.Unit)
	}
}

func (n Node) evictFor(ctx context.Context, p *pause) (left []string, err error) {
	client, pods, err := evictable(ctx, n.Unit)
	if err != nil {
		return nil, err
	}
	if len(pods) == 0 {
		p.Consent = drain.Consent{} // It was not given for a pod that someone puts here later.
	}
	if err := p.notePinned(ctx, client, pods); err != nil {
		return nil, err
	}
	if err := stored.Save(pauseMark(n.Unit), *p); err != nil {
		return nil, err
	}
	return drain.Step(ctx, client, pods, p.Consent)
}
