//go:build scenario

package scenarios

import (
	"testing"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
)

// TestEtcdOfFiveOnStorage also moves the port under a master, and outlives the loss of two members.
func TestEtcdOfFiveOnStorage(t *testing.T) {
	c := fresh(t, 5)
	c.deployCharm("etcd", "etcd", "-n5", "--to=0,1,2,3,4", "--storage=data=rootfs,1G")
	c.deployCharm("master", "kubernetes-master", "--to=0", "--config=register-with-taints=")
	c.juju("integrate", "kubernetes-master", "etcd")
	c.waitStatus("etcd/0", model.Active, settleLimit, "5 members")
	c.on(0, "etcdctl put kept yes")
	c.waitMembers(0, 1, 2, 3, 4)
	c.waitArgs(4, "etcd", "--data-dir=/var/lib/juju/storage/data/")
	c.waitActive()

	server := c.pids(0, "kube-apiserver")
	c.juju("config", "etcd", "port=12379")
	var moved []string
	for machine := range lab.ID(5) {
		moved = append(moved, c.address(machine)+":12379")
	}
	c.waitBalanced(0, moved...)
	c.waitActive()
	if c.pids(0, "kube-apiserver") != server {
		t.Error("the API server was restarted")
	}
	c.wantIn(c.juju("status", "etcd/4"), "12379/tcp")

	c.juju("detach-storage", "data/4")
	c.waitArgs(4, "etcd", "--data-dir=/var/lib/etcd/")
	c.waitMembers(0, 1, 2, 3, 4)

	c.powerOff(1)
	c.powerOff(2)
	c.eventually("a write with three members of five", unhurried, func() error {
		_, err := c.tryKubectl("--request-timeout=5s", "label", "--overwrite", "namespace/default", "written=yes")
		return err
	})
	c.waitStatus("etcd/0", model.Active, unhurried, "5 members", "down: etcd/1, etcd/2")
}
