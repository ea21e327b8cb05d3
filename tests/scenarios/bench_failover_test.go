//go:build scenario

package scenarios

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/base/pki"
	"leadline/tests/lab"
)

// etcdOn returns the administrator's client of one member.
func (c *cluster) etcdOn(machine lab.ID) *clientv3.Client {
	c.t.Helper()
	fetch := func(name string) string { return c.tempFile(name, c.on(machine, "cat /etc/leadline/etcd/pki/"+name)) }
	config, err := pki.Files{CA: fetch("ca.crt"), Cert: fetch("admin.crt"), Key: fetch("admin.key")}.TLS()
	c.must(err)
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{"https://" + c.address(machine) + ":2379"}, TLS: config, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return c.lab.Dial(ctx, "tcp", address)
		})},
	})
	c.must(err)
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}

// pullLeadersPlug returns the gap in a node's writes, and its floor: that in writes straight to a member that stays.
func (c *cluster) pullLeadersPlug() (gap, election time.Duration) {
	c.t.Helper()
	victim := c.etcdLeader()
	survivor := c.etcdOn((victim + 1) % masters)
	direct := c.stream(func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		_, err := survivor.Put(ctx, "floor", "")
		return err
	})
	gap = c.underWrites("etcd's leader loses power", func() { c.powerOff(victim) }).gap
	election, _ = direct.end()
	c.t.Logf("etcd's own gap was %.2f s", election.Seconds())
	c.powerOn(victim)
	c.eventually("the member's return", settleLimit, func() error { _, err := c.tryOn(victim, "etcdctl endpoint health"); return err })
	c.wantReadyNodes("machine-0", "machine-1", "machine-2", "machine-3", "machine-4")
	c.waitActive()
	return gap, election
}

// BenchmarkFailover measures what a node's writes feel of each kind of change in the HA bundle.
func BenchmarkFailover(b *testing.B) {
	const older = "1.33.4"
	c := orReused(b, func(t testing.TB) *cluster {
		c := fresh(t, 5)
		c.deployCharm("etcd", "etcd", "-n3", "--to=0,1,2")
		c.deployCharmOf(older, "master", "kubernetes-master", "-n3", "--to=0,1,2")
		c.deployCharmOf(older, "worker", "kubernetes-worker", "-n2", "--to=3,4")
		c.juju("integrate", "kubernetes-master", "etcd")
		c.juju("integrate", "kubernetes-master", "kubernetes-worker")
		c.waitStatus(leader, model.Active, 2*settleLimit, "2 of 2 workers ready")
		c.waitAllMembersKnown()
		c.waitActive()
		return c
	})
	report := func(name string, f felt) {
		b.ReportMetric(f.gap.Seconds(), name+"-gap-s")
		b.ReportMetric(float64(len(f.failures)), name+"-failed")
	}

	for _, role := range []string{"master", "worker"} {
		c.juju("attach-resource", "kubernetes-"+role, payloadOf("", role))
	}
	c.waitFor("the new payloads", settleLimit, eachNode(func(u model.Unit) error { return contains(u.Message, nil, "upgrade ready") }))
	c.waitActive()
	c.eventually("nothing in the way", unhurried, func() error { _, err := c.tryRun(leader, "pre-upgrade-check"); return err })
	report("upgrade", c.underWrites("upgrade-cluster", func() {
		c.run(leader, "upgrade-cluster")
		c.waitFor("the upgrade", 3*settleLimit, eachNode(func(u model.Unit) error {
			if u.Version == older || u.State != model.Active {
				return fmt.Errorf("%s", u)
			}
			return nil
		}))
		c.waitActive()
	}))

	var plug, election time.Duration
	for range 3 {
		gap, floor := c.pullLeadersPlug()
		plug, election = max(plug, gap), max(election, floor)
	}
	b.ReportMetric(plug.Seconds(), "plug-gap-s")
	b.ReportMetric(election.Seconds(), "election-s")

	report("api-roll", c.underWrites("the API servers restart in turn", func() { c.rollTo("event-ttl=2h") }))
	report("agent", c.underWrites("a master's agent restarts", func() { c.on(0, "pebble restart master-agent") }))
	report("etcd-roll", c.underWrites("etcd's members restart in turn, on a new port", func() {
		c.juju("config", "etcd", "port=12379")
		for machine := range lab.ID(masters) {
			c.waitBalanced(machine, "10.77.0.11:12379", "10.77.0.12:12379", "10.77.0.13:12379")
		}
		c.waitActive()
	}))
	join, leave, restarted := c.replaceMember(c.etcdLeader())
	report("join", join)
	report("leave", leave)
	b.ReportMetric(float64(restarted), "restarted")
}

// eachNode is met when every master and worker passes a check.
func eachNode(check func(model.Unit) error) condition {
	return func(status model.Status) error {
		for _, unit := range status.Units() {
			if unit.Charm != "leadline-etcd" {
				if err := check(unit); err != nil {
					return err
				}
			}
		}
		return nil
	}
}
