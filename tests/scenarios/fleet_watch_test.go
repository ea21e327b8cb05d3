//go:build scenario

package scenarios

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/kube"
	"leadline/tests/oracle"
)

// kubelets returns the process ids of the workers' kubelets.
func (c *cluster) kubelets() (pids []string) {
	c.t.Helper()
	for n := range fleetWorkers {
		pids = append(pids, c.pids(machineOf(n), "kubelet"))
	}
	return pids
}

// unblamed is met while the master, etcd and the workers from the nth on are active.
func unblamed(n int) condition {
	units := []string{master, "etcd/0"}
	for ; n < fleetWorkers; n++ {
		units = append(units, workerUnit(n))
	}
	return active(units...)
}

// waitBlamed waits for the victims' statuses, and requires all the while that the others stay active.
func (c *cluster) waitBlamed(victims, others condition) {
	c.t.Helper()
	c.waitFor("the faults named", unhurried, func(status model.Status) error {
		if err := others(status); err != nil {
			c.t.Fatalf("a healthy unit is blamed:\n%v", err)
		}
		return victims(status)
	})
	c.logStatus()
}

func (c *cluster) recovers() {
	c.t.Helper()
	c.heal()
	c.waitFor("all active after the fix", unhurried, allOf(active(), unitIs(master, model.Active, "4 of 4 workers ready")))
	// A kubelet that has seen a full disk refuses pods for a while after.
	for n := range fleetWorkers {
		c.waitNode("machine-"+machineOf(n).String(), "takes pods", func(node *corev1.Node) bool {
			return kube.Condition(node, corev1.NodeDiskPressure).Status == corev1.ConditionFalse
		})
	}
}

func TestFleetNamesFaultsWhileRunning(t *testing.T) {
	for _, round := range []struct {
		name     string
		outcomes []outcome
	}{
		{"dropped", switchFaults()},
		{"answered", []outcome{
			says("api-port-reject", "6443/tcp to "+theMaster+" is prohibited by"),
			says("api-port-reset", "6443/tcp to "+theMaster+" is refused"),
			says("overlay-udp-one-way", "4789/udp from "+theMaster+" is dropped one way"),
		}},
		{"host firewalls", []outcome{
			says("host-firewall", "this machine's firewall blocks", "INPUT policy DROP"),
			says("host-firewall-reject", "this machine's firewall blocks", "iptables INPUT rule"),
			says("host-firewall-nft", "this machine's firewall blocks", "nft inet"),
		}},
		{"machines", []outcome{
			says("vxlan-port-taken", "4789/udp is held by", "vxlan-port"),
			says("cidr-overlap", "pod-cidr 10.244.0.0/16 overlaps", "10.244.200.0/24"),
			says("disk", "/var/lib/containerd", "8 MiB free"),
			says("crash-loop", "kube-proxy keeps exiting"),
		}},
		{"kernels and routes", []outcome{
			says("kernel", "lacks overlay"),
			says("no-route", "no route to "+theMaster),
			says("mtu", "packets over 1400 bytes", "eth0 has MTU 1500: set option mtu=1400"),
		}},
	} {
		t.Run(round.name, func(t *testing.T) {
			c := fleet(t)
			before := c.kubelets()
			c.waitBlamed(c.cause(round.outcomes...), unblamed(len(round.outcomes)))
			summary := fmt.Sprintf("%d of 4 workers ready; kubernetes-worker/0 is blocked", fleetWorkers-len(round.outcomes))
			c.waitStatus(master, model.Active, unhurried, summary)
			c.recovers()
			if after := c.kubelets(); fmt.Sprint(after) != fmt.Sprint(before) {
				t.Errorf("a failed check restarted a kubelet: %v, then %v", before, after)
			}
		})
	}
}

