//go:build scenario

package scenarios

import (
	"fmt"
	"strings"
	"testing"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
)

// stateFiles lists those of every unit on a machine, without their spares.
const stateFiles = "find /var/lib/leadline -name '*.json' -not -path '*/images/*'"

// programs returns the process ids of all that the core cluster's units run.
func (c *cluster) programs() string {
	c.t.Helper()
	const list = "pgrep -l -x 'etcd|kube.*|containerd|leadline-agent'"
	return strings.Join([]string{c.on(0, list), c.podProcesses(0), c.on(1, list), c.podProcesses(1)}, "\n")
}

func (c *cluster) wantPrograms(before string) {
	c.t.Helper()
	if now := c.programs(); now != before {
		c.t.Errorf("the programs were\n%s\nand are\n%s", before, now)
	}
}

// setClusterValue replaces what the leading master tells the workers.
func (c *cluster) setClusterValue(text string) {
	c.t.Helper()
	c.juju("exec", "--unit", master, "--", fmt.Sprintf("relation-set -r $(relation-ids kube-control) --app cluster='%s'", text))
}

func (c *cluster) clusterValue() string {
	c.t.Helper()
	return c.juju("exec", "--unit", master, "--", "relation-get -r $(relation-ids kube-control) --app cluster kubernetes-master")
}

func TestCoreWorksLostStateOutAgain(t *testing.T) {
	c := labCore(t)
	before, cluster := c.programs(), c.clusterValue()
	c.setClusterValue("garbled")
	for machine := range lab.ID(2) {
		c.on(machine, stateFiles+" -exec truncate --size 0 {} +")
	}
	for _, unit := range c.status().Units() {
		c.updateStatus(unit.Name)
	}
	c.waitActive()
	if empty := c.on(0, stateFiles+" -empty") + c.on(1, stateFiles+" -empty"); empty != "" {
		t.Errorf("these stay empty:\n%s", empty)
	}
	if now := c.clusterValue(); now != cluster {
		t.Errorf("the leader's value was %s, and is %s", cluster, now)
	}
	c.wantPrograms(before)
}

// TestLongUnknownIsNeverEmpty runs behind a host firewall, where a rule that is withdrawn stops pod traffic.
func TestLongUnknownIsNeverEmpty(t *testing.T) {
	c := labCore(t)
	c.spoil()
	c.servePod("near", "machine-0")
	c.servePod("far", "machine-1")
	c.fault("host-firewall", 1)
	c.run(worker0, "open-firewall")
	c.waitAnswer("near", "far")
	const listRules = "iptables-save | grep -- '-A LEADLINE'"
	rules, before, cluster := c.on(1, listRules), c.programs(), c.clusterValue()
	c.wantIn(rules, "4789")
	wantInForce := func(status string) {
		t.Helper()
		c.waitStatus(worker0, model.Blocked, unhurried, status)
		if now := c.on(1, listRules); now != rules {
			t.Errorf("with %q the rules are\n%s\nand were\n%s", status, now, rules)
		}
		c.waitAnswer("near", "far")
		c.wantPrograms(before)
	}

	c.setClusterValue(`{"format":2,"data":{}}`)
	wantInForce("has format 2")
	c.setClusterValue(strings.TrimSpace(cluster))
	c.juju("remove-relation", "kubernetes-master", "kubernetes-worker")
	wantInForce("relation is missing")
	c.relateMasters("kubernetes-worker")
	c.waitActive()
	c.wantPrograms(before)

	c.on(1, "truncate --size 0 /var/lib/leadline/worker/plan.json; sync")
	c.powerOff(1)
	c.powerOn(1)
	c.waitAnswer("near", "far")
	c.waitActive()

	c.on(1, "truncate --size 0 /var/lib/leadline/worker/unit.json")
	c.kubectl("delete", "pod", "far", "--now")
	c.juju("remove-unit", "--no-prompt", worker0)
	c.waitFor("the unit gone", settleLimit, unitGone(worker0))
	if left := c.on(1, "pgrep -l 'kubelet|containerd'; ls -d /etc/leadline/worker /var/lib/leadline/worker 2>/dev/null; true"); left != "" {
		t.Errorf("the worker left on its machine:\n%s", left)
	}
}
