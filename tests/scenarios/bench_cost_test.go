//go:build scenario

package scenarios

import (
	"fmt"
	"maps"
	"slices"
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

// BenchmarkIdleMemory compares a worker's machine with one on which the floor's script has started the same programs.
// Each is the worker that was added last, so neither has a pod of the add-ons.
func BenchmarkIdleMemory(b *testing.B) {
	const added lab.ID = 2
	for b.Loop() {
		c := fresh(b, 2)
		deployFloor(c)
		floor := c.idleMemory(added)
		c = fresh(b, 2)
		timeDeploy(c, func(string, float64) {})
		ours := c.idleMemory(added)

		programs := maps.Clone(floor)
		maps.Copy(programs, ours)
		var before, after memory
		fmt.Println("MB by program   PSS: floor   ours   anonymous: floor   ours") // A benchmark's log is cut after ten lines.
		for _, name := range slices.Sorted(maps.Keys(programs)) {
			fmt.Printf("%-16s %9.1f %6.1f %18.1f %6.1f\n", name, floor[name].proportional, ours[name].proportional, floor[name].anonymous, ours[name].anonymous)
			before, after = before.plus(floor[name]), after.plus(ours[name])
		}
		b.ReportMetric(before.proportional, "floor-PSS-MB")
		b.ReportMetric(after.proportional-before.proportional, "added-PSS-MB")
		b.ReportMetric(before.anonymous, "floor-anonymous-MB")
		b.ReportMetric(after.anonymous-before.anonymous, "added-anonymous-MB")
	}
}

// memory is in MB. The proportional set size (PSS) is the anonymous memory, which the kernel cannot take back,
// and the mapped pages of files, which it can. A page that several processes map counts once.
type memory struct{ proportional, anonymous float64 }

func (m memory) plus(other memory) memory {
	return memory{m.proportional + other.proportional, m.anonymous + other.anonymous}
}

// idleMemory returns the mean of what each program of a machine holds, but for Juju's agent.
func (c *cluster) idleMemory(machine lab.ID) map[string]memory {
	// An idle Go program collects its garbage every two minutes. The samples span the life of one probe pod.
	const rest, samples, interval = 130 * time.Second, 5, 9 * time.Second
	const script = `for process in /proc/[0-9]*; do
		awk 'NR == 1 {name = $1} /^Pss:/ {pss = $2} /^Anonymous:/ && name != "jujud" {print name, pss, $2}' $process/{comm,smaps_rollup} || true
	done`
	c.holds(rest, active())
	programs := map[string]memory{}
	for range samples {
		c.holds(interval, active())
		for line := range strings.Lines(c.on(machine, script)) {
			name, sizes, _ := strings.Cut(line, " ")
			kiB := c.numbersIn(sizes)
			programs[name] = programs[name].plus(memory{kiB[0] * 1024 / 1e6 / samples, kiB[1] * 1024 / 1e6 / samples})
		}
	}
	return programs
}
