//go:build scenario

package scenarios

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/kube"
	"leadline/tests/lab"
)

// TestCoreReturnsFromAPowerCut also cuts the controller's power, and changes the worker's address.
// That spoils the cluster, so this file's name sorts after all the others that share it.
func TestCoreReturnsFromAPowerCut(t *testing.T) {
	c := labCore(t)
	c.spoil()
	c.servePod("near", "machine-0")
	c.servePod("far", "machine-1")
	c.kubectl("create", "secret", "generic", "kept", "--from-literal=word=sounding")
	c.keepWord("machine-1", "fathom")
	c.fault("host-firewall", 1)
	c.run(worker0, "open-firewall")
	c.on(1, "journalctl --sync")

	for _, machine := range []lab.ID{lab.Controller, 0, 1} {
		c.powerOff(machine)
	}
	c.powerOn(0)
	c.powerOn(1)
	c.waitAnswer("near", "far")
	c.wantIn(c.kubectl("get", "secret", "kept", "--output=go-template={{.data.word | base64decode}}"), "sounding")
	c.eventually("the volume's data", unhurried, func() error {
		word, err := c.tryKubectl("exec", "keeper-0", "--", "/smoke", "read", "/data/word")
		return contains(word, err, "fathom")
	})
	c.wantIn(c.on(1, "iptables -S"), "10.77.0.11/32")
	c.wantIn(c.on(1, "journalctl --unit leadline --boot -1 --no-pager"), "[kubelet]")
	proxy := c.pids(1, "kube-proxy")
	c.on(1, "kill -KILL "+proxy)
	c.waitReplaced(1, "kube-proxy", proxy)

	c.powerOff(1)
	c.powerOn(lab.Controller)
	c.powerOnAt(1, "10.77.0.99")
	c.waitNode("machine-1", "has its new address", func(node *corev1.Node) bool {
		return kube.Ready(node) && node.Status.Addresses[0].Address == "10.77.0.99"
	})
	c.waitStatus(master, model.Active, settleLimit, "1 of 1 workers ready")
	c.waitAnswer("near", "far")
	c.waitAnswer("far", "near")
}
