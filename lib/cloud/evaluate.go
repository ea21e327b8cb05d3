package cloud

import (
	"encoding/binary"
	"slices"
	"sort"
)

// Replies is where Linux expects the answers to the connections that it opens.
func Replies() Traffic { return Traffic{Protocol: TCP, First: 32768, Last: 60999} }

// Evaluate returns the verdicts of every filter on every need. A host that
// stands for a range must be wholly inside or outside each rule's spans.
//
// It never visits a pair of hosts or a single port. Hosts with the same rules
// are judged together, against a set of peers and a range of ports at a time.
func Evaluate(hosts []Host, needs []Need) []Verdict {
	e := newEvaluator(hosts)
	var verdicts []Verdict
	for i := range needs {
		need := &needs[i]
		verdicts = append(verdicts, e.judge(Verdict{Need: need, Traffic: need.Traffic, From: need.From, To: need.To})...)
		if need.Traffic.Protocol == TCP {
			verdicts = append(verdicts, e.judge(Verdict{Need: need, Traffic: Replies(), From: need.To, To: need.From, Reply: true})...)
		}
	}
	return verdicts
}

type evaluator struct {
	hosts    []Host
	all      set
	labelled map[string]set
	resolved map[*Rule]*resolved
}

// resolved is a rule whose selectors have become sets.
type resolved struct {
	*Rule
	id             uint32
	targets, peers set
}

func newEvaluator(hosts []Host) *evaluator {
	e := &evaluator{hosts: hosts, all: newSet(), labelled: map[string]set{}, resolved: map[*Rule]*resolved{}}
	for i, host := range hosts {
		e.all.add(i)
		for _, label := range host.Labels {
			if _, seen := e.labelled[label]; !seen {
				e.labelled[label] = newSet()
			}
			e.labelled[label].add(i)
		}
	}
	return e
}

func (e *evaluator) resolve(rule *Rule) *resolved {
	r := e.resolved[rule]
	if r == nil {
		r = &resolved{Rule: rule, id: uint32(len(e.resolved) + 1), targets: e.pick(rule.Targets), peers: e.pick(rule.Peers)}
		e.resolved[rule] = r
	}
	return r
}

func (e *evaluator) pick(selectors []Selector) set {
	picked := e.all
	for _, selector := range selectors {
		these := newSet()
		for _, label := range selector.Labels {
			if labelled, used := e.labelled[label]; used {
				these.addAll(labelled)
			}
		}
		for _, span := range selector.Spans {
			for i := range e.hosts {
				if span.Contains(e.hosts[i].Span) {
					these.add(i)
				}
			}
		}
		picked = picked.and(these)
	}
	return picked
}

// judge answers a question, which is a verdict that has no direction or rule yet.
func (e *evaluator) judge(question Verdict) []Verdict {
	var verdicts []Verdict
	for _, direction := range []Direction{Egress, Ingress} {
		question.Direction = direction
		for _, d := range e.decide(question, newSet(question.Peers()...)) {
			verdict := question
			verdict.Traffic, verdict.Rule, verdict.Doubt = d.traffic, d.rule, d.doubt
			verdict.From, verdict.To = d.peers.members(), d.at.members()
			if direction == Egress {
				verdict.From, verdict.To = verdict.To, verdict.From
			}
			// What a host sends to itself meets no filter.
			if len(verdict.From) == 1 {
				verdict.To = slices.DeleteFunc(verdict.To, func(host int) bool { return host == verdict.From[0] })
			}
			if len(verdict.To) == 1 {
				verdict.From = slices.DeleteFunc(verdict.From, func(host int) bool { return host == verdict.To[0] })
			}
			if len(verdict.From) > 0 && len(verdict.To) > 0 {
				verdicts = append(verdicts, verdict)
			}
		}
	}
	return verdicts
}

type decision struct {
	traffic     Traffic
	rule, doubt *Rule
	at, peers   set
}

// decide walks each class of hosts once, and joins the decisions that differ only in where they fall.
func (e *evaluator) decide(question Verdict, peers set) []decision {
	type sameness struct {
		traffic     Traffic
		rule, doubt *Rule
		peers       string
	}
	var decisions []decision
	index := map[sameness]int{}
	for _, c := range e.classes(question, peers) {
		for _, d := range c.walk(question.Traffic, peers) {
			same := sameness{d.traffic, d.rule, d.doubt, string(d.peers.Bytes())}
			if i, seen := index[same]; seen {
				decisions[i].at.addAll(c.hosts)
				continue
			}
			index[same], d.at = len(decisions), c.hosts.clone()
			decisions = append(decisions, d)
		}
	}
	return decisions
}

// class is the hosts at which a filter has the same rules on some traffic.
type class struct {
	hosts set
	// rules has a nil at the end of each tier.
	rules    []*resolved
	fallback *Rule
}

