package cloud

import (
	"context"
	"fmt"
	"slices"
)

// Audit is a cloud's verdicts on a cluster's needs.
type Audit struct {
	// Hosts are the machines in their order, then the ranges of the load balancers.
	Hosts    []Host
	Verdicts []Verdict

	site     Site
	needs    []Need
	machines int
}

// Inspect surveys the cloud and judges the needs, whose hosts are indexes of
// machines. Those marked Outside are taken to come from the load balancers.
func Inspect(ctx context.Context, provider Provider, machines []Machine, needs []Need) (*Audit, error) {
	site, err := provider.Survey(ctx, machines)
	if err != nil {
		return nil, err
	}
	a := &Audit{Hosts: slices.Clone(site.Surveyed().Hosts), site: site, needs: slices.Clone(needs), machines: len(machines)}
	var balancers []int
	for _, span := range pieces(site.Surveyed().Balancers, a.Hosts) {
		balancers, a.Hosts = append(balancers, len(a.Hosts)), append(a.Hosts, Host{Span: span})
	}
	for i := range a.needs {
		if a.needs[i].Outside {
			a.needs[i].From = balancers
		}
	}
	a.Verdicts = Evaluate(a.Hosts, a.needs)
	return a, nil
}

// pieces cuts spans wherever a rule's range of peers begins or ends, and leaves out the hosts themselves.
func pieces(spans []Span, hosts []Host) []Span {
	var edges []uint64
	taken, seen := map[Span]bool{}, map[**Rule]bool{}
	cut := func(spans ...Span) {
		for _, span := range spans {
			edges = append(edges, uint64(span.First), uint64(span.Last)+1)
		}
	}
	cut(spans...)
	for _, host := range hosts {
		taken[host.Span] = true
		for _, filter := range host.Filters {
			for _, tier := range filter.Tiers {
				if len(tier) == 0 || seen[&tier[0]] {
					continue
				}
				seen[&tier[0]] = true
				for _, rule := range tier {
					for _, selector := range rule.Peers {
						cut(selector.Spans...)
					}
				}
			}
		}
	}
	slices.Sort(edges)
	edges = slices.Compact(edges)
	var pieces []Span
	for i := 1; i < len(edges); i++ {
		piece := Span{First: uint32(edges[i-1]), Last: uint32(edges[i] - 1)}
		if !taken[piece] && slices.ContainsFunc(spans, func(span Span) bool { return span.Contains(piece) }) {
			pieces = append(pieces, piece)
		}
	}
	return pieces
}

// Strays returns the machines that the cloud does not have.
func (a *Audit) Strays() []int { return a.machinesFound(false) }

func (a *Audit) machinesFound(found bool) (indexes []int) {
	for i, host := range a.Hosts[:a.machines] {
		if (host.Network != "") == found {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// Gaps returns the verdicts that cut members off from each other. Those that a repair cannot mend come first.
func (a *Audit) Gaps() []Verdict {
	var firm, others []Verdict
	for _, v := range a.Verdicts {
		switch {
		case !v.Denied() || v.Need.Outside:
		case v.Rule.Firm:
			firm = append(firm, v)
		default:
			others = append(others, v)
		}
	}
	return append(firm, others...)
}

// Describe says which rule of which network denies a verdict's traffic, or is missing.
func (a *Audit) Describe(v Verdict) string {
	network, traffic := a.Hosts[v.At()[0]].Network, v.Traffic.String()
	if v.Reply {
		traffic = "replies from " + v.Need.Traffic.String()
	}
	if v.Rule.Implied {
		return fmt.Sprintf("%s lacks %s for %s", network, v.Missing(), traffic)
	}
	return fmt.Sprintf("%s in %s denies %s", v.Rule.Name, network, traffic)
}

// Unserved returns the verdicts that keep the cloud's load balancers out.
func (a *Audit) Unserved() []Verdict {
	return slices.DeleteFunc(slices.Clone(a.Verdicts), func(v Verdict) bool { return !v.Denied() || !v.Need.Outside })
}

// Suggest returns the commands of the cloud's own CLI that allow what verdicts
// deny, as far as one more rule can.
func (a *Audit) Suggest(verdicts []Verdict) []string {
	var commands []string
	for _, direction := range []Direction{Ingress, Egress} {
		s := Shortfall{Direction: direction}
		for _, v := range verdicts {
			if v.Direction != direction || v.Rule.Firm || len(v.At()) == 0 {
				continue
			}
			s.Traffic, s.At, s.Outside = append(s.Traffic, v.Traffic), append(s.At, v.At()...), v.Need.Outside
			for _, peer := range v.Peers() {
				s.Peers = append(s.Peers, a.Hosts[peer].Span)
			}
		}
		if len(s.Traffic) > 0 {
			slices.Sort(s.At)
			s.Traffic, s.At, s.Peers = Union(s.Traffic), slices.Compact(s.At), Join(s.Peers)
			commands = append(commands, a.site.Suggest(s)...)
		}
	}
	return commands
}

// Controller returns what the cloud's controller manager needs.
func (a *Audit) Controller(ctx context.Context, cluster Cluster) (Controller, error) {
	return a.site.Controller(ctx, cluster)
}
