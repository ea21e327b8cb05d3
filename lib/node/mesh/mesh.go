package mesh

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/trace"
)

const (
	// maxFailing bounds the partners that are kept beyond their turn because they fail.
	maxFailing = 4
	// maxAnswers bounds a View, and the complainers that are probed in return.
	maxAnswers = 16
	// silentAfter is how long a partner has to answer before it is taken to be off.
	silentAfter = 5 * time.Second
)

// Mesh is one node's part in proving one lane. Round is called from one goroutine.
type Mesh struct {
	node agentapi.NodePlan
	lane Lane
	// nodes returns all nodes as the lane sees them, sorted by name.
	nodes func() []Peer
	// These are the ways to the machine.
	probe                 func(context.Context, Peer) diagnose.Echoes
	loadRules             func(context.Context) (*firewall.Rules, error)
	echoesIn, callBacksIn func(context.Context, Peer) trace.Loss

	listener listener
	round    int
	tracks   map[string]*track
	// losses are by the name of a complainer.
	losses map[string]*loss
	own    ownRule
	// proven are the partners with which all has passed at some time.
	proven map[string]bool
}

// track follows one partner from round to round.
type track struct {
	node Peer
	seen probe.Steady[diagnose.Echoes]
	last diagnose.Echoes
	loss loss
	// callBacks is nil unless they fail.
	callBacks *callBackLoss

	complaint    uint32
	complainedAt time.Time
	// reply counts only once a round that began after it has failed too. So a
	// partner that had yet to learn this node's lease is not misjudged, nor a mended path.
	reply *diagnose.PartnerReply
	// verdict is what was known in the last round that failed.
	verdict diagnose.Partner
}

// Outcome is the result of a Round.
type Outcome struct {
	Check agentapi.Check
	View  View
	// Reached are the partners whose echoes passed.
	Reached []Peer
	// Calm is whether nothing fails or is in doubt, so that the next round can wait.
	Calm bool
	// Covered is whether all has passed with every other node, and still does with this round's.
	Covered bool
}

// New returns the mesh of a node.
func New(node agentapi.NodePlan, lane Lane, nodes func() []Peer) *Mesh {
	m := &Mesh{node: node, lane: lane, nodes: nodes, proven: map[string]bool{}, loadRules: firewall.Load}
	m.probe, m.echoesIn, m.callBacksIn = m.Probe, m.watchEchoes, watchCallBacks
	m.listener = listener{callBack: m.callBack, callers: map[netip.Addr]*caller{}}
	return m
}

// callBack connects as the API server does for logs and exec, verifying the node's certificate.
func (m *Mesh) callBack(ctx context.Context, gateway netip.Addr) probe.Observation {
	for _, node := range m.nodes() {
		if node.Gateway() == gateway {
			return m.openKubelet(ctx, node.Addr)
		}
	}
	return probe.Observation{}
}

func (m *Mesh) openKubelet(ctx context.Context, addr netip.Addr) probe.Observation {
	return probe.Probe(ctx, probe.Target{Addr: addr, Port: kube.KubeletPort, TLS: m.node.TLS})
}

// Round probes this round's partners and judges what it knows of them.
func (m *Mesh) Round(ctx context.Context, self Peer) Outcome {
	nodes := m.nodes()
	complainers := slices.DeleteFunc(slices.Clone(nodes), func(n Peer) bool { return n.View.Complaints[self.Name] == 0 || !n.Leased() || n.Silent })
	complainers = complainers[:min(len(complainers), maxAnswers)]
	m.retrack(self, nodes)
	m.listener.forget()

	var probes sync.WaitGroup
	for _, t := range m.tracks {
		probes.Go(func() { m.follow(ctx, self, t) })
	}
	sent, answered := make([]trace.Loss, len(complainers)), make([]trace.Loss, len(complainers))
	for i, n := range complainers {
		if m.tracks[n.Name] == nil {
			// What arrives there tells the complainer which direction fails.
			probes.Go(func() { sent[i] = m.probe(ctx, n).Loss })
		}
		probes.Go(func() { answered[i] = m.echoesIn(ctx, n) })
	}
	probes.Wait()
	losses := map[string]*loss{}
	for i, n := range complainers {
		if t := m.tracks[n.Name]; t != nil {
			sent[i] = t.loss.last
		}
		losses[n.Name] = cmp.Or(m.losses[n.Name], &loss{})
		losses[n.Name].observe(cmp.Or(sent[i], answered[i]))
	}
	m.losses = losses
	return m.judge(ctx, self, nodes, complainers)
}