func (e *evaluator) classes(question Verdict, peers set) []*class {
	var classes []*class
	var rules []*resolved
	var key []byte
	byKey, relevant := map[string]*class{}, map[*Filter][]*resolved{}
	for _, host := range question.At() {
		for _, filter := range e.hosts[host].Filters {
			if filter.Direction != question.Direction || question.Reply && !filter.Stateless {
				continue
			}
			if _, seen := relevant[filter]; !seen {
				relevant[filter] = e.relevant(filter, question.Traffic, peers)
			}
			rules, key = rules[:0], binary.LittleEndian.AppendUint32(key[:0], e.resolve(filter.Default).id)
			for _, rule := range relevant[filter] {
				if rule == nil {
					rules, key = append(rules, nil), binary.LittleEndian.AppendUint32(key, 0)
				} else if rule.targets.has(host) {
					rules, key = append(rules, rule), binary.LittleEndian.AppendUint32(key, rule.id)
				}
			}
			c := byKey[string(key)]
			if c == nil {
				c = &class{hosts: newSet(), rules: slices.Clone(rules), fallback: filter.Default}
				byKey[string(key)], classes = c, append(classes, c)
			}
			c.hosts.add(host)
		}
	}
	return classes
}

// relevant returns those of a filter's rules that could match, with a nil after each tier.
func (e *evaluator) relevant(filter *Filter, traffic Traffic, peers set) []*resolved {
	var rules []*resolved
	for _, tier := range filter.Tiers {
		for _, rule := range tier {
			if slices.ContainsFunc(rule.Traffic, traffic.Overlaps) {
				if r := e.resolve(rule); r.peers.meets(peers) {
					rules = append(rules, r)
				}
			}
		}
		rules = append(rules, nil)
	}
	return rules
}

// cell is a range of ports with the peers that are undecided on it: those that
// the tier may yet match, and those passed on to the next.
type cell struct {
	traffic      Traffic
	open, passed set
}

// walk runs traffic through the class's rules. The cells stay in the order of their ports.
func (c *class) walk(traffic Traffic, peers set) []decision {
	none := newSet()
	cells := []cell{{traffic: traffic, open: peers, passed: none}}
	var decisions []decision
	var unsure []*resolved
	decide := func(rule *Rule, traffic Traffic, peers set) {
		for _, u := range unsure {
			if u.Action != rule.Action && u.peers.meets(peers) && slices.ContainsFunc(u.Traffic, traffic.Overlaps) {
				decisions = append(decisions, decision{traffic: traffic, rule: rule, doubt: u.Rule, peers: peers.and(u.peers)})
				peers = peers.without(u.peers)
			}
		}
		if peers.meets(peers) {
			decisions = append(decisions, decision{traffic: traffic, rule: rule, peers: peers})
		}
	}
	for _, rule := range c.rules {
		switch {
		case rule == nil:
			for i, cell := range cells {
				if cell.passed.meets(peers) {
					cell.passed.addAll(cell.open)
					cells[i].open, cells[i].passed = cell.passed, none
				}
			}
		case rule.Unsure:
			unsure = append(unsure, rule)
		default:
			for _, matched := range rule.Traffic {
				if matched.Overlaps(traffic) {
					cells = apply(cells, rule, matched, decide)
				}
			}
		}
	}
	for _, cell := range cells {
		decide(c.fallback, cell.traffic, cell.open)
	}
	return decisions
}

// apply takes from the cells what one range of a rule matches.
func apply(cells []cell, rule *resolved, matched Traffic, decide func(*Rule, Traffic, set)) []cell {
	i := sort.Search(len(cells), func(i int) bool { return cells[i].traffic.Last >= matched.First })
	for ; i < len(cells) && cells[i].traffic.First <= matched.Last; i++ {
		if !cells[i].open.meets(rule.peers) {
			continue
		}
		if cells[i].traffic.First < matched.First {
			cells = split(cells, i, matched.First)
			i++
		}
		if cells[i].traffic.Last > matched.Last {
			cells = split(cells, i, matched.Last+1)
		}
		hit := cells[i].open.and(rule.peers)
		cells[i].open = cells[i].open.without(hit)
		if rule.Action == Pass {
			hit.addAll(cells[i].passed)
			cells[i].passed = hit
		} else {
			decide(rule.Rule, cells[i].traffic, hit)
		}
	}
	return cells
}

// split cuts a cell in two before a port. The halves share their open set, which is never changed in place.
func split(cells []cell, i int, port uint16) []cell {
	upper := cells[i]
	upper.passed = upper.passed.clone()
	upper.traffic.First, cells[i].traffic.Last = port, port-1
	return slices.Insert(cells, i+1, upper)
}
