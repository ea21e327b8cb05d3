//go:build scenario

package scenarios

import (
	"fmt"
	"os"
	"testing"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
	"leadline/tests/oracle"
)

// overlayRefused puts containerd's folder on the machine's root, which like ZFS before 2.2 cannot hold overlayfs's layers.
const overlayRefused = `mkdir /srv/containerd && mount --bind /srv/containerd /var/lib/containerd`

// withoutNesting denies the charms new namespaces, as LXD's AppArmor profile does unless nesting is on.
const withoutNesting = `mkdir /etc/systemd/system/leadline.service.d
	printf '[Service]\nRestrictNamespaces=yes\n' >/etc/systemd/system/leadline.service.d/confine.conf`

// ontoABridge moves the machine's address to a bridge, whose port eth0 becomes.
const ontoABridge = `set -e
	address=$(ip -4 -brief address show eth0 | awk '{print $3}') mac=$(cat /sys/class/net/eth0/address)
	ip -batch - <<-END
	link add bridge0 up address $mac gso_max_segs 1 type bridge
	address flush dev eth0
	link set eth0 master bridge0
	address add $address dev bridge0
	route add default via ` + lab.SwitchAddress + `
	END`

// greedyNetworkd runs systemd-networkd with a file that claims every device but the machine's own.
const greedyNetworkd = `set -e
	printf '[Match]\nName=!lo eth0 bridge0\n[Network]\nDHCP=ipv4\n' >/etc/systemd/network/99-all.network
	systemctl enable --quiet --now systemd-networkd`

func hostSysctls(c *cluster) (values string) {
	for _, key := range []string{"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops", "kernel/keys/root_maxkeys"} {
		value, err := os.ReadFile("/proc/sys/" + key)
		c.must(err)
		values += key + " " + string(value)
	}
	return values
}

// TestLongMachinesAsTheyCome has a worker as MAAS and a minimal image leave one, and another as LXD on ZFS does.
func TestLongMachinesAsTheyCome(t *testing.T) {
	c := fresh(t, 3)
	before := hostSysctls(c)
	const maas, lxd = 2, 3
	c.addMachineOf(lab.Unprivileged)
	c.on(lxd, "test ! -e /dev/kmsg && test ! -w /proc/sys/vm/overcommit_memory && "+overlayRefused+" && "+withoutNesting)
	c.on(maas, "dpkg --purge iptables && "+ontoABridge+"\n"+greedyNetworkd)
	c.deployWorkers(maas, lxd)

	c.waitStatus(workerUnit(1), model.Blocked, settleLimit, "this container may not run containers", "security.nesting=true")
	if pids := c.pids(lxd, "containerd") + c.pids(lxd, "kubelet"); pids != "" {
		t.Errorf("the confined machine runs %s", pids)
	}
	c.on(lxd, "rm -r /etc/systemd/system/leadline.service.d && systemctl daemon-reload && systemctl restart leadline")
	c.waitActive()
	c.waitStatus(workerUnit(1), model.Active, unhurried, "no overlayfs")
	u := withUser(c)
	for _, node := range c.nodes() {
		u.works(node, unhurried, oracle.OnNode()...)
		if said := c.on(node.machine, "crictl pods 2>&1 >/dev/null; crictl ps 2>&1 >/dev/null"); said != "" {
			t.Errorf("crictl on %s complains: %s", node.name, said)
		}
		c.wantIn(c.on(node.machine, "crictl ps"), "Running")
	}
	c.smokeTest()
	if after := hostSysctls(c); after != before {
		t.Errorf("the host's settings were\n%sand are\n%s", before, after)
	}

	t.Run("networkd restarts", func(t *testing.T) { outlivesNetworkd(u.in(t), c.nodeOf(worker0)) })
	t.Run("the machine gets its own iptables", func(t *testing.T) {
		c := attach(t)
		c.wantIn(c.on(maas, "command -v iptables; iptables -t nat -S KUBE-SERVICES"), "/usr/local/bin/iptables", "10.96.0.1")
		c.on(maas, "install /var/lib/leadline/worker/payloads/current/iptables/lib/xtables-nft-multi /usr/sbin/ && mkdir -p /usr/lib/$(arch)-linux-gnu/xtables && "+
			"cp /var/lib/leadline/worker/payloads/current/iptables/xtables/* /usr/lib/$(arch)-linux-gnu/xtables && "+
			"for name in ip{,6}tables{,-nft}{,-save,-restore}; do ln -s xtables-nft-multi /usr/sbin/$name; done")
		c.updateStatus(worker0)
		c.wantIn(c.on(maas, "command -v iptables"), "/usr/sbin/iptables")
		u.in(t).works(c.nodeOf(worker0), unhurried, oracle.OnNode()...)
	})
	t.Run("LXD restarts the container", func(t *testing.T) {
		u := u.in(t)
		u.powerOff(lxd)
		u.powerOn(lxd)
		u.recovered(u.nodeOf(workerUnit(1)))
	})
}

// outlivesNetworkd requires that a restart takes nothing from the node, so that nothing needs repair.
func outlivesNetworkd(u user, on kubeNode) {
	const network = "ip route; ip rule; ip -4 -brief address show cni0"
	u.on(on.machine, "ip rule add priority 4000 from 192.0.2.1 table 40")
	before := u.on(on.machine, network)
	u.on(on.machine, "systemctl restart systemd-networkd")
	u.eventually("networkd's verdict on the pods' devices", unhurried, func() error {
		links, err := u.tryOn(on.machine, "networkctl list --no-legend 'flannel*' cni0 'veth*' | awk '{print $5}' | sort -u")
		if err == nil && links != "unmanaged" {
			err = fmt.Errorf("they are %q", links)
		}
		return err
	})
	u.works(on, unhurried, oracle.Standing()...)
	if after := u.on(on.machine, network); after != before {
		u.t.Errorf("the network was\n%s\nand is\n%s", before, after)
	}
}
