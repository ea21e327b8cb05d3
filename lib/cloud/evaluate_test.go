package cloud

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// A small world, in which every packet can be tried. Rules also reach the edges of the range of replies.
const (
	firstAddress = 0x0a000000
	smallPorts   = 12
)

type world struct {
	*rand.Rand
	hosts []Host
	needs []Need
}

func some[T any](w *world, most int, one func() T) []T {
	all := make([]T, w.IntN(most+1))
	for i := range all {
		all[i] = one()
	}
	return all
}

func pick[T any](w *world, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *world) label() string { return pick(w, "a", "b", "c") }

func (w *world) selector() Selector {
	return Selector{Labels: some(w, 2, w.label), Spans: some(w, 2, func() Span {
		first := firstAddress + w.Uint32N(8)
		return Span{First: first, Last: first + w.Uint32N(80)}
	})}
}

func (w *world) traffic(protocols ...string) Traffic {
	first := pick(w, 1, 1, 1, 32762, 60994) + w.IntN(smallPorts)
	return Between(pick(w, protocols...), first, pick(w, first, first+w.IntN(smallPorts), 65535))
}

func (w *world) rule(unsure bool) *Rule {
	return &Rule{
		Action: pick(w, Allow, Allow, Deny, Pass), Targets: some(w, 1, w.selector), Peers: some(w, 2, w.selector),
		Traffic: some(w, 3, func() Traffic { return w.traffic(TCP, TCP, UDP, ICMP, AnyProtocol) }),
		Unsure:  unsure && w.IntN(5) == 0,
	}
}

func newWorld(seed uint64, unsure bool) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0))}
	filters := make([]*Filter, 4)
	for i := range filters {
		filters[i] = &Filter{
			Direction: pick(w, Ingress, Egress), Stateless: w.IntN(3) == 0, Default: &Rule{Action: pick(w, Allow, Deny)},
			Tiers: some(w, 3, func() []*Rule { return some(w, 5, func() *Rule { return w.rule(unsure) }) }),
		}
	}
	// Now and then there are more hosts than one word of a set holds.
	for i := range pick(w, 2, 3, 4, 5, 6, 7, 70) {
		w.hosts = append(w.hosts, Host{
			Span: Span{First: firstAddress + uint32(i), Last: firstAddress + uint32(i)}, Labels: some(w, 2, w.label),
			Filters: some(w, 3, func() *Filter { return pick(w, filters...) }),
		})
	}
	hosts := func() []int { return w.Perm(len(w.hosts))[:w.IntN(min(len(w.hosts), 6)+1)] }
	for range 2 {
		first := 1 + w.IntN(smallPorts)
		w.needs = append(w.needs, Need{Traffic: Between(pick(w, TCP, UDP, ICMP), first, first+w.IntN(smallPorts)), From: hosts(), To: hosts()})
	}
	return w
}

type packet struct {
	from, to  int
	protocol  string
	port      uint16
	reply     bool
	direction Direction
}

func selects(selectors []Selector, host Host) bool {
	for _, s := range selectors {
		inSpan := slices.ContainsFunc(s.Spans, func(span Span) bool { return span.First <= host.Span.First && host.Span.Last <= span.Last })
		if !inSpan && !slices.ContainsFunc(s.Labels, func(label string) bool { return slices.Contains(host.Labels, label) }) {
			return false
		}
	}
	return true
}

// deciders is the model: it carries one packet past each filter, rule by rule.
// Holds says whether the unknown condition of an Unsure rule is met.
func (w *world) deciders(p packet, holds func() bool) map[*Rule]bool {
	at, peer := w.hosts[p.to], w.hosts[p.from]
	if p.direction == Egress {
		at, peer = peer, at
	}
	matches := func(rule *Rule) bool {
		return selects(rule.Targets, at) && selects(rule.Peers, peer) && (!rule.Unsure || holds()) &&
			slices.ContainsFunc(rule.Traffic, func(t Traffic) bool {
				return (t.Protocol == AnyProtocol || t.Protocol == p.protocol) && t.First <= p.port && p.port <= t.Last
			})
	}
	deciders := map[*Rule]bool{}
	for _, filter := range at.Filters {
		if filter.Direction != p.direction || p.reply && !filter.Stateless {
			continue
		}
		decider := filter.Default
		for _, tier := range filter.Tiers {
			if i := slices.IndexFunc(tier, matches); i >= 0 && tier[i].Action != Pass {
				decider = tier[i]
				break
			}
		}
		deciders[decider] = true
	}
	return deciders
}

