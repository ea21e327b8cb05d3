//go:build scenario

package scenarios

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/kube"
	"leadline/tests/lab"
)

const masters = 3

func ha(t testing.TB) *cluster {
	t.Helper()
	return shared(t, "ha", 5, func(c *cluster) {
		c.deploy("kubernetes-ha")
		c.waitStatus("kubernetes-master/leader", model.Active, 2*settleLimit, "2 of 2 workers ready")
		c.waitAllMembersKnown()
	})
}

func (c *cluster) waitAllMembersKnown() {
	c.t.Helper()
	for machine := range lab.ID(masters) {
		c.waitBalanced(machine, "10.77.0.11:2379", "10.77.0.12:2379", "10.77.0.13:2379")
	}
}

// waitBalanced waits until a master's API server is spread over just these members of etcd.
func (c *cluster) waitBalanced(machine lab.ID, members ...string) {
	c.t.Helper()
	c.eventually(fmt.Sprint("the master on ", machine, " to use ", members), settleLimit, func() error {
		plan, err := c.tryOn(machine, "cat /var/lib/leadline/master/plan.json")
		return contains(plan, err, `"etcd":{"members":["`+strings.Join(members, `","`)+`"]`)
	})
}

// clientOf returns a client of the API server on one machine.
func (c *cluster) clientOf(machine lab.ID) kubernetes.Interface {
	c.t.Helper()
	config := c.restConfig()
	config.Host, config.Timeout, config.QPS = "https://"+c.address(machine)+":6443", 2*time.Second, -1
	client, err := kubernetes.NewForConfig(config)
	c.must(err)
	return client
}

// steadily calls step several times a second, until the function that it returns is called.
func (c *cluster) steadily(step func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for tick := time.Tick(200 * time.Millisecond); ctx.Err() == nil; <-tick {
			step(ctx)
		}
	})
	stop = func() { cancel(); running.Wait() }
	c.t.Cleanup(stop)
	return stop
}

// countDown watches the API servers. What it returns ends that, and gives the most that were down at once.
func (c *cluster) countDown(timeout time.Duration) (end func() int) {
	var clients []kubernetes.Interface
	for machine := range lab.ID(masters) {
		clients = append(clients, c.clientOf(machine))
	}
	most := 0
	stop := c.steadily(func(ctx context.Context) {
		down := 0
		for _, client := range clients {
			// A server that is merely slow is not restarting.
			err := client.Discovery().RESTClient().Get().AbsPath("/livez/ping").Timeout(timeout).Do(ctx).Error()
			if err != nil && strings.Contains(err.Error(), "refused") {
				down++
			}
		}
		most = max(most, down)
	})
	return func() int { stop(); return most }
}

// rollTo changes a flag of the API servers, and waits until all run with it.
func (c *cluster) rollTo(flag string) {
	c.t.Helper()
	c.juju("config", "kubernetes-master", "api-extra-args="+flag)
	for machine := range lab.ID(masters) {
		c.waitArgs(machine, "kube-apiserver", "--"+flag)
	}
	c.waitActive()
}

func TestHARestartsOneMasterAtATime(t *testing.T) {
	c := ha(t)
	mostDown := c.countDown(2 * time.Second)
	defer c.forbidMessages("6443/tcp", "firewall")()
	c.rollTo("event-ttl=2h")
	scheduler := c.pids(1, "kube-scheduler")
	c.run("kubernetes-master/1", "restart")
	c.waitReplaced(1, "kube-scheduler", scheduler)
	if down := mostDown(); down != 1 {
		t.Errorf("%d API servers were seen down at once, want 1", down)
	}
}

// TestHASlowMastersTakeTurns freezes the API servers, which then fail their checks as slow ones do, and still accept connections.
func TestHASlowMastersTakeTurns(t *testing.T) {
	c := ha(t)
	mostDown := c.countDown(200 * time.Millisecond)
	for machine := range lab.ID(masters) {
		c.on(machine, "kill -STOP "+c.pids(machine, "kube-apiserver"))
	}
	c.rollTo("event-ttl=3h")
	if down := mostDown(); down > 1 {
		t.Errorf("%d API servers were seen down at once, want 1", down)
	}
}

