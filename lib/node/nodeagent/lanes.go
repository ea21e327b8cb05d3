package nodeagent

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/family"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/kube"
	"leadline/lib/node/mesh"
)

// laneWatch proves one way between this node and the others.
type laneWatch struct {
	mesh.Lane
	rounds  *mesh.Mesh
	outcome loop.Guarded[mesh.Outcome]
	due     chan struct{}
}

func (w *nodeWatch) nudgeLanes() {
	for _, lane := range w.lanes {
		loop.Nudge(lane.due)
	}
}

// partners sums up the lanes that carry pods' packets, or those that are pinned. A fault in one family of two names that family.
func (w *nodeWatch) partners(pinned bool) agentapi.Check {
	known := true
	var causes [2][]*reason.Reason
	var sound [2]bool
	for _, lane := range w.lanes {
		if check := lane.outcome.Get().Check; lane.Pinned == pinned {
			known, causes[lane.Family] = known && check.Known, append(causes[lane.Family], check.Causes...)
			sound[lane.Family] = passes(check)
		}
	}
	var all []*reason.Reason
	for f, own := range causes {
		heading := ""
		if sound[1-f] {
			heading = family.Family(f).String()
		}
		for _, cause := range own {
			all = append(all, cause.Under(heading))
		}
	}
	return agentapi.Check{Known: known || len(all) > 0, Causes: all}
}

// reached returns the partners whose echoes pass in one family.
func (w *nodeWatch) reached(f family.Family) []mesh.Peer {
	at := slices.IndexFunc(w.lanes, func(lane *laneWatch) bool { return lane.Family == f && !lane.Pinned })
	return w.lanes[at].outcome.Get().Reached
}

// move returns whether the tunnel to which the cluster moves works, and whether this node has finished the present phase.
func (w *nodeWatch) move() (agentapi.Check, bool) {
	spare := w.spare.Get()
	switch tunnels := w.plan.Tunnels; {
	case !tunnels.Moving():
		return agentapi.Check{}, false
	case !tunnels.Proving():
		return agentapi.Found(), w.overlayUp() && spare.Known
	case !passes(spare):
		return spare, false
	}
	check := w.partners(true)
	return check, passes(check) && !slices.ContainsFunc(w.lanes, func(lane *laneWatch) bool { return lane.Pinned && !lane.outcome.Get().Covered })
}

// provePartners answers echoes and runs a lane's rounds while its tunnel is up.
func (w *nodeWatch) provePartners(ctx context.Context, lane *laneWatch) {
	// However many Nodes change, rounds are at least this far apart.
	const leastPause, mendGrace = 200 * time.Millisecond, 10 * time.Second
	var responder responder
	defer responder.task.Stop()
	loop.RepeatOr(ctx, lane.due, func() time.Duration {
		self := w.self().On(lane.Lane)
		if !w.overlayUp() || !self.Leased() || lane.Pinned && !passes(w.spare.Get()) {
			return loop.Busy
		}
		rest := time.After(leastPause)
		refusal := responder.keep(ctx, lane, self)
		outcome := lane.rounds.Round(ctx, self)
		if refusal != nil {
			outcome.Check, outcome.Calm = agentapi.Found(reason.Of(refusal)), false
		}
		if !outcome.Calm {
			loop.Nudge(w.overlayDue)
		}
		// What fails while the agent mends its own end is not news yet.
		if last := lane.outcome.Get().Check; time.Since(w.mendedAt.Get()) < mendGrace && passes(last) {
			outcome.Check = last
		}
		lane.outcome.Set(outcome)
		loop.Nudge(w.viewDue)
		if !w.pods.Get().Known {
			loop.Nudge(w.podsDue)
		}
		<-rest
		if !outcome.Check.Known {
			return 0
		}
		return loop.Pause(outcome.Calm && (outcome.Covered || !lane.Pinned))
	})
}

// responder answers in one lane.
type responder struct {
	task loop.Task
	// at is the address and the device on which it does.
	at      string
	refusal loop.Guarded[error]
}

// keep starts it anew if it has failed or has to move, and returns the failure.
func (r *responder) keep(ctx context.Context, lane *laneWatch, self mesh.Peer) error {
	at, refusal := self.Gateway().String(), r.refusal.Get()
	if link, err := netlink.LinkByName(lane.Device); lane.Pinned && err == nil {
		at += fmt.Sprint("%", link.Attrs().Index)
	}
	if at != r.at || refusal != nil {
		r.task.Stop()
		r.at = at
		r.refusal.Set(nil)
		r.task.Replace(ctx, func(ctx context.Context) { r.refusal.Set(lane.rounds.Respond(ctx, self)) })
	}
	return refusal
}

// publishViews keeps the Node's annotations in step, apart from the rounds so that a slow API delays none.
func (w *nodeWatch) publishViews(ctx context.Context, client *kube.Client) {
	loop.RepeatOr(ctx, w.viewDue, func() time.Duration {
		self := w.nodes.object(w.plan.Name)
		if self == nil {
			return time.Hour
		}
		if err := kube.Reannotate(ctx, client, self, w.annotations()); err != nil && w.apiReady() && ctx.Err() == nil {
			slog.Warn("cannot publish what the probes saw", "error", err)
			return loop.Busy
		}
		return time.Hour
	})
}

// annotations returns what the node has to say of its lanes, and takes back what it said of those that have gone.
func (w *nodeWatch) annotations() map[string]string {
	said := map[string]string{}
	for name := range w.self().Views {
		said[mesh.ViewAnnotation+name] = ""
	}
	var ports []string
	for _, lane := range w.lanes {
		if view := lane.outcome.Get().View; !view.Empty() {
			text, _ := stored.Encode(view) // It holds nothing but names and numbers.
			said[lane.Annotation()] = string(text)
		}
		if lane.Bare() {
			ports = append(ports, lane.Port.Name())
		}
	}
	said[kube.PortsAnnotation] = strings.Join(ports, " ")
	if tunnels := w.plan.Tunnels; !w.plan.OwnCNI && !tunnels.Moving() {
		for _, key := range w.network.Tunnels[tunnels.Spare()].Annotations() {
			said[key] = ""
		}
	}
	return said
}
