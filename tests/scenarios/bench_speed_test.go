//go:build scenario

package scenarios

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/addons"
	"leadline/tests/lab"
)

// BenchmarkDeploy runs from `juju deploy`, uploads included, to all units active, and then adds a worker.
// Each figure is the median of several rounds, since one run in two meets a stall of a shared host's disk.
func BenchmarkDeploy(b *testing.B) {
	const rounds = 5
	for b.Loop() {
		figures := map[string][]float64{}
		note := func(unit string, value float64) { figures[unit] = append(figures[unit], value) }
		for range rounds {
			floor := deployFloor(fresh(b, 2))
			note("s/deploy-floor", floor.deploy.Seconds())
			note("s/unit-floor", floor.addUnit.Seconds())
			timeDeploy(fresh(b, 2), note)
		}
		for _, unit := range slices.Sorted(maps.Keys(figures)) {
			fmt.Printf("%s %.1f\n", unit, figures[unit]) // A benchmark's log is cut after ten lines.
			b.ReportMetric(median(figures[unit]), unit)
		}
		b.ReportMetric(median(figures["s/deploy"])/median(figures["s/deploy-floor"]), "floors/deploy")
	}
}

func timeDeploy(c *cluster, note func(unit string, value float64)) {
	began := startClock()
	c.deploy("kubernetes-core")
	note("s/upload", time.Since(began).Seconds())
	c.waitFor("all active", settleLimit, active(master, worker0, "etcd/0"))
	note("s/deploy", time.Since(began).Seconds())

	machine := c.addMachine()
	c.waitActive()
	before := c.hooksOf(worker0)
	began = startClock()
	c.juju("add-unit", "kubernetes-worker", "--to", machine.String())
	c.waitFor("the new node ready", settleLimit, active(workerUnit(1)))
	note("s/unit", time.Since(began).Seconds())
	c.waitActive()
	note("hooks-on-others", float64(c.hooksOf(worker0)-before))
	note("s/gate", c.gateTime(machine))
}

// startClock first lets the disk catch up, so that no run pays for what the one before wrote.
func startClock() time.Time {
	syscall.Sync()
	return time.Now()
}

// hooksOf counts a unit's hooks so far, with those that its agent asked for.
func (c *cluster) hooksOf(unit string) int {
	return strings.Count(c.exec("juju", "show-status-log", unit, "--type=juju-unit", "-n", "10000", "--format=json"), `"executing"`)
}

// gateTime returns the seconds that a new worker's gate took, by when it wrote its files. The way to
// the API is proved between the first two. The rest is proved after the overlay, and before kubelet.
func (c *cluster) gateTime(machine lab.ID) float64 {
	at := c.numbers(machine, `cd /etc/leadline/worker
		stat --format=%.3Y pki/ca.crt node.kubeconfig /etc/cni/net.d/10-leadline.conflist kubelet.json`)
	return at[1] - at[0] + at[3] - at[2]
}

// settledCore is core once the pods have started for which no status waits.
func settledCore(b *testing.B) *cluster {
	c := core(b)
	c.kubectl("wait", "--for=condition=Available", "--namespace=kube-system", "--timeout=2m", "deployments", "--all")
	return c
}

// BenchmarkSettledHook compares an update-status that has nothing to do with one hook command.
func BenchmarkSettledHook(b *testing.B) {
	// The two take turns, so that both meet the same load.
	const script = `export JUJU_DISPATCH_PATH=hooks/update-status
		for _ in $(seq 31); do a=$EPOCHREALTIME; is-leader >/dev/null; b=$EPOCHREALTIME; ./dispatch; echo $a $b $EPOCHREALTIME; done`
	c := settledCore(b)
	for b.Loop() {
		for _, unit := range []string{master, worker0, "etcd/0"} {
			var floors, hooks []float64
			for at := range slices.Chunk(c.numbersIn(c.exec("juju", "exec", "--unit", unit, "--", script)), 3) {
				floors, hooks = append(floors, at[1]-at[0]), append(hooks, at[2]-at[1])
			}
			application, _, _ := strings.Cut(unit, "/")
			b.ReportMetric(1000*median(floors), application+"-floor-ms")
			b.ReportMetric(1000*median(hooks), application+"-ms")
			b.ReportMetric(median(hooks)/median(floors), application+"-floors")
		}
	}
}

