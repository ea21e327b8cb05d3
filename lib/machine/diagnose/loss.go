package diagnose

import (
	"cmp"
	"fmt"
	"net/netip"

	"leadline/lib/base/reason"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/trace"
)

// Loss is packets that are lost on this machine.
type Loss struct {
	trace.Loss
	Port probe.Port
	Peer netip.Addr
	// Suspect is the firewall's verdict on them, which was not sure.
	Suspect firewall.Verdict
}

// Culprit names what stops them, or may, and is "" if nothing is known to.
func (l Loss) Culprit() string {
	if l.By == "" && l.Suspect.Rule != "" {
		return l.Suspect.Rule + "?"
	}
	return l.By
}

// Cause returns nil if there is no loss.
func (l Loss) Cause() *reason.Reason {
	var seen string
	switch l.Way {
	case trace.Unsent:
		seen = fmt.Sprintf("%s to %s does not leave this machine", l.Port, l.Peer)
	case trace.Unread:
		seen = fmt.Sprintf("this machine drops %s answers from %s", l.Port, l.Peer)
	case trace.Unanswered:
		seen = fmt.Sprintf("this machine does not answer %s from %s", l.Port, l.Peer)
	default:
		return nil
	}
	const evidence = "the packets were counted at this machine's network devices"
	switch culprit := l.Culprit(); {
	case culprit == "":
		return reason.Blocked(CodeHostDrops, "%s", seen).WithFix("check its firewall, tc, ip rule and BPF programs").WithDetail(evidence)
	case l.By == "":
		return reason.Blocked(CodeHostDrops, "%s (%s)", seen, culprit).WithFix("check that rule").
			WithDetail("%s; this rule could not be judged: %s", evidence, l.Suspect.Text)
	default:
		return reason.Blocked(CodeHostDrops, "%s (%s)", seen, culprit).WithFix("%s", l.Fix).WithDetail(evidence)
	}
}

// Told returns what to tell the peer, which is never empty: an older charm goes by that alone.
func (l Loss) Told() string { return cmp.Or(l.Culprit(), "cause unknown") }

// lostAtPeer points at a loss on another unit's machine. That unit is the blocked one.
func lostAtPeer(unit string, port probe.Port) *reason.Reason {
	return reason.Waiting(CodePeerCutOff, "%s is lost on the machine of %s", port, unit).WithFix("see its status")
}

// Untranslated returns the cause for a nat table that pods' packets never get through, or nil.
func Untranslated(rules *firewall.Rules) *reason.Reason {
	bypass := rules.NATBypass()
	if bypass.By == "" {
		return nil
	}
	return reason.Blocked(CodeHostDrops, "pods' traffic skips this machine's nat rules (%s)", bypass.By).WithFix("%s", bypass.Fix)
}
