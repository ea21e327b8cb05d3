//go:build scenario

package scenarios

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
)

// visitorsPatience allows for the ingress's tries at the pods of a dead node.
const visitorsPatience = 6 * time.Second

// holderOf returns the master's machine that has the API's address.
func (c *cluster) holderOf(machines ...lab.ID) (holder lab.ID) {
	c.t.Helper()
	c.eventually("one master with "+apiAddress, unhurried, func() error {
		var holders []lab.ID
		for _, machine := range machines {
			if _, err := c.tryOn(machine, "ip -4 address | grep -F "+apiAddress+"/"); err == nil {
				holders, holder = append(holders, machine), machine
			}
		}
		if len(holders) != 1 {
			return fmt.Errorf("it is on the machines %v", holders)
		}
		return nil
	})
	return holder
}

// clientAtAddress returns a client that calls the API's virtual address, as a kubeconfig from the masters does.
func (c *cluster) clientAtAddress() kubernetes.Interface {
	c.t.Helper()
	config := c.restConfig()
	// A connection to a dead machine fails only with its request.
	config.Host, config.Timeout, config.QPS, config.NextProtos = "https://"+apiAddress+":6443", time.Second, -1, []string{"http/1.1"}
	client, err := kubernetes.NewForConfig(config)
	c.must(err)
	return client
}

// gapAround pulls a machine's plug under a stream of calls. It returns the longest time in which
// no answer came, and the errors of the calls that began after that.
func (c *cluster) gapAround(machine lab.ID, call func(context.Context) error) (gap time.Duration, later []error) {
	c.t.Helper()
	s := c.stream(call)
	c.waitSteady(time.Second, s)
	c.powerOff(machine)
	c.waitSteady(10*time.Second, s)
	gap, back := s.end()
	return gap, s.failuresAfter(back)
}

// haWithDoor takes the HA bundle from nothing to HTTPS on an address of the pool, and returns a caller of that.
func haWithDoor(t testing.TB) (*cluster, *visitor) {
	t.Helper()
	c := orReused(t, func(t testing.TB) *cluster {
		c := fresh(t, 5)
		overlay := fmt.Sprintf("applications: {kubernetes-master: {options: {api-vip: %s, load-balancer-cidrs: %s, enable-ingress: true}}}", apiAddress, poolRange)
		c.deploy("kubernetes-ha", "--overlay", c.tempFile("door.yaml", overlay))
		c.waitStatus(leader, model.Active, 2*settleLimit, "2 of 2 workers ready")
		c.waitAllMembersKnown()
		c.waitActive()
		return c
	})
	c.serveHello()
	v := c.visitorAt(poolAddress, c.helloCertificate(), visitorsPatience)
	c.waitPage(v, "https://"+helloHost, "hello-")
	c.kubectl("--namespace=hello", "rollout", "status", "deployment/hello")
	c.waitActive()
	return c, v
}

// pullBothPlugs returns how long the API's address was away, and then the pool's.
func (c *cluster) pullBothPlugs(v *visitor) (api, pool time.Duration) {
	c.t.Helper()
	holder := c.holderOf(0, 1, 2)
	caller := c.visitorAt(apiAddress, c.restConfig().CAData, visitorsPatience)
	w := &writer{client: c.clientAtAddress(), last: time.Now(), attempts: int(time.Now().Unix())}
	stop := c.steadily(w.write)
	api, failed := c.gapAround(holder, func(ctx context.Context) error {
		return caller.get(ctx, "https://"+apiAddress+":6443/livez?exclude=etcd", "ok")
	})
	stop()
	c.t.Logf("the API's address was away for %.1f s, and writes through it paused for %.1f s; %d later calls failed: %.200v", api.Seconds(), w.longestGap.Seconds(), len(failed), failed[:min(len(failed), 2)])
	c.must(v.get(c.t.Context(), "https://"+helloHost, "hello-"))
	c.wantWritten(c.clientset(), w.acknowledged)
	c.powerOn(holder)
	c.waitActive()

	announcer, err := lab.ParseID(strings.TrimPrefix(c.announcer("traefik"), "machine-"))
	c.must(err)
	pool, failed = c.gapAround(announcer, func(ctx context.Context) error { return v.get(ctx, "https://"+helloHost, "hello-") })
	c.t.Logf("the pool's address was away for %.1f s, and %d later calls failed: %.200v", pool.Seconds(), len(failed), failed[:min(len(failed), 2)])
	c.powerOn(announcer)
	c.wantReadyNodes("machine-0", "machine-1", "machine-2", "machine-3", "machine-4")
	c.waitActive()
	return api, pool
}

