//go:build scenario

package scenarios

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/cmd/juju-leadline/model"
)

// taintedAtMost is met while no more nodes than this are tainted as broken.
func (c *cluster) taintedAtMost(most int) condition {
	client := c.clientset()
	return func(model.Status) error {
		nodes, err := client.CoreV1().Nodes().List(c.t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		var tainted []string
		for _, node := range nodes.Items {
			if taintedBroken(&node) {
				tainted = append(tainted, node.Name)
			}
		}
		if len(tainted) > most {
			return fmt.Errorf("%v are tainted, want at most %d", tainted, most)
		}
		return nil
	}
}

// breakAll breaks every worker, and requires all the while that no more than half are tainted.
func (c *cluster) breakAll() {
	c.t.Helper()
	victims := c.nodes()[1:]
	few := c.taintedAtMost(len(victims) / 2)
	var blocked []condition
	for _, victim := range victims {
		c.fault("read-only", victim.machine)
		blocked = append(blocked, unitIs(victim.unit, model.Blocked))
	}
	c.waitFor("every worker blocked", unhurried, func(status model.Status) error {
		c.must(few(status))
		return allOf(blocked...)(status)
	})
	c.holds(promised, few)
	c.heal()
	c.waitFor("all active and no taint", unhurried, allOf(active(), c.taintedAtMost(0)))
}

func TestLongBrokenNodeTakesNoPods(t *testing.T) {
	t.Run("one of four", func(t *testing.T) {
		u := withUser(workers(t))
		victim := u.nodeOf(workerUnit(fleetWorkers - 1))
		// The oracle's pods tolerate the taint, and this one does not.
		u.servePod("stays", victim.name)
		state := func() string {
			return u.kubectl("get", "pod", "stays", "--output=jsonpath={.metadata.deletionTimestamp}{.status.containerStatuses[0].containerID}")
		}
		before := state()

		u.fault("pod-egress", victim.machine)
		u.waitNode(victim.name, "is tainted", taintedBroken)
		u.holds(promised/2, u.taintedAtMost(1))
		u.heal()
		u.recovered(victim)
		if after := state(); after != before {
			t.Errorf("a pod on the tainted node was %s, and is %s", before, after)
		}
	})
	t.Run("all of four", func(t *testing.T) { workers(t).breakAll() })
	t.Run("the only worker", func(t *testing.T) { orReused(t, labCore).breakAll() })
}

func TestLongProbesHoldUpNoDrain(t *testing.T) {
	c := workers(t)
	on := c.nodeOf(workerUnit(fleetWorkers - 1))
	c.eventually("a probe pod on "+on.name, unhurried, func() error {
		pods, err := c.tryKubectl("get", "pods", "--namespace", probeNamespace, "--field-selector=spec.nodeName="+on.name)
		return contains(pods, err, "Running")
	})
	c.cleanup(func(context.Context) error {
		_, err := c.tryKubectl("uncordon", on.name)
		return err
	})
	c.kubectl("drain", on.name, "--timeout="+promised.String())
	c.waitStatus(on.unit, model.Active, promised, "cordoned")
	c.holds(promised, active())
}

func TestLongConditionNeedsNoLeader(t *testing.T) {
	const held = "/run/hook-lock-held"
	c := workers(t)
	victim, leading := c.nodeOf(worker0), c.nodeOf(leader)
	conditionIs := func(want corev1.ConditionStatus) {
		t.Helper()
		c.waitNode(victim.name, "has LeadlineReady "+string(want), func(node *corev1.Node) bool {
			for _, condition := range node.Status.Conditions {
				if condition.Type == "LeadlineReady" {
					return condition.Status == want
				}
			}
			return false
		})
	}
	c.fault("overlay-udp", victim.machine)
	conditionIs(corev1.ConditionFalse)

	ended := make(chan error, 1)
	go func() {
		_, err := c.tryExec("", "juju", "exec", "--unit", leader, "--", fmt.Sprintf("touch %s; while [ -e %[1]s ]; do sleep 1; done", held))
		ended <- err
	}()
	defer func() {
		c.on(leading.machine, "rm -f "+held)
		c.must(<-ended)
		c.waitActive()
	}()
	c.eventually("the leader's lock held", unhurried, func() error {
		_, err := c.tryOn(leading.machine, "ls "+held)
		return err
	})
	c.heal()
	conditionIs(corev1.ConditionTrue)
	if len(ended) > 0 {
		t.Error("the leader's lock was free before the condition turned")
	}
}
