package etcdschedule

import (
	"errors"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"leadline/lib/base/disk"
	"leadline/lib/etcd/etcdbackup"
)

func TestMetricsFollowTheDisk(t *testing.T) {
	now, own := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC), member{leader: 2}
	keeper := newKeeper(t, &own, &now)
	must := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	type gauges = map[string]float64
	want := func(when string, want gauges) {
		t.Helper()
		// Each look is that of an agent which has just restarted.
		registry := prometheus.NewPedanticRegistry()
		registry.MustRegister(prometheus.CollectorFunc((&Keeper{Files: keeper.Files, Now: keeper.Now}).Collect))
		families, err := registry.Gather()
		got := gauges{}
		for _, family := range families {
			got[strings.TrimPrefix(family.GetName(), "leadline_snapshot_")] = family.GetMetric()[0].GetGauge().GetValue()
		}
		if err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %v (%v), want %v", when, got, err, want)
		}
	}
	after := func(pause time.Duration) float64 {
		t.Helper()
		now = now.Add(pause)
		must(keeper.Round(t.Context()))
		return float64(now.Unix())
	}

	want("with no schedule", nil)
	schedule := Schedule{Dir: t.TempDir(), Interval: time.Hour, Retention: etcdbackup.Retention{Newest: 5}}
	must(keeper.Set(schedule), writeData(schedule))
	want("before the first snapshot", gauges{"time_seconds": 0, "interval_seconds": 3600})
	first := after(0)
	want("after it", gauges{"time_seconds": first, "interval_seconds": 3600})

	own.silence = errors.New("no answer")
	after(2 * time.Hour)
	folder := etcdbackup.Folder(schedule.store().Snapshots())
	must(disk.Write(folder.Path("manual-20300101T130000Z.db"), nil, disk.Private), disk.Write(folder.Path("scheduled-20400101T000000Z.db"), nil, disk.Private))
	want("with etcd down, a manual snapshot and one from the future", gauges{"time_seconds": first, "interval_seconds": 3600})

	own.silence, schedule.Remote = nil, refusingStore(t)
	must(keeper.Set(schedule))
	second := after(0)
	want("on a follower", gauges{"time_seconds": second, "interval_seconds": 3600, "store_failing": 0})
	own.leader = 1
	third := after(time.Hour)
	want("on the leader", gauges{"time_seconds": third, "interval_seconds": 3600, "store_failing": 1})
	own.leader = 2
	after(RetryAfter)
	want("once another leads", gauges{"time_seconds": third, "interval_seconds": 3600, "store_failing": 0})

	must(os.RemoveAll(string(folder)), disk.Write(string(folder), nil, disk.Private))
	want("with no folder", gauges{"time_seconds": 0, "interval_seconds": 3600, "store_failing": 0})
	must(keeper.Cancel())
	want("with snapshots off", nil)
}
