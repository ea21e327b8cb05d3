package unit

import (
	"context"
	"net/netip"
	"slices"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/juju"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/trace"
)

// Juju's relations work when two machines cannot reach each other. A unit whose
// probe fails complains there, and the server's unit replies that it is up and
// what its own firewall does to the probe.

// complaint is one failing probe.
type complaint struct {
	Unit juju.UnitName  `json:"unit"`
	From netip.Addr     `json:"from"`
	To   netip.AddrPort `json:"to"`
	// Sequence is the reply's when the failure began.
	Sequence int `json:"roll"`
	// Silent is whether nothing at all comes back, and the packets do leave.
	Silent bool `json:"silent,omitempty"`
}

// reply answers all complaints at once, since each change of it wakes every related unit.
type reply struct {
	// Sequence is raised above that of every complaint.
	Sequence int    `json:"roll"`
	Drops    []drop `json:"drops,omitempty"`
}

type drop struct {
	From netip.Addr `json:"from"`
	Port uint16     `json:"port"`
	Rule string     `json:"rule"`
	// Loses is set if it is no sure rule that Rule names, but a loss that the agent has seen.
	Loses bool `json:"loses,omitempty"`
}

const (
	complaintsKey juju.Key[[]complaint] = "complaints"
	replyKey      juju.Key[reply]       = "testimony"
	// maxDrops keeps a reply small however many units are shut out.
	maxDrops = 32
	// callersGroup is that of the plan's paths which are complainers' attempts.
	callersGroup = "callers"
	// anyClientPort stands for the port that a probe came from.
	anyClientPort = 49152
)

// Reach has the agent watch the servers of units on a relation, under a group's
// name, and returns what is known of the way to each. List only servers that
// say they are listening. A relation serves one group.
func (u *Unit) Reach(ctx context.Context, group string, relation juju.Relation, targets []probe.Target) ([]diagnose.Path, error) {
	if _, err := u.UpdatePlan(ctx, func(plan *agentapi.Plan) { setPaths(plan, group, targets) }); err != nil {
		return nil, err
	}
	report, err := u.Await(ctx, func(r agentapi.Report) bool {
		return !slices.ContainsFunc(r.Paths[group], func(seen probe.Observation) bool { return seen.Outcome == probe.Unknown })
	})
	if err != nil {
		return nil, err
	}
	paths := make([]diagnose.Path, len(targets))
	for i, target := range targets {
		paths[i].Target = target
		if seen := report.Paths[group]; i < len(seen) {
			paths[i].Seen = seen[i]
		}
	}
	return paths, u.complain(ctx, relation, paths)
}

// complain publishes the failing paths, and adds to each what the firewalls at its ends say.
func (u *Unit) complain(ctx context.Context, relation juju.Relation, paths []diagnose.Path) error {
	if relation.ID == "" {
		return nil
	}
	earlier, _, err := complaintsKey.Recall(ctx, relation.Mine())
	if err != nil {
		return err
	}
	var complaints []complaint
	for i := range paths {
		path := &paths[i]
		peer, route := juju.UnitName(path.Target.Unit), path.Seen.Route
		if path.Seen.Outcome == probe.OK || path.Seen.Outcome == probe.Unknown || peer == u.Unit {
			continue
		}
		// Without its reply the cause is less exact, and the other paths count as ever.
		theirs, _, _ := replyKey.Read(ctx, relation.Unit(peer))
		mine := complaint{Unit: peer, From: route.Source, To: path.Target.AddrPort(), Sequence: theirs.Sequence}
		mine.Silent = path.Seen.Outcome == probe.Timeout && !path.Seen.Loss.Here()
		if j := slices.IndexFunc(earlier, func(c complaint) bool { return c.Unit == peer }); j >= 0 {
			mine.Sequence = earlier[j].Sequence
		}
		complaints = append(complaints, mine)

		path.PeerAlive = theirs.Sequence > mine.Sequence
		if j := slices.IndexFunc(theirs.Drops, func(d drop) bool { return d.From == mine.From && d.Port == path.Target.Port }); j >= 0 {
			path.PeerRule, path.PeerLoses = theirs.Drops[j].Rule, theirs.Drops[j].Loses
		}
		path.Local = u.Firewall.Judge(ctx, firewall.Packet{
			Direction: firewall.Outbound, Protocol: "tcp", From: route.Source, To: path.Target.Addr, Port: path.Target.Port, Interface: route.Interface,
		})
		if path.Seen.Loss.Way == trace.Unread {
			path.Answers = u.Firewall.Judge(ctx, firewall.Packet{
				Direction: firewall.Inbound, Protocol: "tcp", From: path.Target.Addr, To: route.Source, Port: anyClientPort, Interface: route.Interface,
			})
		}
	}
	if len(complaints) == 0 {
		return complaintsKey.Clear(ctx, relation.Mine())
	}
	return complaintsKey.Write(ctx, relation.Mine(), complaints)
}

