package etcd

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"leadline/lib/charm/unit/unittest"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

func TestAnyOrderConverges(t *testing.T) { converge(t, 8) }

func converge(t *testing.T, seeds uint64) {
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w, dice := newWorld(t), rand.New(rand.NewPCG(seed, 1))
			w.Shuffle(seed)
			pick := func() *unittest.Unit { return w.Units()[dice.IntN(len(w.Units()))] }
			for range 1 + dice.IntN(3) {
				w.add()
			}
			w.stir(dice, pick)
			w.raftOf(pick()).put("kept", "yes")
			for range 2 {
				switch members := len(w.Units()); dice.IntN(4) {
				case 0:
					w.add()
					w.add()
				case 1:
					for range min(2, members-1) {
						pick().Remove()
					}
				case 2:
					w.etcd.Configure(jujutest.Values{"management_port": 3000 + dice.IntN(9)})
				case 3:
					u := pick()
					w.act(u, "restore", jujutest.Values{"file": w.act(u, "snapshot", nil)["path"]})
				}
				w.stir(dice, pick)
				w.wantMembers(w.Units()...)
			}
			if w.founded != 1 || len(w.Secrets) != 1 {
				t.Errorf("%d clusters were founded, with %d CAs", w.founded, len(w.Secrets))
			}
			for _, u := range w.Units() {
				u.WantSettled()
			}
		})
	}
}

// stir runs hooks in a random order, with kills, repeats and new leaders, and then lets the model settle.
func (w *world) stir(dice *rand.Rand, pick func() *unittest.Unit) {
	w.t.Helper()
	for range 60 {
		switch u := pick(); dice.IntN(8) {
		case 0:
			u.KillNext(jujutest.Kill{After: 1 + dice.IntN(40)})
			u.Step()
		case 1:
			u.KillNext(jujutest.Kill{BetweenCommits: true})
			u.Step()
		case 2:
			w.etcd.Elect(u.Unit)
		case 3:
			u.Queue("update-status")
		default:
			w.Step()
		}
		for _, u := range w.Units() {
			if state := u.Status.State; (state == juju.Waiting || state == juju.Blocked) && u.Status.Message == "" {
				w.t.Fatalf("%s is %s with no reason", u.Name, state)
			}
		}
	}
	for _, u := range w.Units() {
		u.KillNext(jujutest.Kill{})
	}
	w.Settle()
}
