//go:build scenario

package scenarios

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// BenchmarkDeploy runs from `juju deploy`, uploads included, to all units active.
func BenchmarkDeploy(b *testing.B) {
	for b.Loop() {
		c := fresh(b, 2)
		began := time.Now()
		c.deploy("kubernetes-core")
		c.waitFor("all active", settleLimit, active(master, worker0, "etcd/0"))
		b.ReportMetric(time.Since(began).Seconds(), "s/deploy")
		suite.deployed = "core"
	}
}

// BenchmarkSettledHook compares a hook that has nothing to do with one hook command.
func BenchmarkSettledHook(b *testing.B) {
	const runs = 20
	c := core(b)
	each := func(unit, command string) time.Duration {
		script := fmt.Sprintf(`began=$(date +%%s%%N); for _ in $(seq %d); do %s >/dev/null; done; echo $(($(date +%%s%%N) - began))ns`, runs, command)
		total, err := time.ParseDuration(c.exec("juju", "exec", "--unit", unit, "--", script))
		c.must(err)
		return total / runs
	}
	for b.Loop() {
		for _, unit := range []string{master, worker0, "etcd/0"} {
			floor, hook := each(unit, "is-leader"), each(unit, "JUJU_DISPATCH_PATH=hooks/leadline-wake ./dispatch")
			application, _, _ := strings.Cut(unit, "/")
			b.ReportMetric(float64(hook.Milliseconds()), application+"-ms")
			b.ReportMetric(float64(hook)/float64(floor), application+"-floors")
		}
	}
}

// BenchmarkAddUnit also counts the hooks that the other worker runs meanwhile.
func BenchmarkAddUnit(b *testing.B) {
	c := core(b)
	c.spoil()
	hooks := func() int {
		return strings.Count(c.exec("juju", "show-status-log", worker0, "--type=juju-unit", "-n", "10000", "--format=json"), `"executing"`)
	}
	for n := 1; b.Loop(); n++ {
		machine, before := c.addMachine(), hooks()
		began := time.Now()
		c.juju("add-unit", "kubernetes-worker", "--to", machine.String())
		c.waitFor("the new node ready", settleLimit, active(workerUnit(n)))
		b.ReportMetric(time.Since(began).Seconds(), "s/unit")
		c.waitActive()
		b.ReportMetric(float64(hooks()-before), "hooks-on-others")
	}
}