func TestFleetNamesAPair(t *testing.T) {
	c := fleet(t)
	c.fault("worker-pair", machineOf(0), machineOf(1))
	c.waitBlamed(allOf(
		unitIs(worker0, model.Blocked, "no traffic between kubernetes-worker/0 and kubernetes-worker/1"),
		unitIs(workerUnit(1), model.Blocked, "no traffic between kubernetes-worker/1 and kubernetes-worker/0"),
	), unblamed(2))

	c.waitNode("machine-2", "shows the verdict", func(node *corev1.Node) bool {
		verdict := kube.Condition(node, kube.VerdictCondition)
		return kube.Ready(node) && verdict.Status == corev1.ConditionFalse && verdict.Reason == "NoTraffic"
	})
	c.wantIn(c.kubectl("get", "events", "--field-selector", "involvedObject.name=machine-2,type=Warning"), "no traffic between")
	rows := strings.Join(strings.Fields(c.run(worker0, "check-network")["table"]), " ")
	c.wantIn(rows, "kubernetes-worker/1 10.77.0.14 4789/udp timeout", "kubernetes-worker/2 10.77.0.15 4789/udp ok", "10.77.0.11 6443/tcp ok", "10.77.0.13 10250/tcp ok")
	c.recovers()
}

func TestLongFleetIgnoresACheck(t *testing.T) {
	c := workers(t)
	c.fault("worker-pair", machineOf(0), machineOf(1))
	c.waitStatus(worker0, model.Blocked, unhurried, "no traffic between")
	c.juju("config", "kubernetes-worker", "ignore-checks=No-Traffic")
	c.waitStatus(worker0, model.Active, unhurried, "ignoring checks: no-traffic")
	c.juju("config", "kubernetes-worker", "--reset", "ignore-checks")
	c.recovers()
}

func TestFleetRepairsWhatItOwns(t *testing.T) {
	c := fleet(t)
	target := c.servePod("target", "machine-0")
	faults := []string{"forward-drop", "sysctl", "routes", "routes-device"}
	for n, fault := range faults {
		c.servePod(fault, "machine-"+machineOf(n).String())
	}
	for n, fault := range faults {
		c.fault(fault, machineOf(n))
	}
	for _, fault := range faults {
		c.eventually("traffic from the pod under "+fault, unhurried, func() error {
			out, err := c.tryKubectl("exec", fault, "--", "/smoke", "get", "http://"+target+":8080")
			return contains(out, err, "target")
		})
	}
	c.wantIn(c.on(machineOf(0), "iptables -S FORWARD"), "-P FORWARD DROP")
	c.wantIn(c.on(machineOf(1), "sysctl net.bridge.bridge-nf-call-iptables"), "= 1")
	c.recovers()
}

func TestFleetKeepsUsersWorking(t *testing.T) {
	withUser(orReused(t, fleet)).causeTogether(t, unhurried,
		nodeFault{name: "pod-egress", breaks: oracle.WayOut, says: []string{"egress_guard"}},
		nodeFault{name: "foreign-cni", breaks: oracle.NewPodReached, says: []string{"10-containerd-net.conflist"}},
		nodeFault{name: "bridge-deleted", breaks: oracle.PodToPod, keepsContainers: true},
		nodeFault{name: "leases-leak", breaks: oracle.NewPod},
	)
}

func TestLongFleetStaysCalmOnALossyNetwork(t *testing.T) {
	c := workers(t)
	c.fault("lossy")
	c.holds(30*time.Second, active())
}

func TestFleetOpensAHostFirewallOnRequest(t *testing.T) {
	c := fleet(t)
	c.fault("host-firewall", 0)
	c.waitStatus(master, model.Blocked, unhurried, "this machine's firewall blocks", "run action open-firewall")
	c.waitStatus(worker0, model.Waiting, unhurried, "the firewall on kubernetes-master/0 blocks 6443/tcp")

	c.wantIn(c.run(master, "open-firewall", "dry-run=true")["rules"], "10.77.0.13", "6443", "4789", "10250")
	if rules := c.on(0, "iptables -S"); strings.Contains(rules, "10.77.0.13") {
		t.Errorf("a dry run changed the rules:\n%s", rules)
	}
	c.run(master, "open-firewall")
	c.waitFor("all active behind the firewall", unhurried, active())
	if out, err := c.tryOn(1, "curl -sk -m 1 https://10.77.0.11:6443/readyz"); err == nil {
		t.Errorf("a machine that is no node gets through: %s", out)
	}
	c.heal()
	c.run(master, "open-firewall", "undo=true")
}
