//go:build scenario

package scenarios

import (
	"fmt"
	"strings"
	"testing"

	"leadline/cmd/juju-leadline/model"
)

// applicationGone is met when the model has no such application.
func applicationGone(name string) condition {
	return func(status model.Status) error {
		for _, application := range status.Applications {
			if application.Name == name {
				return fmt.Errorf("%s is still there", name)
			}
		}
		return nil
	}
}

func (c *cluster) keepSecret() {
	c.t.Helper()
	c.kubectl("create", "secret", "generic", "precious", "--from-literal=word=sounding")
}

func (c *cluster) wantSecret() {
	c.t.Helper()
	c.wantIn(c.kubectl("get", "secret", "precious", "--output=go-template={{.data.word | base64decode}}"), "sounding")
}

func (c *cluster) keepsKeys(application string) bool {
	c.t.Helper()
	return strings.Contains(c.juju("secrets", "--owner=application-"+application, "--format=json"), "escrow-")
}

// moveToEtcd relates the masters to another etcd.
func (c *cluster) moveToEtcd(from, to string) {
	c.t.Helper()
	c.juju("remove-relation", "kubernetes-master", from)
	c.waitStatus(leader, model.Blocked, unhurried, "the etcd relation is missing")
	c.relateMasters(to)
}

// redeployMaster removes the masters' application, and deploys it again on machine 0.
func (c *cluster) redeployMaster(related ...string) {
	c.t.Helper()
	c.juju("remove-application", "kubernetes-master", "--no-prompt")
	c.waitFor("the masters gone", settleLimit, applicationGone("kubernetes-master"))
	c.deployCharm("master", "kubernetes-master", "--to", "0")
	for _, application := range related {
		c.juju("integrate", "kubernetes-master", application)
	}
}

// waitHalted waits for a master that is blocked with this message, and runs no API server.
func (c *cluster) waitHalted(message string) {
	c.t.Helper()
	c.waitStatus(leader, model.Blocked, unhurried, message)
	if pids := c.pids(0, "kube-apiserver"); pids != "" {
		c.t.Errorf("kube-apiserver runs as %s", pids)
	}
}

func TestLongClusterKeepsToItsOwnData(t *testing.T) {
	c := labCore(t)
	c.spoil()
	c.deployCharm("etcd", "empty", "--to", "1")
	c.keepSecret()
	c.servePod("steady", "machine-1")
	steady := c.podProcesses(1)
	c.wantIn(c.runFails(leader, "start-afresh"), "nothing was changed", "only for an empty one")

	c.moveToEtcd("etcd", "empty")
	c.waitHalted("etcd has none of this cluster's data: relate the etcd that has it, restore a snapshot, or run start-afresh")
	if keys := c.on(1, "etcdctl get --prefix --keys-only /registry/"); keys != "" {
		t.Errorf("the empty etcd was written to:\n%s", keys)
	}
	if own, empty := c.keepsKeys("etcd"), c.keepsKeys("empty"); !own || empty {
		t.Errorf("the cluster's etcd keeps its keys: %t; the empty one does: %t", own, empty)
	}
	c.moveToEtcd("empty", "etcd")
	c.waitActive()
	c.wantSecret()

	// What etcd keeps of the keys is in Juju alone.
	key := c.on(0, `grep -o 'secret: "[^"]*' /etc/leadline/master/encryption.yaml | cut -d'"' -f2`)
	c.run("etcd/0", "snapshot")
	c.wantIn(c.on(0, "grep -rlF -e sounding -e '"+key+"' /var/lib/etcd /var/lib/leadline/etcd /etc/leadline/etcd /var/lib/juju/agents/unit-etcd-0 || echo nowhere"), "nowhere")

	c.redeployMaster("etcd", "kubernetes-worker")
	c.waitActive()
	c.wantSecret()
	if now := c.podProcesses(1); now != steady {
		t.Errorf("the pod ran as %s, and now as %s", steady, now)
	}

	c.moveToEtcd("etcd", "empty")
	c.waitHalted("start-afresh")
	c.run(leader, "start-afresh")
	c.waitActive()
	if secrets := c.kubectl("get", "secrets"); strings.Contains(secrets, "precious") {
		t.Errorf("the new start has %s", secrets)
	}
	c.smokeTest()
}

func TestLongClusterKeepsToItsOwnDataInAnotherCharmsEtcd(t *testing.T) {
	c := fresh(t, 2)
	c.juju("deploy", c.shellCharm(c.metadataOf("etcd"), foreignEtcd), "etcd", "--base", "ubuntu@22.04", "--to", "0", "--resource", "payload=build/payloads/etcd.tar.zst")
	c.deployCharm("master", "kubernetes-master", "--to", "0")
	c.deployCharm("worker", "kubernetes-worker", "--to", "1")
	c.juju("integrate", "kubernetes-master", "etcd")
	c.juju("integrate", "kubernetes-master", "kubernetes-worker")
	c.waitActive()
	c.keepSecret()

	c.redeployMaster("etcd")
	c.waitHalted("relate its workers")
	c.juju("integrate", "kubernetes-master", "kubernetes-worker")
	c.waitActive()
	c.wantSecret()

	// No hook tells of these. The data moves while etcd runs, which takes it up only when it starts again.
	c.on(0, "mv /root/data /root/first && systemctl restart their-etcd")
	c.waitHalted("etcd has none of this cluster's data")
	c.on(0, "rm -rf /root/data && systemctl restart their-etcd")
	c.redeployMaster("etcd")
	c.waitStatus(leader, model.Blocked, settleLimit, "the kube-control relation is missing")
	c.on(0, "rm -rf /root/data && mv /root/first /root/data && systemctl restart their-etcd")
	c.waitHalted("etcd holds another cluster")
	c.wantIn(c.runFails(leader, "start-afresh"), "nothing was changed", "another cluster's data")
}

// Juju refuses a grant on a relation that is removed while the hook runs, and on each retry.
func TestLongARelationThatIsRemovedAtOnceEnds(t *testing.T) {
	c := labCore(t)
	c.spoil()
	c.hooksMayDie = true
	c.juju("remove-relation", "kubernetes-master", "kubernetes-worker")
	c.waitStatus("kubernetes-worker/0", model.Blocked, unhurried, "relation is missing")
	const slowDispatch = `#!/bin/sh
./real-dispatch || exit
[ "$JUJU_HOOK_NAME" = kube-control-relation-created ] || exit 0
touch /tmp/granted
until [ -e /tmp/removed ]; do sleep 0.1; done`
	c.on(0, "cd /var/lib/juju/agents/unit-kubernetes-master-0/charm && mv dispatch real-dispatch && cat >dispatch <<'END' && chmod +x dispatch\n"+slowDispatch+"\nEND")

	c.relateMasters("kubernetes-worker")
	c.eventually("the hook that grants", unhurried, func() error {
		_, err := c.tryOn(0, "test -e /tmp/granted")
		return err
	})
	c.juju("remove-relation", "kubernetes-master", "kubernetes-worker")
	c.on(0, "touch /tmp/removed")

	c.relateMasters("kubernetes-worker")
	c.waitActive()
	c.wantIn(c.juju("debug-log", "--replay", "--no-tail", "--include=kubernetes-master/0"), "is not alive")
}