func (c *cluster) wantWritten(client kubernetes.Interface, acknowledged []string) {
	c.t.Helper()
	var stored *corev1.ConfigMapList
	c.eventually("the list of what was written", unhurried, func() (err error) {
		stored, err = client.CoreV1().ConfigMaps("default").List(c.t.Context(), metav1.ListOptions{})
		return err
	})
	found := map[string]bool{}
	for _, item := range stored.Items {
		found[item.Name] = true
	}
	for _, name := range acknowledged {
		if !found[name] {
			c.t.Errorf("the acknowledged %s is lost", name)
		}
	}
	if len(acknowledged) == 0 {
		c.t.Error("no write was acknowledged")
	}
}

func TestHAFrontDoorOutlivesItsMachines(t *testing.T) {
	c, v := haWithDoor(t)
	file, _ := c.fetchKubeconfig()
	c.wantIn(c.kubectl("--kubeconfig", file, "cluster-info"), apiAddress)
	c.wantIn(c.run(leader, "smoke-test")["steps"], "load-balancer", "ingress")
	defer c.forbidMessages("api-vip", "pool")()
	c.pullBothPlugs(v)
	c.kubectl("--kubeconfig", file, "get", "nodes")
	c.waitPage(v, "https://"+helloHost, "hello-")
}

func BenchmarkFrontDoor(b *testing.B) {
	c, v := haWithDoor(b)
	const rounds = 4
	var longestAPI, longestPool time.Duration
	for range rounds {
		api, pool := c.pullBothPlugs(v)
		longestAPI, longestPool = max(longestAPI, api), max(longestPool, pool)
	}
	b.ReportMetric(longestAPI.Seconds(), "api-gap-s")
	b.ReportMetric(longestPool.Seconds(), "pool-gap-s")
}

// unitsOn returns the master and the etcd member of a machine.
func (c *cluster) unitsOn(machine lab.ID) (master, member string) {
	for _, unit := range c.status().Units() {
		switch {
		case unit.Machine != machine.String():
		case unit.Charm == "leadline-master":
			master = unit.Name
		case unit.Charm == "leadline-etcd":
			member = unit.Name
		}
	}
	return master, member
}

// TestHAMaintenance follows the manual's runbook, under a writer.
func TestHAMaintenance(t *testing.T) {
	c := orReused(t, ha)
	c.spoil()
	c.juju("config", "kubernetes-master", "api-vip="+apiAddress)
	machine := c.holderOf(0, 1, 2)
	c.waitActive()
	paused, _ := c.unitsOn(machine)
	other := (machine + 1) % masters
	otherMaster, otherMember := c.unitsOn(other)
	w := &writer{client: c.clientAtAddress(), last: time.Now()}
	stop := c.steadily(w.write)

	c.run(paused, "pause")
	c.waitStatus(paused, model.Maintenance, unhurried, "paused and drained")
	if holder := c.holderOf(0, 1, 2); holder == machine {
		t.Errorf("the paused master keeps %s", apiAddress)
	}
	c.waitActiveBut(paused)
	c.wantIn(c.runFails(otherMaster, "pause"), "etcd would have 1 of 3 members, and no quorum")

	booted := c.pids(machine, "kube-apiserver")
	c.hooksMayDie = true
	_, _ = c.tryOn(machine, "systemctl poweroff") // The shell may end with the machine.
	c.eventually("the machine's shutdown", unhurried, func() error {
		if _, err := c.tryOn(machine, "true"); err == nil {
			return fmt.Errorf("it runs, as did API server %s", booted)
		}
		return nil
	})
	c.powerOn(machine)
	c.run(paused, "resume")
	c.waitActive()

	// The new machine joins before the old one goes.
	replacement := c.addMachine()
	c.juju("add-unit", "etcd", "--to", replacement.String())
	c.juju("add-unit", "kubernetes-master", "--to", replacement.String())
	c.waitStatus(otherMember, model.Active, settleLimit, "4 members")
	c.waitActive()
	c.run(otherMaster, "pause")
	c.waitStatus(otherMaster, model.Maintenance, unhurried, "paused and drained")
	c.juju("remove-unit", "--no-prompt", otherMaster)
	c.waitFor("the master's removal", settleLimit, unitGone(otherMaster))
	c.juju("remove-unit", "--no-prompt", otherMember)
	c.waitFor("the member's removal", settleLimit, unitGone(otherMember))
	_, member := c.unitsOn(replacement)
	c.waitStatus(member, model.Active, settleLimit, "3 members")
	c.waitActive()
	stop()

	t.Logf("%d of %d writes acknowledged; the longest gap was %.1f s", len(w.acknowledged), w.attempts, max(w.longestGap, time.Since(w.last)).Seconds())
	c.wantWritten(c.clientset(), w.acknowledged)
	c.smokeTest()
}

// waitActiveBut waits until all other units are active, and no hook runs.
func (c *cluster) waitActiveBut(excepted string) {
	c.t.Helper()
	c.waitFor("all but "+excepted+" active and idle", settleLimit, func(status model.Status) error {
		for _, unit := range status.Units() {
			if unit.Name != excepted && (unit.State != model.Active || unit.Agent != model.Idle) {
				return fmt.Errorf("%s", unit)
			}
		}
		return nil
	})
}