// packets calls visit with each packet of each need, and the verdicts that cover it.
func (w *world) packets(visit func(packet, []Verdict)) {
	verdicts := Evaluate(w.hosts, w.needs)
	try := func(need *Need, p packet) {
		for _, p.direction = range []Direction{Ingress, Egress} {
			visit(p, slices.DeleteFunc(slices.Clone(verdicts), func(v Verdict) bool {
				return v.Need != need || v.Direction != p.direction || v.Reply != p.reply || v.Traffic.Protocol != p.protocol ||
					p.port < v.Traffic.First || p.port > v.Traffic.Last || !slices.Contains(v.From, p.from) || !slices.Contains(v.To, p.to)
			}))
		}
	}
	for i := range w.needs {
		need := &w.needs[i]
		for _, from := range need.From {
			for _, to := range need.To {
				if from == to {
					continue
				}
				for port := need.Traffic.First; port <= min(need.Traffic.Last, 2*smallPorts); port++ {
					try(need, packet{from: from, to: to, protocol: need.Traffic.Protocol, port: port})
				}
				for _, port := range []uint16{32768, 32769, 32772, 45000, 60995, 60998, 60999} {
					if need.Traffic.Protocol == TCP {
						try(need, packet{from: to, to: from, protocol: TCP, port: port, reply: true})
					}
				}
			}
		}
	}
}

func TestEvaluateNamesTheRulesThatAPacketMeets(t *testing.T) {
	outcomes := map[Action]int{}
	for seed := range uint64(1000) {
		w := newWorld(seed, false)
		w.packets(func(p packet, verdicts []Verdict) {
			want, got := w.deciders(p, nil), map[*Rule]bool{}
			for _, v := range verdicts {
				got[v.Rule] = true
				outcomes[v.Rule.Action]++
				if !want[v.Rule] || v.Doubt != nil {
					t.Fatalf("seed %d: %+v is said to meet %+v, and does not", seed, p, v.Rule)
				}
			}
			if len(got) != len(want) {
				t.Fatalf("seed %d: %+v meets %d deciding rules, and has verdicts from %d", seed, p, len(want), len(got))
			}
		})
	}
	if outcomes[Allow] < 10000 || outcomes[Deny] < 10000 {
		t.Errorf("the worlds are too one-sided to prove much: %v", outcomes)
	}
}

func TestAVerdictWithoutDoubtHoldsWhateverUnsureRulesDo(t *testing.T) {
	doubted := 0
	for seed := range uint64(500) {
		w := newWorld(seed, true)
		w.packets(func(p packet, verdicts []Verdict) {
			dropped := false
			for rule := range w.deciders(p, func() bool { return w.IntN(2) == 0 }) {
				dropped = dropped || rule.Action == Deny
			}
			doubt := slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.Doubt != nil })
			denied := slices.ContainsFunc(verdicts, Verdict.Denied)
			if denied && !dropped || dropped && !denied && !doubt {
				t.Fatalf("seed %d: %+v is dropped: %t, but denied: %t, in doubt: %t", seed, p, dropped, denied, doubt)
			}
			if doubt {
				doubted++
			}
		})
	}
	if doubted == 0 {
		t.Error("no verdict was in doubt")
	}
}

// BenchmarkEvaluate gives each of 500 machines rules of its own among 2,000, so
// that no two can be judged together.
func BenchmarkEvaluate(b *testing.B) {
	const machines, rules = 500, 2000
	random := rand.New(rand.NewPCG(1, 0))
	tier := make([]*Rule, rules)
	for i := range tier {
		first, port := firstAddress+random.Uint32N(machines), []int{2379, 4789, 6443, 10250, 30000 + i}[random.IntN(5)]
		tier[i] = &Rule{
			Action: []Action{Allow, Deny}[i%2], Traffic: []Traffic{Between(TCP, port, port+10), Between(UDP, port, port+10)},
			Targets: []Selector{{Labels: []string{fmt.Sprint(i % machines)}}}, Peers: []Selector{{Spans: []Span{{first, first + 64}}}},
		}
	}
	filters := []*Filter{
		{Direction: Ingress, Tiers: [][]*Rule{tier}, Default: Lacking("a rule")},
		{Direction: Egress, Tiers: [][]*Rule{tier}, Default: &Rule{Action: Allow}},
	}
	hosts, all := make([]Host, machines), make([]int, machines)
	for i := range hosts {
		addr := firstAddress + uint32(i)
		hosts[i], all[i] = Host{Span: Span{addr, addr}, Labels: []string{fmt.Sprint(i)}, Filters: filters}, i
	}
	var needs []Need
	for _, traffic := range []Traffic{Port(TCP, 2379), Port(TCP, 6443), Port(TCP, 10250), Port(UDP, 4789), Between(TCP, 30000, 32767)} {
		needs = append(needs, Need{Traffic: traffic, From: all, To: all})
	}
	for b.Loop() {
		Evaluate(hosts, needs)
	}
}
