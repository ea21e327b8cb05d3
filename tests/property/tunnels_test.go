package property

import (
	"math/rand/v2"
	"slices"
	"testing"

	"leadline/lib/charm/unit/unittest"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/machine/podnet"
)

func (w *world) nodes() []*unittest.Unit {
	return slices.DeleteFunc(slices.Concat(w.staying(w.masters), w.staying(w.workers)), func(u *unittest.Unit) bool { return u.Plan().Node.Name == "" })
}

func (w *world) wantTunnels(want podnet.Tunnels) {
	w.t.Helper()
	for _, u := range w.nodes() {
		if got := u.Plan().Node.Tunnels; got != want {
			w.t.Fatalf("%s runs %+v, want %+v", u.Name, got, want)
		}
	}
}

func TestAMoveWaitsForEveryNode(t *testing.T) {
	const port = 51820
	w := running(t, 1, 2, 2, 0)
	closed := w.staying(w.workers)[1]
	for _, move := range []struct{ proving, settled podnet.Tunnels }{
		{podnet.Tunnels{Carrier: podnet.VXLAN, Goal: podnet.WireGuard, WireGuardPort: port}, podnet.Settled(podnet.WireGuard, port)},
		{podnet.Tunnels{Carrier: podnet.WireGuard, Goal: podnet.VXLAN, WireGuardPort: port}, podnet.Tunnels{}},
	} {
		w.faults[closed.Name] = newPathLost
		w.masters.Configure(jujutest.Values{"enable-wireguard": move.proving.Goal == podnet.WireGuard})
		w.Settle()
		w.wantTunnels(move.proving)
		closed.WantStatus(juju.Blocked, string(newPathLost))
		w.leaderOf(w.masters).WantStatus(juju.Waiting, "waits for "+string(closed.Name))
		w.converge()
		w.wantTunnels(move.settled)
	}
}

func TestAClusterBornWithWireGuardNeverRunsVXLAN(t *testing.T) {
	w := newWorld(t, false)
	w.masters.Configure(jujutest.Values{"enable-wireguard": true})
	for _, a := range []*application{w.etcd, w.masters, w.masters, w.workers} {
		w.addUnit(a)
	}
	for w.integrate() {
	}
	c := &chaos{world: w, Rand: rand.New(rand.NewPCG(1, 3))}
	for range 150 {
		c.runHook()
		w.wantTunnels(podnet.Settled(podnet.WireGuard, 51820))
	}
	w.converge()
	w.wantTunnels(podnet.Settled(podnet.WireGuard, 51820))
}

// TestNoNodeSendsWhereAnotherDoesNotListen changes its mind, kills hooks and changes leaders in the middle of moves.
func TestNoNodeSendsWhereAnotherDoesNotListen(t *testing.T) {
	for seed := range uint64(3) {
		w := running(t, 1, 2, 2, 0)
		c := &chaos{world: w, Rand: rand.New(rand.NewPCG(seed, 4))}
		w.Shuffle(seed)
		wanted, seen := false, map[podnet.Tunnels]bool{}
		for move := range 300 {
			switch dice := c.IntN(100); {
			case dice < 3 || move == 0:
				wanted = !wanted
				w.masters.Configure(jujutest.Values{"enable-wireguard": wanted})
			case dice < 6:
				c.elect(w.masters, pick(c, c.staying(w.masters)))
			default:
				c.runHook()
			}
			for _, from := range w.nodes() {
				sends := from.Plan().Node.Tunnels
				seen[sends] = true
				for _, to := range w.nodes() {
					if listens := to.Plan().Node.Tunnels; !listens.Runs(sends.InUse()) {
						t.Fatalf("seed %d, move %d: %s has %+v and %s has %+v", seed, move, from.Name, sends, to.Name, listens)
					}
				}
			}
		}
		if len(seen) < 4 {
			t.Errorf("seed %d has only seen %v", seed, seen)
		}
		w.Settle()
		for _, u := range w.nodes() {
			u.Fire("update-status") // A real agent asks for a hook after one that has stopped wireguard-go, and deleted its record.
		}
		w.converge()
		w.wantTunnels(podnet.Settled(map[bool]podnet.Kind{false: podnet.VXLAN, true: podnet.WireGuard}[wanted], 51820))
	}
}