// retrack replaces the partners that did well with this round's.
func (m *Mesh) retrack(self Peer, nodes []Peer) {
	tracks := map[string]*track{}
	for _, node := range nodes {
		if t := m.tracks[node.Name]; t != nil && t.troubled() && node.partnerable() && len(tracks) < maxFailing {
			t.node, tracks[node.Name] = node, t
		}
	}
	for _, node := range Choose(self.Name, nodes, m.round) {
		t := cmp.Or(m.tracks[node.Name], &track{})
		t.node, tracks[node.Name] = node, t
	}
	m.tracks = tracks
	m.round++
}

func (t *track) troubled() bool { return !t.seen.Settled() || !t.seen.Value.Good() }

func (m *Mesh) follow(ctx context.Context, self Peer, t *track) {
	t.last = m.probe(ctx, t.node)
	// A loss has its own steadiness, and must not disturb that of the rest.
	t.loss.observe(t.last.Loss)
	t.last.Loss = trace.Loss{}
	if t.last.CallBack != probe.Unknown && t.last.CallBack != probe.OK && m.openKubelet(ctx, self.Addr).Outcome != probe.OK {
		// kubelet is not serving, which is no fault of the network.
		t.last.CallBack = probe.Unknown
	}
	if t.last.Pass && t.last.CallBack == probe.Unknown {
		t.last.CallBack = t.seen.Value.CallBack
	}
	if master := t.node; t.last.CallBack != probe.Unknown && t.last.CallBack != probe.OK {
		t.callBacks = cmp.Or(t.callBacks, &callBackLoss{})
		t.callBacks.renew(func() trace.Loss { return m.callBacksIn(ctx, master) })
	} else if t.seen.Value.Good() {
		t.callBacks = nil
	}
	if m.lane.First() && t.node.Master && t.last.Pass && t.last.CallBack == probe.Unknown && t.last.PathMTU == 0 && !self.Started {
		t.seen = probe.Steady[diagnose.Echoes]{} // The gate needs the way back: no verdict yet.
	} else {
		t.seen.Observe(t.last, t.last.Good())
	}

	switch answer := t.node.View.Answers[self.Name]; {
	case t.seen.Value.Carried() || !t.seen.Known():
		t.complaint, t.reply = 0, nil
	case t.last.Carried():
	case t.complaint == 0:
		t.complaint, t.complainedAt = rand.Uint32()|1, time.Now()
	case answer.Complaint == t.complaint:
		t.reply = &answer.PartnerReply
	}
}

