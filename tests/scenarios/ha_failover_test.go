//go:build scenario

package scenarios

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/agent/agentapi"
	"leadline/tests/lab"
)

// firstWorker is a machine of the HA bundle.
const firstWorker = lab.ID(masters)

// clientsOfEachServer returns clients that go through the first worker's balancer, and keep
// their connection as kubelet does. There is one for each API server.
func (c *cluster) clientsOfEachServer() map[string]kubernetes.Interface {
	c.t.Helper()
	config := c.restConfig()
	config.Host, config.QPS = "https://"+agentapi.Balancer, -1
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		return c.lab.DialOn(ctx, firstWorker, network, address)
	}
	clients := map[string]kubernetes.Interface{}
	var connections []*http.Client
	c.t.Cleanup(func() {
		for _, connection := range connections {
			utilnet.CloseIdleConnectionsFor(connection.Transport)
		}
	})
	c.eventually("a connection to each API server", unhurried, func() error {
		connection, err := rest.HTTPClientFor(config)
		c.must(err)
		connections = append(connections, connection)
		client, err := kubernetes.NewForConfigAndClient(config, connection)
		c.must(err)
		var about metav1.APIVersions
		if err := client.RESTClient().Get().AbsPath("/api").Do(c.t.Context()).Into(&about); err != nil {
			return err
		}
		if clients[about.ServerAddressByClientCIDRs[0].ServerAddress] = client; len(clients) < masters {
			return fmt.Errorf("%d have answered", len(clients))
		}
		return nil
	})
	return clients
}

// felt is what a node's writers made of a change.
type felt struct {
	// gap is the longest time between two acknowledged writes of any one writer.
	gap      time.Duration
	failures []error
}

// underWrites makes a change while a node writes to each API server, and requires that nothing acknowledged is lost.
func (c *cluster) underWrites(what string, change func()) (f felt) {
	c.t.Helper()
	var mu sync.Mutex
	var acknowledged []string
	var streams []*stream
	var client kubernetes.Interface
	for _, client = range c.clientsOfEachServer() {
		configMaps := client.CoreV1().ConfigMaps("default")
		streams = append(streams, c.stream(func(ctx context.Context) error {
			name := metav1.ObjectMeta{Name: "write-" + string(uuid.NewUUID()), Labels: map[string]string{"written": "yes"}}
			_, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: name}, metav1.CreateOptions{})
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				acknowledged = append(acknowledged, name.Name)
			}
			return err
		}))
	}
	c.waitSteady(time.Second, streams...)
	change()
	c.waitSteady(5*time.Second, streams...)
	var back time.Time
	for _, s := range streams {
		if gap, ended := s.end(); gap > f.gap {
			f.gap, back = gap, ended
		}
		f.failures = append(f.failures, s.failuresAfter(time.Time{})...)
	}
	c.t.Logf("%s: %d writes acknowledged, the longest gap was %.2f s until %s, and %d failed: %.200v",
		what, len(acknowledged), f.gap.Seconds(), back.Format("15:04:05.0"), len(f.failures), f.failures[:min(len(f.failures), 3)])
	c.wantWritten(client, acknowledged)
	// Thousands may outlast one request.
	c.eventually("the deletion of what was written", settleLimit, func() error {
		return client.CoreV1().ConfigMaps("default").DeleteCollection(c.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "written"})
	})
	return f
}

// etcdLeader returns the machine whose member leads.
func (c *cluster) etcdLeader() (leader lab.ID) {
	c.t.Helper()
	c.eventually("etcd's leader", unhurried, func() error {
		for leader = range lab.ID(masters) {
			if status, _ := c.tryOn(leader, "etcdctl endpoint status"); strings.Contains(status, ", true, false, ") {
				return nil
			}
		}
		return errors.New("none of the first machines has it")
	})
	return leader
}

// apiServers returns the ids of their processes.
func (c *cluster) apiServers(machines ...lab.ID) (pids []string) {
	for _, machine := range machines {
		pids = append(pids, c.pids(machine, "kube-apiserver"))
	}
	return pids
}

// replaceMember adds a member on the second worker's machine. Then it removes that worker, and the master
// and the member of another machine, all at once. It returns how many of the API servers that stay were restarted.
func (c *cluster) replaceMember(leaver lab.ID) (join, leave felt, restarted int) {
	c.t.Helper()
	staying := []lab.ID{(leaver + 1) % masters, (leaver + 2) % masters}
	before := c.apiServers(staying...)
	join = c.underWrites("a member joins", func() {
		c.juju("add-unit", "etcd", "--to", (firstWorker + 1).String())
		c.waitStatus("etcd/3", model.Active, settleLimit, "4 members")
		c.waitActive()
	})
	master, member := c.unitsOn(leaver)
	leave = c.underWrites("a master, a member and a worker leave", func() {
		c.juju("remove-unit", "--no-prompt", master, member, workerUnit(1))
		c.waitFor("the removals", settleLimit, allOf(unitGone(master), unitGone(member), unitGone(workerUnit(1))))
		c.waitStatus("etcd/3", model.Active, settleLimit, "3 members")
		c.waitActive()
	})
	for i, pid := range c.apiServers(staying...) {
		if pid != before[i] {
			restarted++
		}
	}
	return join, leave, restarted
}

// TestHAMembersChangeUnderTheAPI removes a follower. etcd itself drops the writes of the moment in which it hands over the lead.
func TestHAMembersChangeUnderTheAPI(t *testing.T) {
	c := orReused(t, ha)
	c.spoil()
	join, leave, restarted := c.replaceMember((c.etcdLeader() + 1) % masters)
	if failures := append(join.failures, leave.failures...); restarted > 0 || len(failures) > 0 {
		t.Errorf("%d API servers were restarted, and these writes failed: %v", restarted, failures)
	}
	c.smokeTest()
}

// TestHAWritesGoRoundAMemberWithoutPeers has a member that takes connections, and can serve none.
func TestHAWritesGoRoundAMemberWithoutPeers(t *testing.T) {
	c := orReused(t, ha)
	frozen := c.etcdLeader()
	c.underWrites("the leader is frozen", func() { c.on(frozen, "kill -STOP "+c.pids(frozen, "etcd")) })
	c.on(frozen, "pkill -CONT -x etcd")
	c.waitActive()
}
