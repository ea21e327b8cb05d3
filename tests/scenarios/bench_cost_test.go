//go:build scenario

package scenarios

import (
	"strings"
	"testing"
	"time"

	"leadline/tests/lab"
)

// apiRequests returns how many requests the API server has answered, its own to itself among them.
func (c *cluster) apiRequests() (total float64) {
	c.t.Helper()
	for line := range strings.Lines(c.kubectl("get", "--raw", "/metrics")) {
		if strings.HasPrefix(line, "apiserver_request_total{") {
			total += c.numbersIn(line[strings.LastIndexByte(line, ' '):])[0]
		}
	}
	return total
}

// idleCost watches the workers on these machines for long enough to take in their slower checks.
// It returns the mean of their shares of a core and of their memory, and the cluster's requests a minute.
func (c *cluster) idleCost(machines ...lab.ID) (percent, megabytes, requests float64) {
	c.t.Helper()
	const samples, interval = 18, 10 * time.Second
	usage := func() (sum lab.Usage) {
		for _, machine := range machines {
			one, err := c.lab.Usage(machine)
			c.must(err)
			sum.CPU, sum.Memory = sum.CPU+one.CPU, sum.Memory+one.Memory
		}
		return sum
	}
	requests, began, before := c.apiRequests(), time.Now(), usage()
	for range samples {
		c.holds(interval, active())
		megabytes += float64(usage().Memory) / 1e6 / samples
	}
	took, workers := time.Since(began), float64(len(machines))
	percent = 100 * (usage().CPU - before.CPU).Seconds() / took.Seconds()
	return percent / workers, megabytes / workers, (c.apiRequests() - requests) / took.Minutes()
}

// BenchmarkIdleWorker counts all that runs on a worker's machine: Juju, Kubernetes, the agent and its pods.
// The requests of a node are what each of three more workers adds to the cluster's.
func BenchmarkIdleWorker(b *testing.B) {
	for b.Loop() {
		c := workers(b)
		percent, megabytes, withFour := c.idleCost(machineOf(0), machineOf(1), machineOf(2), machineOf(3))
		b.Logf("a worker takes %.2f%% of a core and %.0f MB; the cluster makes %.0f requests a minute", percent, megabytes, withFour)

		c.spoil()
		c.juju("remove-unit", "--no-prompt", workerUnit(1), workerUnit(2), workerUnit(3))
		c.waitFor("one worker left", settleLimit, allOf(unitGone(workerUnit(1)), unitGone(workerUnit(2)), unitGone(workerUnit(3))))
		c.waitActive()
		_, _, withOne := c.idleCost(machineOf(0))

		b.ReportMetric(percent, "%core")
		b.ReportMetric(megabytes, "MB")
		b.ReportMetric(withFour, "requests/min")
		b.ReportMetric((withFour-withOne)/(fleetWorkers-1), "requests/min/node")
	}
}
