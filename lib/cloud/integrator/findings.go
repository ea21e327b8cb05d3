package integrator

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"leadline/lib/base/reason"
	"leadline/lib/cloud"
	"leadline/lib/interfaces/cloudrel"
)

const (
	// CodeRuleMissing is cluster traffic that a repair would let through.
	CodeRuleMissing reason.Code = "cloud-rule-missing"
	// CodeRuleDenies is cluster traffic that a rule above the repair's denies.
	CodeRuleDenies reason.Code = "cloud-rule-denies"
	// CodeMachineUnknown is a member that the cloud does not have.
	CodeMachineUnknown reason.Code = "cloud-machine-unknown"
)

// maxFindings keeps the relation's data small however the rules are split.
const maxFindings = 32

func (s *Survey) cause(gap cloud.Verdict) *reason.Reason {
	if gap.Rule.Firm {
		return reason.Blocked(CodeRuleDenies, "%s", s.Audit.Describe(gap)).WithFix("change it, no repair can override it")
	}
	return reason.Blocked(CodeRuleMissing, "%s", s.Audit.Describe(gap)).WithFix("%s", s.Command("repair-firewall"))
}

// Gap returns the gravest way in which the cloud cuts members off from each other, or nil.
func (s *Survey) Gap() *reason.Reason {
	gaps := s.Audit.Gaps()
	if len(gaps) == 0 {
		return nil
	}
	return s.cause(gaps[0]).WithDetail("from %s to %s; `%s` shows every flow", s.Names(gaps[0].From), s.Names(gaps[0].To), s.Command("audit-firewall"))
}

// Doubt names a rule that cannot be judged and may decide traffic between
// members, for a cloud that has no Gap. It is empty if there is none.
func (s *Survey) Doubt() string {
	for _, v := range s.Audit.Verdicts {
		if v.Doubt != nil && !v.Need.Outside {
			return "no rule surely denies the cluster's traffic; cannot judge " + v.Doubt.Name
		}
	}
	return ""
}

// Strays returns the reason for members that the cloud does not have, or nil.
func (s *Survey) Strays() *reason.Reason {
	strays := s.Audit.Strays()
	if len(strays) == 0 {
		return nil
	}
	return reason.Blocked(CodeMachineUnknown, "%s has no machine for %s", s.Credentials.Kind, s.Members.Name(strays[0])).
		WithFix("check the credentials' project and region").WithDetail("not found: %s", s.Names(strays))
}

// Findings returns the gaps as the members are told of them.
func (s *Survey) Findings() []cloudrel.Finding {
	gaps := s.Audit.Gaps()
	var findings []cloudrel.Finding
	for _, gap := range gaps[:min(len(gaps), maxFindings)] {
		from, to := gap.From, gap.To
		if gap.Reply {
			from, to = to, from
		}
		findings = append(findings, cloudrel.Finding{
			Ports: cloudrel.Ports(gap.Need.Traffic), From: s.end(from, gap.Need.From, to), To: s.end(to, gap.Need.To, from), Cause: *s.cause(gap),
		})
	}
	return findings
}

// end returns the addresses at one end of a gap, or none if they are all that
// the need has there. A machine does not count as an end opposite itself.
func (s *Survey) end(hosts, all, opposite []int) []netip.Addr {
	if len(hosts) == len(all) || len(hosts) == len(all)-1 && len(opposite) == 1 && slices.Contains(all, opposite[0]) {
		return nil
	}
	addrs := make([]netip.Addr, len(hosts))
	for n, host := range hosts {
		addrs[n] = s.Members.Machines[host].Addr
	}
	return addrs
}

// Names lists the first of some hosts, and counts the rest.
func (s *Survey) Names(hosts []int) string {
	const most = 2
	var names []string
	for _, host := range hosts[:min(len(hosts), most)] {
		if host < len(s.Members.Machines) {
			names = append(names, s.Members.Name(host))
		} else {
			names = append(names, s.Audit.Hosts[host].Span.String())
		}
	}
	if len(hosts) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(hosts)-most)
	}
	return strings.Join(names, ", ")
}
