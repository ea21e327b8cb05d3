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
}

const (
	complaintsKey juju.Key[[]complaint] = "complaints"
	replyKey      juju.Key[reply]       = "testimony"
	// maxDrops keeps a reply small however many units are shut out.
	maxDrops = 32
)

// Reach has the agent watch the servers of units on a relation, under a group's
// name, and returns what is known of the way to each. List only servers that
// say they are listening. A relation serves one group.
func (u *Unit) Reach(ctx context.Context, group string, relation juju.Relation, targets []probe.Target) ([]diagnose.Path, error) {
	if _, err := u.UpdatePlan(ctx, func(plan *agentapi.Plan) {
		if plan.Paths == nil {
			plan.Paths = map[string][]probe.Target{}
		}
		plan.Paths[group] = targets
	}); err != nil {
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
		if j := slices.IndexFunc(earlier, func(c complaint) bool { return c.Unit == peer }); j >= 0 {
			mine.Sequence = earlier[j].Sequence
		}
		complaints = append(complaints, mine)

		path.PeerAlive = theirs.Sequence > mine.Sequence
		if j := slices.IndexFunc(theirs.Drops, func(d drop) bool { return d.From == mine.From && d.Port == path.Target.Port }); j >= 0 {
			path.PeerRule = theirs.Drops[j].Rule
		}
		path.Local = u.Firewall.Judge(ctx, firewall.Packet{
			Direction: firewall.Outbound, Protocol: "tcp", From: route.Source, To: path.Target.Addr, Port: path.Target.Port, Interface: route.Interface,
		})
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
// the cause if this machine's own firewall is to blame.
func (u *Unit) AnswerComplaints(ctx context.Context, relations ...juju.Relation) error {
	var causes []*reason.Reason
	for _, relation := range relations {
		said, _, err := replyKey.Recall(ctx, relation.Mine())
		if err != nil {
			return err
		}
		said.Drops = nil
		// A unit with malformed data is named by the step that needs its data.
		heard, _ := complaintsKey.ReadAll(ctx, relation)
		for _, from := range heard {
			for _, c := range from.Value {
				if c.Unit != u.Unit {
					continue
				}
				said.Sequence = max(said.Sequence, c.Sequence+1)
				verdict := u.Firewall.Judge(ctx, firewall.Packet{
					Direction: firewall.Inbound, Protocol: "tcp", From: c.From, To: c.To.Addr(), Port: c.To.Port(), Interface: probe.RouteTo(c.From).Interface,
				})
				if c.From.IsValid() && verdict.Blocks && verdict.Sure && len(said.Drops) < maxDrops {
					said.Drops = append(said.Drops, drop{From: c.From, Port: c.To.Port(), Rule: verdict.Rule})
					causes = append(causes, diagnose.Inbound(probe.TCP(c.To.Port()).String(), verdict))
				}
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
