package vip

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"leadline/lib/machine/arp"
)

func virtual() netip.Addr { return netip.MustParseAddr("192.0.2.100") }

// machine is a candidate and its Wire, on a network in memory.
type machine struct {
	Election
	Candidate
	network       *network
	has, cut, off bool
	// phase is when in each Interval it steps.
	phase time.Duration
}

type network struct {
	machines []*machine
	now      time.Time
}

func newNetwork(seed uint64) *network {
	n, random := &network{now: time.Unix(0, 0)}, rand.New(rand.NewPCG(seed, 0))
	all := []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr("192.0.2.3")}
	for i, self := range all {
		candidate := Candidate{Address: virtual(), Self: self, Peers: slices.Delete(slices.Clone(all), i, i+1), Fit: true}
		n.machines = append(n.machines, &machine{Candidate: candidate, network: n, phase: time.Duration(random.IntN(int(Interval/tick))) * tick})
	}
	return n
}

func (m *machine) mac() arp.MAC { return arp.MAC("mac of " + m.Self.String()) }

func (m *machine) Ask(neighbour arp.MAC, addrs ...netip.Addr) (map[netip.Addr][]arp.MAC, error) {
	answers := map[netip.Addr][]arp.MAC{}
	for _, other := range m.network.machines {
		for _, addr := range addrs {
			hears := other != m && !m.cut && !other.cut && !other.off && (neighbour == "" || neighbour == other.mac())
			if hears && (addr == other.Self || addr == virtual() && other.has) {
				answers[addr] = append(answers[addr], other.mac())
			}
		}
	}
	return answers, nil
}

func (*machine) Announce(netip.Addr) error  { return nil }
func (m *machine) Hold(netip.Addr) error    { m.has = true; return nil }
func (m *machine) Release(netip.Addr) error { m.has = false; return nil }

const tick = 50 * time.Millisecond

// holders lets time pass, and returns who has the address then.
func (n *network) holders(t *testing.T, after time.Duration) (holders []int) {
	t.Helper()
	for range after / tick {
		n.now = n.now.Add(tick)
		for _, m := range n.machines {
			if !m.off && n.now.Sub(time.Unix(0, 0))%Interval == m.phase {
				if err := m.Step(m, m.Candidate, n.now); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
	for i, m := range n.machines {
		if m.has && !m.off {
			holders = append(holders, i)
		}
	}
	return holders
}

func TestOneFitMachineHasTheAddress(t *testing.T) {
	for seed := range uint64(50) {
		n := newNetwork(seed)
		m := n.machines
		for _, step := range []struct {
			when   string
			change func()
			within time.Duration
			want   string
		}{
			{"before all could answer", func() {}, silence - tick, "[]"},
			{"at first", func() {}, 2 * time.Second, "[0]"},
			{"with the holder off", func() { m[0].off = true }, silence + 2*Interval, "[1]"},
			{"with that one back", func() { *m[0] = machine{Candidate: m[0].Candidate, network: n} }, time.Minute, "[1]"},
			{"once the holder yields", func() { m[1].Yield, m[0].Fit = true, false }, 4 * time.Second, "[2]"},
			{"with the network split", func() { m[0].Fit, m[2].cut = true, true }, 4 * time.Second, "[0 2]"},
			{"once that heals", func() { m[2].cut = false }, upkeep + Interval, "[0]"},
		} {
			step.change()
			if got := fmt.Sprint(n.holders(t, step.within)); got != step.want || slices.ContainsFunc(m, func(m *machine) bool { return m.Stranger }) {
				t.Fatalf("seed %d, %s: the holders are %s, want %s and no stranger", seed, step.when, got, step.want)
			}
		}
	}
}

func TestAStrangerKeepsTheAddressAndIsNamed(t *testing.T) {
	n := newNetwork(1)
	n.holders(t, time.Minute)
	stranger := &machine{Candidate: Candidate{Self: netip.MustParseAddr("192.0.2.50")}, has: true, phase: -1}
	n.machines = append(n.machines, stranger)
	if got := n.holders(t, 2*strangerAfter); !slices.Equal(got, []int{3}) {
		t.Errorf("the holders are %v", got)
	}
	for i, m := range n.machines[:3] {
		if !m.Stranger || m.Holder != stranger.mac() {
			t.Errorf("machine %d has %+v", i, m.Election)
		}
	}
	stranger.off = true
	if got := n.holders(t, 4*time.Second); !slices.Equal(got, []int{1}) || n.machines[0].Stranger {
		t.Errorf("with the stranger gone, the holders are %v", got)
	}
}