// BenchmarkAddonsHook compares the leader's settled update-status with no add-ons, and with as many and as much as the limits allow.
func BenchmarkAddonsHook(b *testing.B) {
	const size = 16e6
	var manifest strings.Builder
	for n := range addons.MaxObjects {
		fmt.Fprintf(&manifest, "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: part-%d}\ndata:\n  text: |\n", n)
		for manifest.Len() < size*(n+1)/addons.MaxObjects {
			fmt.Fprintf(&manifest, "    setting-%d = one line of a program's configuration\n", manifest.Len())
		}
	}
	for b.Loop() {
		c := settledCore(b)
		c.spoil()
		bareCPU, barePeak := c.hookCost(master)
		c.attachAddons(manifest.String())
		c.kubectl("wait", "--for=create", "--timeout=4m", "configmap/leadline-witness-addons")
		c.waitActive()
		cpu, peak := c.hookCost(master)

		b.ReportMetric(bareCPU, "none-cpu-ms")
		b.ReportMetric(cpu, "16MB-cpu-ms")
		b.ReportMetric(cpu/bareCPU, "cpu-ratio")
		b.ReportMetric(barePeak, "none-peak-MB")
		b.ReportMetric(peak, "16MB-peak-MB")
		b.ReportMetric(peak/barePeak, "peak-ratio")
	}
}

// hookCost returns the medians of an update-status' CPU time, with that of its hook commands, and of its peak resident memory.
func (c *cluster) hookCost(unit string) (milliseconds, megabytes float64) {
	// The machines lack GNU time, so Perl asks the kernel: struct rusage begins with user time, system time and the peak in KiB.
	script := fmt.Sprintf(`for _ in $(seq 31); do JUJU_DISPATCH_PATH=hooks/update-status perl -le '
		system("./dispatch") == 0 or die; syscall(%d, %d, $usage = "\0" x 256) == 0 or die; print join " ", unpack "q5", $usage' || exit; done`,
		syscall.SYS_GETRUSAGE, syscall.RUSAGE_CHILDREN)
	var times, peaks []float64
	for usage := range slices.Chunk(c.numbersIn(c.exec("juju", "exec", "--unit", unit, "--", script)), 5) {
		times = append(times, (usage[0]+usage[2])*1e3+(usage[1]+usage[3])/1e3)
		peaks = append(peaks, usage[4]*1024/1e6)
	}
	return median(times), median(peaks)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func BenchmarkCharmSize(b *testing.B) {
	for b.Loop() {
		for _, role := range []string{"master", "worker", "etcd"} {
			info, err := os.Stat(suite.lab.Built("charms", "leadline-"+role+".charm"))
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(float64(info.Size())/1e6, role+"-MB")
		}
	}
}

// BenchmarkManyWorkers deploys them all at once, on machines that are ready.
func BenchmarkManyWorkers(b *testing.B) {
	const workers = 10
	for b.Loop() {
		c := fresh(b, workers+1)
		var machines []string
		for machine := range lab.ID(workers) {
			machines = append(machines, (machine + 1).String())
		}
		began := startClock()
		c.deploy("kubernetes-core")
		c.juju("add-unit", "kubernetes-worker", "-n", fmt.Sprint(workers-1), "--to", strings.Join(machines[1:], ","))
		c.waitFor("all active", 4*settleLimit, allOf(active(), unitIs(master, model.Active, fmt.Sprintf("%d of %[1]d workers ready", workers))))
		b.ReportMetric(time.Since(began).Seconds(), "s/deploy")
		c.waitActive()
		b.ReportMetric(time.Since(began).Seconds(), "s/idle")

		total := 0
		for n := range workers {
			total += c.hooksOf(workerUnit(n))
		}
		b.ReportMetric(float64(c.hooksOf(master)), "master-hooks")
		b.ReportMetric(float64(total)/workers, "hooks/worker")
		c.smokeTest()
	}
}