// AnyOf judges paths to servers of which one is enough. A server that is down
// is then only noted; a path that a person must mend blocks, yet stays usable.
func (u *Unit) AnyOf(paths []diagnose.Path) error {
	var causes []*reason.Reason
	reached := false
	for _, path := range paths {
		cause := path.Cause()
		reached = reached || cause == nil || u.Ignores(cause.Code)
		causes = append(causes, cause)
	}
	err := u.Gravest(causes...)
	switch cause := reason.Of(err); {
	case err == nil || !reached:
		return err
	case cause.Level == reason.LevelBlocked:
		return flags.Usable(err)
	default:
		return cause.At(reason.LevelNote)
	}
}

// AnswerComplaints answers the complaints about this unit on some relations. It returns
// the cause if this machine itself is to blame.
func (u *Unit) AnswerComplaints(ctx context.Context, relations ...juju.Relation) error {
	heard := make([][]juju.From[complaint], len(relations))
	for i, relation := range relations {
		heard[i] = u.complaintsOn(ctx, relation)
	}
	losses := u.watchCallers(ctx, slices.Concat(heard...))
	var causes []*reason.Reason
	for i, relation := range relations {
		said, _, err := replyKey.Recall(ctx, relation.Mine())
		if err != nil {
			return err
		}
		said.Drops = nil
		for _, from := range heard[i] {
			said.Sequence = max(said.Sequence, from.Value.Sequence+1)
			if d, cause := u.dropOf(ctx, from.Value, losses[from.Value]); cause != nil && len(said.Drops) < maxDrops {
				said.Drops, causes = append(said.Drops, d), append(causes, cause)
			}
		}
		if said.Sequence > 0 {
			err = replyKey.Write(ctx, relation.Mine(), said)
		} else {
			err = replyKey.Clear(ctx, relation.Mine())
		}
		if err != nil {
			return err
		}
	}
	return u.Gravest(causes[:min(len(causes), 1)]...)
}

// complaintsOn returns those about this unit.
func (u *Unit) complaintsOn(ctx context.Context, relation juju.Relation) (about []juju.From[complaint]) {
	// A unit with malformed data is named by the step that needs its data.
	all, _ := complaintsKey.ReadAll(ctx, relation)
	for _, from := range all {
		for _, c := range from.Value {
			// Another model has its own name for this application.
			if c.Unit.Number() == u.Unit.Number() {
				about = append(about, juju.From[complaint]{Unit: from.Unit, Value: c})
			}
		}
	}
	return about
}

// watchCallers has the agent watch the attempts of those who hear nothing, and returns what it has seen so far.
// Without the agent the replies are less exact, and are still owed.
func (u *Unit) watchCallers(ctx context.Context, complaints []juju.From[complaint]) map[complaint]trace.Loss {
	complaints = slices.DeleteFunc(complaints, func(c juju.From[complaint]) bool { return !c.Value.Silent || !c.Value.From.Is4() })
	complaints = complaints[:min(len(complaints), maxDrops)]
	var callers []probe.Target
	for _, c := range complaints {
		callers = append(callers, probe.Target{Unit: string(c.Unit), Addr: c.Value.From, Port: c.Value.To.Port(), Incoming: true})
	}
	if plan, err := u.Plan(ctx); err != nil || len(callers)+len(plan.Paths[callersGroup]) == 0 {
		return nil
	}
	report, _ := u.UpdatePlan(ctx, func(plan *agentapi.Plan) { setPaths(plan, callersGroup, callers) })
	losses := map[complaint]trace.Loss{}
	for i, seen := range report.Paths[callersGroup] {
		if i < len(complaints) {
			losses[complaints[i].Value] = seen.Loss
		}
	}
	return losses
}

// dropOf returns what on this machine stops a complainer's probe, for the reply and as a cause. That is nil if nothing does.
func (u *Unit) dropOf(ctx context.Context, c complaint, seen trace.Loss) (drop, *reason.Reason) {
	if !c.From.IsValid() {
		return drop{}, nil
	}
	port := probe.TCP(c.To.Port())
	verdict := u.Firewall.Judge(ctx, firewall.Packet{
		Direction: firewall.Inbound, Protocol: "tcp", From: c.From, To: c.To.Addr(), Port: port.Number, Interface: probe.RouteTo(c.From).Interface,
	})
	if verdict.Blocks && verdict.Sure {
		return drop{From: c.From, Port: port.Number, Rule: verdict.Rule}, diagnose.Inbound(port.String(), verdict)
	}
	loss := diagnose.Loss{Loss: seen, Port: port, Peer: c.From, Suspect: verdict}
	return drop{From: c.From, Port: port.Number, Rule: loss.Told(), Loses: true}, loss.Cause()
}

func setPaths(plan *agentapi.Plan, group string, targets []probe.Target) {
	if plan.Paths == nil {
		plan.Paths = map[string][]probe.Target{}
	}
	plan.Paths[group] = targets
}
