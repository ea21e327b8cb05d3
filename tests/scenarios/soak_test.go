//go:build scenario && soak

package scenarios

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
)

// TestSoakKillsHooksAndPrograms deploys while hooks and programs die at random,
// then requires one working cluster that has kept what it was given.
func TestSoakKillsHooksAndPrograms(t *testing.T) {
	const kills = 40
	victims := []string{"dispatch", "dispatch", "dispatch", "pebble", "leadline-agent", "etcd", "kube-apiserver", "containerd", "kubelet"}
	c := fresh(t, 2)
	c.hooksMayDie = true
	killAtRandom := func() {
		for killed := 0; killed < kills; {
			c.observe(time.Duration(rand.N(1500))*time.Millisecond, func(model.Status, error) bool { return true })
			machine, victim := lab.ID(rand.N(2)), victims[rand.N(len(victims))]
			// The shell is in the machine's own process namespace.
			if _, err := c.tryOn(machine, fmt.Sprintf("pkill -KILL -x %.15s", victim)); err == nil {
				t.Logf("killed %s on machine %s", victim, machine)
				killed++
			}
		}
	}

	c.deploy("kubernetes-core")
	killAtRandom()
	c.waitActive()
	c.kubectl("create", "secret", "generic", "kept", "--from-literal=word=sounding")
	c.run(master, "rotate-certificates")
	killAtRandom()
	c.waitActive()
	c.wantIn(c.kubectl("get", "secret", "kept", "--output=go-template={{.data.word | base64decode}}"), "sounding")
	c.smokeTest()
}

func TestSoakDemoRunsFromAClone(t *testing.T) {
	c := attach(t)
	c.spoil()
	clone := t.TempDir()
	c.onHost(clone, "git", "clone", "file://"+suite.checkout, ".")
	c.wantIn(c.onHost(clone, "make", "demo"), "passed")
}
