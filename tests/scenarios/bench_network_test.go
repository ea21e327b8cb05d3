//go:build scenario

package scenarios

import (
	"fmt"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
)

// numbers runs a command on a machine, and returns the numbers that it prints.
func (c *cluster) numbers(machine lab.ID, command string) []float64 {
	c.t.Helper()
	return c.numbersIn(c.on(machine, command))
}

func (c *cluster) numbersIn(text string) (values []float64) {
	c.t.Helper()
	for word := range strings.FieldsSeq(text) {
		value, err := strconv.ParseFloat(word, 64)
		c.must(err)
		values = append(values, value)
	}
	return values
}

// BenchmarkVerdict cuts a worker off, so that every probe times out.
func BenchmarkVerdict(b *testing.B) {
	c := core(b)
	for b.Loop() {
		c.fault("internal-traffic")
		named := c.waitFor("the fault named", unhurried, unitIs(worker0, model.Blocked, "no traffic"))
		began := time.Now()
		table := c.run(worker0, "check-network")["table"]
		verdict := time.Since(began)
		if strings.Count(table, "timeout") != 2 {
			b.Fatalf("want the API and the overlay to time out:\n%s", table)
		}
		c.heal()
		cleared := c.waitFor("the fault gone", unhurried, active())

		b.ReportMetric(verdict.Seconds(), "s/verdict")
		b.ReportMetric(named.Seconds(), "s-to-name")
		b.ReportMetric(cleared.Seconds(), "s-to-clear")
	}
}

// BenchmarkIdleAgent counts the time of the programs that the agent runs, too.
func BenchmarkIdleAgent(b *testing.B) {
	const period, ticksPerSecond, kB = time.Minute, 100, 1e3
	c := core(b)
	machines := map[string]lab.ID{"etcd": 0, "master": 0, "worker": 1}
	usage := func(role string) (ticks, resident float64) {
		values := c.numbers(machines[role], fmt.Sprintf(`cd /proc/$(pgrep -f '^/var/lib/leadline/%s/bin/leadline-agent')
			awk '{print $14 + $15 + $16 + $17}' stat; awk '/VmRSS/ {print $2}' status`, role))
		return values[0], values[1]
	}
	for b.Loop() {
		before := map[string]float64{}
		for role := range machines {
			before[role], _ = usage(role)
		}
		c.holds(period, active())
		for role := range machines {
			ticks, resident := usage(role)
			b.ReportMetric(100*(ticks-before[role])/ticksPerSecond/period.Seconds(), role+"-%core")
			b.ReportMetric(resident/kB, role+"-MB")
		}
	}
}

// BenchmarkFalseAlarms counts statuses other than active in Juju's own history,
// which misses none, and the programs that were started anew.
func BenchmarkFalseAlarms(b *testing.B) {
	b.Run("lossy", func(b *testing.B) {
		c := workers(b)
		c.fault("lossy")
		countFalseAlarms(b, c)
	})
	b.Run("busy", func(b *testing.B) {
		c := workers(b)
		for range 2 * runtime.NumCPU() {
			spinner := exec.CommandContext(b.Context(), "sha256sum", "/dev/zero")
			c.must(spinner.Start())
			b.Cleanup(func() { _ = spinner.Wait() }) // the context has killed it
		}
		countFalseAlarms(b, c)
	})
}

func countFalseAlarms(b *testing.B, c *cluster) {
	const samples, interval = 60, 10 * time.Second
	history := func() (alarms, blocks int) {
		for _, unit := range c.status().Units() {
			log := c.exec("juju", "show-status-log", unit.Name, "--type=workload", "-n", "10000", "--format=json")
			alarms += strings.Count(log, `"status":`) - strings.Count(log, `"status":"active"`)
			blocks += strings.Count(log, `"status":"blocked"`)
		}
		return alarms, blocks
	}
	seen := map[string]bool{}
	programs := func() int {
		for machine := range lab.ID(fleetWorkers + 2) {
			// Pebble also adopts each pod's shim, and one probe pod comes and goes.
			supervised := c.on(machine, `pebble=$(pgrep -ox pebble); echo $pebble; pgrep -lP $pebble | awk '$2 != "containerd-shim" {print $1}'`)
			for pid := range strings.FieldsSeq(supervised + " " + c.pids(machine, "coredns") + " " + c.podProcesses(machine)) {
				seen[machine.String()+"/"+pid] = true
			}
		}
		return len(seen)
	}
	for b.Loop() {
		alarmsBefore, blocksBefore := history()
		if alarmsBefore == 0 {
			b.Fatal("the history lacks the statuses of the deployment, so it cannot be trusted")
		}
		programsBefore := programs()
		for range samples {
			c.observe(interval, func(model.Status, error) bool { return true })
			programs()
		}
		alarms, blocks := history()
		b.ReportMetric(float64(alarms-alarmsBefore), "alarms")
		b.ReportMetric(float64(blocks-blocksBefore), "blocks")
		b.ReportMetric(float64(programs()-programsBefore), "restarts")
	}
}
