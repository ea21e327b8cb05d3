//go:build scenario

package scenarios

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"leadline/tests/lab"
)

// waitAnswer waits until one pod gets an answer from another, wherever that now is.
func (c *cluster) waitAnswer(from, to string) {
	c.t.Helper()
	c.eventually(from+" reaches "+to, unhurried, func() error {
		address, err := c.tryKubectl("get", "pod", to, "--output=jsonpath={.status.podIP}")
		if err != nil {
			return err
		}
		out, err := c.tryKubectl("exec", from, "--", "/smoke", "get", "http://"+address+":8080")
		return contains(out, err, to)
	})
}

// waitReplaced waits until a program runs under another process id.
func (c *cluster) waitReplaced(machine lab.ID, program, old string) {
	c.t.Helper()
	c.eventually(program+" started again", unhurried, func() error {
		if now := c.pids(machine, program); now == "" || now == old || strings.Contains(now, "\n") {
			return fmt.Errorf("its processes were %q and are %q", old, now)
		}
		return nil
	})
}

func TestCorePodsOutliveTheirSupervisors(t *testing.T) {
	c := core(t)
	c.servePod("steady", c.nodeOn(1))
	pod, kubelet, agent := c.podProcesses(1), c.pids(1, "kubelet"), c.pids(1, "leadline-agent")
	deployed := func() string { return c.juju("exec", "--unit", worker0, "--", "cat .juju-charm") }
	before := deployed()

	for role, application := range map[string]string{"etcd": "etcd", "master": "kubernetes-master", "worker": "kubernetes-worker"} {
		c.juju("refresh", application, "--path", "./build/charms/leadline-"+role+".charm")
	}
	c.eventually("the worker's new charm", unhurried, func() error {
		if deployed() == before {
			return errors.New("it has " + before)
		}
		return nil
	})
	c.updateStatus(worker0)
	if now := c.pids(1, "leadline-agent"); now != agent {
		t.Errorf("a charm with the same program restarted the agent: process %s, then %s", agent, now)
	}
	c.on(1, "pebble restart worker-agent")
	c.waitReplaced(1, "leadline-agent", agent)
	c.waitActive()
	if now := c.pids(1, "kubelet"); now != kubelet {
		t.Errorf("a refresh or a new agent restarted kubelet: process %s, then %s", kubelet, now)
	}

	c.on(1, "systemctl kill --kill-whom=main --signal=KILL leadline")
	c.waitReplaced(1, "kubelet", kubelet)
	c.waitAnswer("steady", "steady")
	if now := c.podProcesses(1); now != pod {
		t.Errorf("the pod was restarted: process %s, then %s", pod, now)
	}
}

func TestCoreRotatesCertificates(t *testing.T) {
	c := core(t)
	const sums = "sha256sum /etc/leadline/[mw]*/pki/*.crt | grep -v 'ca.crt'"
	before := strings.Split(c.on(0, sums)+"\n"+c.on(1, sums), "\n")
	c.run(master, "rotate-certificates")
	c.eventually("every certificate replaced", unhurried, func() error {
		now := c.on(0, sums) + c.on(1, sums)
		for _, old := range before {
			if strings.Contains(now, old) {
				return errors.New("still there: " + old)
			}
		}
		return nil
	})
	c.waitActive()
	c.smokeTest()
}