func TestHAEveryMasterRevokes(t *testing.T) {
	c := ha(t)
	var follower string
	for _, unit := range c.status().Units() {
		if unit.Charm == "leadline-master" && !unit.Leader {
			follower = unit.Name
		}
	}
	results := c.run(follower, "get-kubeconfig")
	c.wantIn(c.kubectl("--kubeconfig", c.tempFile("kubeconfig", results["kubeconfig"]), "auth", "whoami"), results["username"])
	file, username := c.fetchKubeconfig()
	for machine := range lab.ID(masters) {
		c.waitAdmitted(c.clientWith(file, machine))
	}
	c.run(follower, "user-delete", "name="+username)
	c.run(follower, "user-delete", "name="+results["username"])
	for machine := range lab.ID(masters) {
		c.waitRefused(c.clientWith(file, machine))
	}
}

// writer creates ConfigMaps, and remembers those that were acknowledged.
type writer struct {
	client       kubernetes.Interface
	attempts     int
	acknowledged []string
	last         time.Time
	longestGap   time.Duration
}

func (w *writer) write(ctx context.Context) {
	w.attempts++
	name := fmt.Sprintf("write-%d", w.attempts)
	if _, err := w.client.CoreV1().ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}); err == nil {
		w.acknowledged = append(w.acknowledged, name)
		w.longestGap, w.last = max(w.longestGap, time.Since(w.last)), time.Now()
	}
}

func TestHALosesTheLeadersMachine(t *testing.T) {
	c := ha(t)
	c.spoil()
	number, err := strconv.Atoi(c.unit("kubernetes-master/leader").Machine)
	c.must(err)
	victim, survivor := lab.ID(number), lab.ID((number+1)%masters)
	w := &writer{client: c.clientOf(survivor), last: time.Now()}
	stop := c.steadily(w.write)

	c.powerOff(victim)
	dead := "machine-" + victim.String()
	// Kubernetes gives up on all silent nodes alike, so the others have outlasted the same wait.
	c.waitFor("a new leader, and only "+dead+" not ready", settleLimit, func(status model.Status) error {
		for _, unit := range status.Units() {
			if unit.State == model.Blocked {
				t.Fatalf("a healthy unit is blamed: %s", unit)
			}
		}
		nodes, err := w.client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for i, node := range nodes.Items {
			if ready := kube.Ready(&nodes.Items[i]); !ready && node.Name != dead {
				t.Fatalf("%s is not ready", node.Name)
			} else if ready && node.Name == dead {
				err = fmt.Errorf("%s is still ready", dead)
			}
		}
		if leader, _ := status.Unit("kubernetes-master/leader"); leader.Machine == victim.String() || leader.State != model.Active {
			return fmt.Errorf("the leader is %s", leader)
		}
		return err
	})
	stop()

	gap := max(w.longestGap, time.Since(w.last))
	t.Logf("%d of %d writes acknowledged; the longest gap was %.1f s", len(w.acknowledged), w.attempts, gap.Seconds())
	if gap > 15*time.Second {
		t.Errorf("writes stopped for %s", gap)
	}
	c.wantWritten(w.client, w.acknowledged)
	c.waitStatus(etcdUnit(survivor), model.Active, unhurried, "no spare voter: bring back or replace what is down")
	c.plugin("why --timeout 15s", 1, "blocked: ", "machine "+victim.String(), "etcd has no spare voter")
	began := time.Now()
	c.plugin("collect --timeout 15s -o "+filepath.Join(t.TempDir(), "collected.tar.gz"), 0, "Wrote")
	if took := time.Since(began); took >= 30*time.Second {
		t.Errorf("collect took %s, so it waited more than once for the machine that is off", took)
	}
	c.powerOn(victim)
	c.wantReadyNodes("machine-0", "machine-1", "machine-2", "machine-3", "machine-4")
	c.waitActive()
}

func TestHAMastersNameLostQuorum(t *testing.T) {
	c := ha(t)
	c.powerOff(0)
	c.powerOff(1)
	c.waitStatus("etcd/2", model.Blocked, unhurried, "quorum is lost without etcd/0, etcd/1")
	c.waitStatus("kubernetes-master/2", model.Waiting, unhurried, "etcd/2 is blocked: quorum is lost", "juju run etcd/2 rebuild")
	c.powerOn(0)
	c.powerOn(1)
	c.waitActive()
}
