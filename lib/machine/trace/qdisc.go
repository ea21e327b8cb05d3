package trace

import (
	"fmt"
	"iter"

	"github.com/vishvananda/netlink"
)

type qdiscID struct {
	device         int
	parent, handle uint32
}

// qdisc is one on a device of the flow. Its drops include those of its filters.
type qdisc struct {
	qdiscID
	kind, deviceName string
	drops, queued    uint32
}

func (w *watch) qdiscs() iter.Seq[qdisc] {
	return func(yield func(qdisc) bool) {
		for _, l := range w.legs {
			if l.device == nil {
				continue
			}
			all, _ := w.kernel.QdiscList(l.device)
			for _, q := range all {
				a := q.Attrs()
				if a.Statistics != nil && a.Statistics.Queue != nil &&
					!yield(qdisc{qdiscID{a.LinkIndex, a.Parent, a.Handle}, q.Type(), l.device.Attrs().Name, a.Statistics.Queue.Drops, a.Statistics.Queue.Qlen}) {
					return
				}
			}
		}
	}
}

func (w *watch) drops() map[qdiscID]uint32 {
	drops := map[qdiscID]uint32{}
	for q := range w.qdiscs() {
		drops[q.qdiscID] = q.drops
	}
	return drops
}

// qdiscIn names the filters of a device, if they have dropped anything during the watch.
func qdiscIn(w *watch) (by, fix string) {
	for q := range w.qdiscs() {
		if q.parent == netlink.HANDLE_INGRESS && q.drops != w.dropped[q.qdiscID] {
			return "a tc filter on " + q.deviceName, "remove it"
		}
	}
	return "", ""
}

// qdiscOut names a qdisc that has dropped packets during the watch, or holds some back.
func qdiscOut(w *watch) (by, fix string) {
	for q := range w.qdiscs() {
		if q.parent != netlink.HANDLE_INGRESS && (q.drops != w.dropped[q.qdiscID] || q.queued > 0) {
			return fmt.Sprintf("tc qdisc %s on %s", q.kind, q.deviceName), "remove it"
		}
	}
	return qdiscIn(w) // clsact has the filters of both directions.
}
