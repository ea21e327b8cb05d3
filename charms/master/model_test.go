package master

import (
	"strconv"
	"testing"

	"leadline/tests/property"
)

func TestModelSeeds(t *testing.T) {
	property.Seeds(t, property.Charms{Master: property.MasterCharm(Charm)}, 2)
}

func TestModelMishaps(t *testing.T) {
	property.Mishaps(t, property.Charms{Master: property.MasterCharm(Charm)})
}

func TestANewWorkerCostsTheSameAmongMany(t *testing.T) {
	t.Parallel()
	few, many := property.Grow(t, property.MasterCharm(Charm), 10), property.Grow(t, property.MasterCharm(Charm), 60)
	if few.Counts != many.Counts || many.WorkersRead != 1 || many.HooksElsewhere != 0 {
		t.Errorf("among 10 workers it costs %+v, and among 60 %+v", few.Counts, many.Counts)
	}
}

func BenchmarkNewWorker(b *testing.B) {
	for _, workers := range []int{10, 100, 1000} {
		b.Run(strconv.Itoa(workers), func(b *testing.B) {
			for b.Loop() {
				cost := property.Grow(b, property.MasterCharm(Charm), workers)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(cost.Time.Milliseconds())/float64(cost.Hooks), "ms/hook")
				b.ReportMetric(float64(cost.Commands)/float64(cost.Hooks), "commands/hook")
				b.ReportMetric(float64(cost.Sweep.Milliseconds()), "ms/update-status")
				b.ReportMetric(float64(cost.WorkersRead), "workers-read")
				b.ReportMetric(float64(cost.RelationBytes)/1e3, "relation-kB")
				b.ReportMetric(float64(cost.Partners), "partners")
			}
		})
	}
}
