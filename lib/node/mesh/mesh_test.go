package mesh

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/family"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/trace"
	"leadline/lib/node/flannel"
)

// rounds plays a master and two workers, which see each other's views. Node 2 may be off.
type rounds struct {
	nodes  []Peer
	meshes []*Mesh
	echoes func(from, to int) diagnose.Echoes
	off    bool
	// unanswered is what each node sees of what comes in, and blamed holds every cause that any has given.
	unanswered [3]trace.Loss
	blamed     map[string]bool
}

func vxlan() Lane {
	return Lane{Lane: flannel.Tunnel{}.Lane(podnet.Config{VXLANPort: 4789}, family.IPv4)}
}

func newRounds() *rounds {
	r := &rounds{nodes: fleet(7)[4:], blamed: map[string]bool{}}
	for i := range r.nodes {
		r.nodes[i].Lease.Addr = netip.AddrFrom4([4]byte{127, 0, 0, byte(i)})
		m := New(agentapi.NodePlan{}, vxlan(), func() []Peer { return r.nodes })
		m.probe = func(_ context.Context, to Peer) diagnose.Echoes { return r.echoes(i, int(to.Lease.Addr.As4()[3])) }
		m.loadRules = func(context.Context) (*firewall.Rules, error) { return nil, errors.ErrUnsupported }
		m.echoesIn = func(context.Context, Peer) trace.Loss { return r.unanswered[i] }
		m.callBacksIn = m.echoesIn
		r.meshes = append(r.meshes, m)
	}
	return r
}

// play returns each node's first cause after some rounds: "-" for none, and "?" for no verdict.
func (r *rounds) play(ctx context.Context, count int) string {
	codes := []string{"?", "?", "?"}
	for range count {
		for i, m := range r.meshes {
			if r.off && i == 2 {
				continue
			}
			outcome := m.Round(ctx, r.nodes[i])
			r.nodes[i].View = outcome.View
			if causes := outcome.Check.Causes; len(causes) > 0 {
				codes[i] = string(causes[0].Code)
				r.blamed[fmt.Sprint(i, " ", codes[i])] = true
			} else if outcome.Check.Known {
				codes[i] = "-"
			}
		}
		time.Sleep(time.Second)
	}
	return fmt.Sprint(codes)
}

func passing(int, int) diagnose.Echoes { return diagnose.Echoes{Pass: true, CallBack: probe.OK} }

func atNode2(seen diagnose.Echoes) func(from, to int) diagnose.Echoes {
	return func(from, to int) diagnose.Echoes {
		if from == 2 || to == 2 {
			return seen
		}
		return passing(from, to)
	}
}

func TestOnlyTheNodeAtFaultIsBlamedUntilItIsMended(t *testing.T) {
	lost := atNode2(diagnose.Echoes{})
	for name, c := range map[string]struct {
		echoes func(from, to int) diagnose.Echoes
		off    bool
		rounds int
		want   string
	}{
		"two lost rounds":    {lost, false, 2, "[- - -]"},
		"a node is cut off":  {lost, false, 10, "[- - overlay-filtered]"},
		"a node is off":      {lost, true, 10, "[- - ?]"},
		"its path is narrow": {atNode2(diagnose.Echoes{Pass: true, PathMTU: 1300}), false, 10, "[- - path-mtu]"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRounds()
			r.echoes = passing
			r.play(t.Context(), 1)
			r.echoes, r.off = c.echoes, c.off
			if got := r.play(t.Context(), c.rounds); got != c.want {
				t.Errorf("%s: got %s, want %s", name, got, c.want)
			}
			r.echoes, r.off = passing, false
			if got := r.play(t.Context(), 3); got != "[- - -]" {
				t.Errorf("%s, then mended: got %s", name, got)
			}
			for _, node := range r.nodes {
				if len(node.View.Complaints)+len(node.View.Answers) > 0 {
					t.Errorf("%s, then mended: %s still says %v", name, node.Name, node.View)
				}
			}
		})
	}
}

