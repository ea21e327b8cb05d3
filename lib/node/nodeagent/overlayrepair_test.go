package nodeagent

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"leadline/lib/base/loop"
	"leadline/lib/base/repair"
	"leadline/lib/machine/podnet"
	"leadline/lib/node/mesh"
)

func TestOnlyRealRepairsOfTheOverlayAreRecorded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pods := new(network)
		w := newWatch(t, pods)
		w.nodes.put(newNode("self", "10.244.1.0/24"))
		<-w.overlayDue // Or the first look might come before the damage.
		suffer := func(damage podnet.Damage) {
			damage.Text = "it was wrong"
			pods.damage.Set(&damage)
			loop.Nudge(w.overlayDue)
		}
		loseWay := func() { suffer(podnet.Damage{Lease: w.nodes.get("a").Leases[podnet.VXLAN][0]}) }
		mends := func() error { pods.damage.Set(nil); return nil }
		var starts int32
		var records int
		for _, step := range []struct {
			when    string
			do      func()
			starts  int32
			records int
		}{
			{"a slow start", func() { go w.keepOverlay(t.Context()); later(0); suffer(podnet.Damage{}) }, 2, 0},
			{"a node joins, and the network hears late", func() {
				// The damage comes first, since the node brings a look at once.
				joiner := newNode("a", "10.244.0.0/24")
				pods.damage.Set(&podnet.Damage{Text: "it is missing", Lease: mesh.NodeOf(joiner, pods.whole()).Leases[podnet.VXLAN][0]})
				w.nodes.put(joiner)
			}, 1, 0},
			{"the way to it is lost", loseWay, 1, 1},
			{"it leaves, and the list hears late", func() {
				loseWay()
				later(overlaySettle + loop.Busy)
				w.nodes.drop(func(name string) bool { return name == "a" })
			}, 1, 0},
			{"the device is wrong", func() { suffer(podnet.Damage{}) }, 1, 1},
			{"a plugin is at work", func() { suffer(podnet.Damage{Mend: mends}); later(loop.Busy); pods.damage.Set(nil) }, 0, 0},
			{"the file is wrong", func() { suffer(podnet.Damage{Mend: mends}) }, 0, 1},
			{"it cannot be written", func() { suffer(podnet.Damage{Mend: func() error { return errors.ErrUnsupported }}) }, 0, 0},
		} {
			step.do()
			later(time.Minute)
			starts, records = starts+step.starts, records+step.records
			if got := (repair.Log{Paths: w.paths}).All(); pods.starts.Load() != starts || len(got) != records {
				t.Fatalf("%s: %d starts and the repairs %v, want %d and %d", step.when, pods.starts.Load(), got, starts, records)
			}
		}
	})
}
