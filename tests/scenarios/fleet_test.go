//go:build scenario

package scenarios

import (
	"fmt"
	"testing"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
)

// The fleet is a master on machine 0, etcd on machine 1, and four workers, so
// that a round of faults can give each worker its own.
const (
	fleetWorkers = 4
	theMaster    = "kubernetes-master/0 10.77.0.11"
)

func machineOf(worker int) lab.ID { return lab.ID(worker + 2) }

// outcome is a fault with what the status of its victim must say.
type outcome struct {
	fault string
	says  []string
}

func says(fault string, parts ...string) outcome { return outcome{fault, parts} }

// cause gives the nth fault to the nth worker, and returns what must come of it:
// each victim blocked with its own cause.
func (c *cluster) cause(outcomes ...outcome) condition {
	c.t.Helper()
	var want []condition
	for n, o := range outcomes {
		c.fault(o.fault, machineOf(n))
		want = append(want, unitIs(workerUnit(n), model.Blocked, o.says...))
	}
	return allOf(want...)
}

func (c *cluster) logStatus() {
	c.t.Helper()
	for _, unit := range c.status().Units() {
		c.t.Log(unit)
	}
}

func (c *cluster) wantNoKubelet(workers int) {
	c.t.Helper()
	for n := range workers {
		if pids := c.pids(machineOf(n), "kubelet"); pids != "" {
			c.t.Fatalf("kubelet runs on %s behind a closed gate", workerUnit(n))
		}
	}
}

func switchFaults() []outcome {
	return []outcome{
		says("internal-traffic", "no traffic to "+theMaster+" (6443/tcp, all ports): allow internal traffic in the cloud firewall"),
		says("api-port", "6443/tcp to "+theMaster+" is dropped, the host answers otherwise"),
		says("overlay-udp", "4789/udp to "+theMaster+" is dropped, TCP works: allow it between all nodes"),
		says("kubelet-port", "10250/tcp from kubernetes-master/0 fails (the reverse works), so logs and exec would fail"),
	}
}

// fleet returns the running fleet. It is built through every way in which a first start can be held up.
func fleet(t testing.TB) *cluster {
	t.Helper()
	return shared(t, "fleet", fleetWorkers+2, func(c *cluster) {
		c.fault("proxy")
		c.fault("resolver", 0)
		c.fault("swap", machineOf(0))
		c.fault("etcd-port")
		c.deployCharm("etcd", "etcd", "--to", "1")
		c.deployCharm("master", "kubernetes-master", "--to", "0")
		c.juju("deploy", "./build/charms/leadline-worker.charm", "kubernetes-worker", "--base", "ubuntu@22.04", "-n", fmt.Sprint(fleetWorkers), "--to", "2,3,4,5",
			"--config", "kubelet-extra-config={evictionPressureTransitionPeriod: 5s}")
		mendPayloads(c)
		mendRelations(c)
		openTheGate(c)
	})
}

func mendPayloads(c *cluster) {
	const fix = ": juju attach-resource kubernetes-worker payload=FILE"
	c.waitStatus(worker0, model.Blocked, settleLimit, "payload is missing"+fix)
	for _, o := range []outcome{says("payload-empty", "empty", fix), says("payload-html", "HTML", fix), says("payload", "cut short", fix)} {
		c.waitFor(o.fault, unhurried, c.cause(o))
	}
	c.heal("payload-empty", "payload-html", "payload") // Attaches the right one.
}

func mendRelations(c *cluster) {
	c.waitStatus(worker0, model.Blocked, unhurried, "juju integrate kubernetes-worker kubernetes-master")
	c.waitStatus(master, model.Blocked, unhurried, "juju integrate kubernetes-master etcd")
	c.juju("integrate", "kubernetes-master", "etcd")
	c.juju("integrate", "kubernetes-worker", "kubernetes-master")
	c.waitStatus(master, model.Blocked, unhurried, "2379/tcp to etcd/0 10.77.0.12 is dropped")
	c.waitStatus(worker0, model.Waiting, unhurried, "kubernetes-master/0 is blocked: 2379/tcp to etcd/0")
	c.wantNoKubelet(fleetWorkers)
}

func openTheGate(c *cluster) {
	blocked := c.cause(switchFaults()...)
	c.heal("etcd-port")
	c.waitFor("the master active", unhurried, active(master))
	c.waitFor("each worker blocked by its own fault", unhurried, blocked)
	c.logStatus()
	c.wantNoKubelet(fleetWorkers)
	c.waitStatus(master, model.Active, unhurried, "0 of 4 workers ready; kubernetes-worker/0 is blocked")

	c.heal("internal-traffic", "api-port", "overlay-udp", "kubelet-port")
	c.waitFor("all active after the fix", unhurried, active())
	// With swap on, a resolver on loopback and a dead proxy, all the while.
	c.smokeTest()
	c.heal()
}