func (m *Mesh) judge(ctx context.Context, self Peer, nodes, complainers []Peer) Outcome {
	outcome := Outcome{View: View{Complaints: map[string]uint32{}, Answers: map[string]Answer{}}, Calm: len(complainers) == 0}
	rules := &rules{mesh: m, self: self}
	view := diagnose.Mesh{Unit: self.Unit, Master: self.Master, Started: self.Started, Addr: m.node.Address, Overlay: m.lane.Addr, Port: m.lane.Port, OwnCNI: m.lane.Bare()}
	undecided := false
	for _, name := range slices.Sorted(maps.Keys(m.tracks)) {
		t := m.tracks[name]
		outcome.Calm = outcome.Calm && !t.troubled()
		m.proven[name] = m.proven[name] || t.last.Good()
		if t.last.Pass {
			outcome.Reached = append(outcome.Reached, t.node)
		}
		if t.complaint != 0 {
			outcome.View.Complaints[name] = t.complaint
		}
		partner := m.partner(ctx, t, rules)
		awaited := t.complaint != 0 && t.reply == nil && partner.Local == nil && time.Since(t.complainedAt) < silentAfter
		if !t.seen.Known() || awaited || partner.Local == nil && !t.seen.Value.Pass && t.loss.suspected() {
			undecided = true
			continue
		}
		view.Partners = append(view.Partners, partner)
	}
	// Masters come first: a fault with one of them is the one to mend first.
	slices.SortStableFunc(view.Partners, func(a, b diagnose.Partner) int { return cmp.Compare(rank(a), rank(b)) })
	causes := append(view.Causes(), m.closedHere(ctx, rules, nodes))
	outcome.Covered = outcome.Calm && !slices.ContainsFunc(nodes, func(n Peer) bool { return n.Name != self.Name && n.partnerable() && !m.proven[n.Name] })
	var called bool
	outcome.View.CallBacks, called = m.callNewNodes(ctx, self, nodes)
	outcome.Calm = outcome.Calm && called && m.own.cause == nil

	for _, n := range complainers {
		lost := m.losses[n.Name]
		found := rules.blocking(ctx, rules.echoLoss(n, lost.steady.Value), append(rules.tunnel(n), rules.echoFrom(n)...)...)
		causes = append(causes, found.cause)
		// An answer that names nothing here would have the complainer blame the network.
		if found.cause != nil || !lost.suspected() {
			outcome.View.Answers[n.Name] = Answer{Complaint: n.View.Complaints[self.Name], PartnerReply: m.reply(n, outcome.Reached, found)}
		}
	}
	for _, n := range nodes {
		if lost := m.listener.lost(n.Gateway()); lost.Here() {
			causes = append(causes, rules.blocking(ctx, kubeletLoss(n, lost), rules.kubeletOf(n)).cause)
			break
		}
	}
	if !self.Started && !self.Master && !slices.ContainsFunc(nodes, func(n Peer) bool { return n.Master && n.partnerable() }) {
		causes, outcome.Calm = append(causes, reason.Waiting(diagnose.CodeProbing, "no master answers probes on %s yet", m.lane.Port)), false
	}
	if outcome.Check = agentapi.Found(causes...); undecided && !self.Started && len(outcome.Check.Causes) == 0 {
		outcome.Check = agentapi.Check{}
	}
	return outcome
}

// reply tells a complainer how the last round went with the other partners.
func (m *Mesh) reply(complainer Peer, reached []Peer, found fault) diagnose.PartnerReply {
	said := diagnose.PartnerReply{Heard: m.listener.heard(complainer.Gateway()), Rule: found.rule, Loses: found.loses}
	for _, other := range reached {
		if other.Name != complainer.Name {
			said.Reaches = true
			said.Carries = said.Carries || m.tracks[other.Name].last.Carried()
		}
	}
	return said
}

func rank(p diagnose.Partner) int {
	if p.Master {
		return 0
	}
	return 1
}

func (m *Mesh) partner(ctx context.Context, t *track, rules *rules) diagnose.Partner {
	partner := diagnose.Partner{
		Unit: t.node.Unit, Addr: t.node.Lease.Addr, Master: t.node.Master, Seen: t.seen.Value,
		Heard: m.listener.heard(t.node.Gateway()), Reply: t.reply,
	}
	switch {
	case !t.seen.Known() || partner.Seen.Good():
		return partner
	case !partner.Seen.Pass:
		partner.Local = rules.blocking(ctx, rules.echoLoss(t.node, t.loss.steady.Value), rules.tunnel(t.node)...).cause
	case partner.Seen.PathMTU == 0:
		var lost trace.Loss
		if t.callBacks != nil {
			lost = t.callBacks.verdict.Get()
		}
		partner.Local = rules.blocking(ctx, kubeletLoss(t.node, lost), rules.kubeletFrom(t.node)).cause
	}
	// The cause is held still while a mended path proves itself.
	if t.last.Good() && t.verdict.Unit != "" {
		return t.verdict
	}
	partner.Route = probe.RouteTo(t.node.Lease.Addr)
	t.verdict = partner
	return partner
}
