package etcdschedule

import (
	"github.com/prometheus/client_golang/prometheus"

	"leadline/lib/etcd/etcdbackup"
)

// Collect sends the metrics of the schedule, if one is in force. They come from the
// disk, so they outlast the agent, and any goroutine may ask.
func (k *Keeper) Collect(metrics chan<- prometheus.Metric) {
	schedule, found, _ := k.Schedule() // The unit's status tells of a file that cannot be read.
	if !found {
		return
	}
	gauge := func(name, help string, value float64) {
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("leadline_snapshot_"+name, help, nil, nil), prometheus.GaugeValue, value)
	}
	// A folder that cannot be read is no backup.
	newest, _ := etcdbackup.Folder(schedule.store().Snapshots()).Newest(etcdbackup.Scheduled, k.Now())
	gauge("time_seconds", "When the member's newest scheduled snapshot was taken, in Unix time, or 0.", float64(max(newest.Taken.Unix(), 0)))
	gauge("interval_seconds", "How often the member is to take a snapshot.", schedule.Interval.Seconds())
	if schedule.Remote.At.Host != "" {
		var failing float64
		if last, _ := k.Outcome(); last.Cause != nil && last.Cause.Code == CodeCopyFailed {
			failing = 1
		}
		gauge("store_failing", "Whether the member cannot copy a snapshot to the S3 store, or delete an old one there.", failing)
	}
}
