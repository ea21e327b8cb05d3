//go:build scenario

package scenarios

import (
	"context"
	"testing"

	"leadline/cmd/juju-leadline/model"
)

// TestCoreFollowsAnotherCNIConfiguration does what Multus does: it puts a file that sorts first beside the charm's.
func TestCoreFollowsAnotherCNIConfiguration(t *testing.T) {
	const own, foreign = "/etc/cni/net.d/10-leadline.conflist", "/etc/cni/net.d/00-meta.conflist"
	c := core(t)
	c.cleanup(func(context.Context) error {
		_, err := c.tryOn(1, "rm -f "+foreign+" /opt/cni/bin/meta")
		return err
	})
	c.on(1, "cd /opt/cni/bin && ls bandwidth dhcp firewall host-device ipvlan macvlan ptp sbr static tuning vlan vrf")

	c.on(1, `sed 's/"portmap"/"meta"/' `+own+" >"+foreign)
	c.waitStatus(worker0, model.Blocked, unhurried, "the CNI cannot attach a pod", "meta")
	c.on(1, "cp /opt/cni/bin/portmap /opt/cni/bin/meta")
	c.waitActive()
	c.smokeTest()
	c.on(1, "ls "+foreign+" /opt/cni/bin/meta")
}
