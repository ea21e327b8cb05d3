package property

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"leadline/lib/machine/podnet"
	"leadline/lib/node/mesh"
)

func TestANewWorkerCostsTheSameAmongMany(t *testing.T) {
	t.Parallel()
	few, many := newFleet(t, 25).addOne(), newFleet(t, 60).addOne()
	if few.counts != many.counts || many.WorkersRead != 1 || many.HooksElsewhere != 0 {
		t.Errorf("among 25 workers it costs %+v, and among 60 %+v", few.counts, many.counts)
	}
}

// BenchmarkNewWorker joins 1,000 workers at once. It then adds one more to them and one to ten, in turn, and reports medians.
// Times are the leading master's own, wakes included. BenchmarkJoinQueue, in tests/scenarios, has Juju's beside them.
func BenchmarkNewWorker(b *testing.B) {
	const rounds, few, many = 9, 10, 1000
	milliseconds := func(d time.Duration) float64 { return d.Seconds() * 1e3 }
	for b.Loop() {
		large, figures := newFleet(b, 0), map[string][]float64{}
		note := func(unit string, value float64) { figures[unit] = append(figures[unit], value) }
		first := large.join(many / 10)
		rest := large.join(many - many/10)
		note("s/join-1000", (first.Time + rest.Time).Seconds())
		note("hooks/join-1000", float64(first.Hooks+rest.Hooks))
		note("wakes/join-1000", float64(first.Wakes+rest.Wakes))
		note("ms/hook-of-first-100", milliseconds(first.Time)/float64(first.Hooks))
		note("ms/hook-of-next-900", milliseconds(rest.Time)/float64(rest.Hooks))
		for range rounds {
			small := newFleet(b, few)
			amongFew, amongMany := small.addOne(), large.addOne()
			note("ms/worker-at-10", milliseconds(amongFew.Time))
			note("ms/worker-at-1000", milliseconds(amongMany.Time))
			note("worker-1000/10", amongMany.Time.Seconds()/amongFew.Time.Seconds())
			note("ms/evaluation-at-10", milliseconds(amongFew.Time)/float64(amongFew.Evaluations))
			note("ms/evaluation-at-1000", milliseconds(amongMany.Time)/float64(amongMany.Evaluations))
			note("commands/worker-at-10", float64(amongFew.Commands))
			note("commands/worker-at-1000", float64(amongMany.Commands))
			note("ms/update-status-at-10", milliseconds(small.updateStatus()))
			note("ms/update-status-at-1000", milliseconds(large.updateStatus()))
		}
		note("relation-kB-at-1000", float64(large.relationBytes())/1e3)
		note("partners-at-1000", float64(large.mostPartners()))
		for unit, values := range figures {
			b.ReportMetric(slices.Sorted(slices.Values(values))[len(values)/2], unit)
		}
		b.ReportMetric(0, "ns/op")
	}
}

// mostPartners plays a round of the mesh with the cluster's Nodes, as if all had started.
func (w *world) mostPartners() (most int) {
	var nodes []mesh.Peer
	for _, registered := range w.api.nodes() {
		node := mesh.NodeOf(&registered, podnet.Network{})
		node.Started, node.Lease = true, podnet.Lease{Addr: node.Addr, Subnet: netip.PrefixFrom(node.Addr, node.Addr.BitLen())}
		nodes = append(nodes, node)
	}
	slices.SortFunc(nodes, func(a, b mesh.Peer) int { return strings.Compare(a.Name, b.Name) })
	for _, node := range nodes {
		most = max(most, len(mesh.Choose(node.Name, nodes, 0)))
	}
	return most
}