func TestALossOnOneMachineIsBlamedThereAlone(t *testing.T) {
	unsent, unanswered := trace.Loss{Way: trace.Unsent}, trace.Loss{Way: trace.Unanswered}
	// between fails the echoes of the master, node 0, and of node 2.
	between := func(master, worker diagnose.Echoes) func(from, to int) diagnose.Echoes {
		return func(from, to int) diagnose.Echoes {
			if from+to != 2 {
				return passing(from, to)
			}
			return []diagnose.Echoes{0: master, 2: worker}[from]
		}
	}
	good := passing(0, 0)
	for name, c := range map[string]struct {
		echoes     func(from, to int) diagnose.Echoes
		unanswered [3]trace.Loss
		rounds     int
		want       string
	}{
		"the master's do not leave":    {between(diagnose.Echoes{Loss: unsent}, diagnose.Echoes{}), [3]trace.Loss{}, 12, "map[0 host-drops:true]"},
		"the worker's do not leave":    {between(diagnose.Echoes{}, diagnose.Echoes{Loss: unsent}), [3]trace.Loss{}, 12, "map[2 host-drops:true]"},
		"for two rounds":               {between(diagnose.Echoes{}, diagnose.Echoes{Loss: unsent}), [3]trace.Loss{}, 2, "map[]"},
		"the master does not answer":   {between(good, diagnose.Echoes{}), [3]trace.Loss{0: unanswered}, 12, "map[0 host-drops:true]"},
		"its call-back does not leave": {between(good, diagnose.Echoes{Pass: true, CallBack: probe.LostThere}), [3]trace.Loss{}, 12, "map[]"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRounds()
			r.echoes = passing
			r.play(t.Context(), 1)
			r.echoes, r.unanswered = c.echoes, c.unanswered
			if r.play(t.Context(), c.rounds); fmt.Sprint(r.blamed) != c.want {
				t.Errorf("%s: got %v, want %s", name, r.blamed, c.want)
			}
			r.echoes, r.unanswered = passing, [3]trace.Loss{}
			if got := r.play(t.Context(), 4); got != "[- - -]" {
				t.Errorf("%s, then mended: got %s", name, got)
			}
		})
	}
}

func TestTheFirstEchoesToANewPartnerMayStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRounds()
		r.nodes[2].Started, r.echoes = false, atNode2(diagnose.Echoes{Loss: trace.Loss{Way: trace.Unsent}})
		if got := r.play(t.Context(), 2); got != "[- - ?]" || len(r.blamed) > 0 {
			t.Errorf("got %s, after %v", got, r.blamed)
		}
	})
}

func TestAMasterAnswersForCallBacksThatDoNotLeave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRounds()
		r.echoes = passing
		master := &r.meshes[0].listener
		master.callBack = func(context.Context, netip.Addr) probe.Observation {
			return probe.Observation{Outcome: probe.Timeout, Loss: trace.Loss{Way: trace.Unsent}}
		}
		var told probe.Outcome
		for range 4 {
			told = master.hear(t.Context(), r.nodes[2].Gateway(), true)
			time.Sleep(2 * callBackRest)
		}
		if got := r.play(t.Context(), 1); got != "[host-drops - -]" || told != probe.LostThere {
			t.Errorf("got %s, and the worker is told %s", got, told)
		}
	})
}

func TestANewNodeNeedsTheWayBackFromAMaster(t *testing.T) {
	for want, c := range map[string]struct {
		callBack probe.Outcome
		master   bool
	}{
		"[- - -]":       {probe.OK, true},
		"[- - ?]":       {probe.Unknown, true},
		"[- - probing]": {probe.OK, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRounds()
			r.nodes[0].Master, r.nodes[2].Started, r.echoes = c.master, false, atNode2(diagnose.Echoes{Pass: true, CallBack: c.callBack})
			if got := r.play(t.Context(), 3); got != want {
				t.Errorf("%+v: got %s, want %s", c, got, want)
			}
		})
	}
}

func TestCallBacksRestAndGrowOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls, from := 0, netip.MustParseAddr("10.244.1.0")
		l := listener{callers: map[netip.Addr]*caller{}, callBack: func(context.Context, netip.Addr) probe.Observation {
			calls++
			return probe.Observation{Outcome: probe.Refused}
		}}
		for i, step := range []struct {
			after       time.Duration
			heard, asks bool
			want        probe.Outcome
			calls       int
		}{
			{0, false, false, probe.Unknown, 0},
			{0, true, true, probe.Unknown, 1},
			{callBackRest / 2, true, true, probe.Refused, 1},
			{callBackRest, true, true, probe.Refused, 2},
			{2 * callBackLife, false, true, probe.Unknown, 3},
		} {
			time.Sleep(step.after)
			heard, got := l.heard(from), l.hear(t.Context(), from, step.asks)
			if synctest.Wait(); heard != step.heard || got != step.want || calls != step.calls {
				t.Errorf("echo %d: heard before: %t, %s, %d calls; want %+v", i, heard, got, calls, step)
			}
		}
	})
}

func TestALaneIsCoveredOnlyOnceEveryNodeHasPassed(t *testing.T) {
	nodes, closed := fleet(30), true
	m := New(agentapi.NodePlan{}, vxlan(), func() []Peer { return nodes })
	m.loadRules = func(context.Context) (*firewall.Rules, error) { return nil, errors.ErrUnsupported }
	m.probe = func(_ context.Context, to Peer) diagnose.Echoes {
		return diagnose.Echoes{Pass: !closed || to.Name != nodes[17].Name}
	}
	for round := range 30 {
		if m.Round(t.Context(), nodes[9]).Covered {
			t.Fatalf("round %d is covered, and one node has never answered", round)
		}
	}
	closed = false
	if m.Round(t.Context(), nodes[9]); !m.Round(t.Context(), nodes[9]).Covered {
		t.Error("it is not covered once that node answers")
	}
}
