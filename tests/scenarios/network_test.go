//go:build scenario

package scenarios

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"leadline/cmd/juju-leadline/model"
	"leadline/tests/lab"
)

// deployNetwork puts a master with these options and etcd on machine 0, and a worker on each of machines 1 and 2.
func (c *cluster) deployNetwork(options ...string) {
	c.t.Helper()
	args := []string{"--to=0"}
	for _, option := range options {
		args = append(args, "--config", option)
	}
	c.deployCharm("etcd", "etcd", "--to=0")
	c.deployCharm("master", "kubernetes-master", args...)
	c.deployCharm("worker", "kubernetes-worker", "-n2", "--to=1,2")
	c.juju("integrate", "kubernetes-master", "etcd")
	c.juju("integrate", "kubernetes-master", "kubernetes-worker")
}

// waitAtTheGate waits until both workers name a cause, and requires that neither has started.
func (c *cluster) waitAtTheGate(cause ...string) {
	c.t.Helper()
	for n := range 2 {
		c.waitStatus(workerUnit(n), model.Blocked, settleLimit, cause...)
		if pids := c.pids(lab.ID(n+1), "kubelet"); pids != "" {
			c.t.Errorf("kubelet runs on machine %d", n+1)
		}
	}
}

// waitOn waits until a command passes on a machine.
func (c *cluster) waitOn(machine lab.ID, command string) {
	c.t.Helper()
	c.eventually(command, unhurried, func() error {
		_, err := c.tryOn(machine, command)
		return err
	})
}

// inPod begins a command that runs in a pod's network.
func inPod(name string) string {
	return fmt.Sprintf(`nsenter --net="$(crictl inspectp $(crictl pods -q --state ready --name '^%s$') | grep -o -m1 '/var/run/netns/[^"]*')" `, name)
}

func TestLongDualStack(t *testing.T) {
	c := orReused(t, func(t testing.TB) *cluster {
		c := fresh(t, 3)
		c.fault("overlay-ipv6")
		c.on(2, "ip address del fd77::13/64 dev eth0")
		c.deployNetwork("pod-cidr=10.1.0.0/16,fd00:c00b:1::/112", "service-cidr=10.152.183.0/24,fd00:c00b:2::/112")
		c.waitStatus(workerUnit(1), model.Blocked, settleLimit, "10.77.0.13 has no IPv6 address")
		c.on(2, "ip address add fd77::13/64 dev eth0 nodad")
		c.waitAtTheGate("IPv6: 4789/udp to kubernetes-master/0 fd77::11 is dropped")
		c.plugin("matrix", 1, "4789/udp, IPv6 from kubernetes-worker/0 to kubernetes-master/0")
		c.heal()
		c.waitActive()
		return c
	})
	c.smokeTest()
	c.servePod("both", "machine-1")
	c.wantIn(c.kubectl("get", "pod/both", "--output=jsonpath={.status.podIPs}"), "10.1.", "fd00:c00b:1::")
	six := c.kubectl("get", "pod/both", "--output=jsonpath={.status.podIPs[1].ip}")

	for _, damage := range []struct {
		machine lab.ID
		command string
	}{
		{1, "ip link del flannel-v6.1"},
		{2, "ip -6 route flush dev flannel-v6.1"},
		{1, "ip -6 address flush dev cni0 scope global"},
		{1, inPod("both") + "ip -6 address flush dev eth0 scope global"},
		{1, "ip6tables -t nat -F"},
	} {
		c.on(damage.machine, damage.command)
		c.waitOn(2, "curl -sgm1 http://["+six+"]:8080")
		c.waitOn(1, inPod("both")+"curl -sgm1 http://[fd00:c00b:2::a]:9153/metrics")
		c.waitOn(1, inPod("both")+"ping -c1 -W1 fd77::1")
	}
	c.waitActive()

	for _, fault := range []struct{ rule, undo, says string }{
		{"iptables -I INPUT -p udp --dport 4789 -j DROP", "iptables -D INPUT -p udp --dport 4789 -j DROP", "IPv4: this machine's firewall blocks 4789/udp (iptables INPUT"},
		{"nft add table ip6 wall; nft add chain ip6 wall f '{ type filter hook forward priority 0; policy drop; }'", "nft delete table ip6 wall", "IPv6: this machine's firewall blocks pods' traffic (nft ip6 wall f"},
	} {
		c.on(1, fault.rule)
		c.waitBlamed(unitIs(worker0, model.Blocked, fault.says), active(master, workerUnit(1)))
		c.on(1, fault.undo)
		c.waitActive()
	}
	c.on(1, "ip6tables -A INPUT -p udp -j DROP")
	c.waitBlamed(unitIs(worker0, model.Blocked, "IPv6: this machine's firewall blocks 4789/udp (ip6tables INPUT"), active(master, workerUnit(1)))
	c.run(worker0, "open-firewall")
	c.waitActive()

	c.juju("config", "kubernetes-master", "enable-wireguard=true")
	c.waitSettledOn("leadline-wg", "flannel")
	c.smokeTest()
}

// waitSettledOn waits until each machine has one tunnel's device and not the other's.
func (c *cluster) waitSettledOn(device, gone string) {
	c.t.Helper()
	for machine := range lab.ID(3) {
		c.waitOn(machine, fmt.Sprintf("ip link show %s && ! ip -brief link | grep ^%s", device, gone))
	}
	c.waitActive()
}

// conversation is a pod on machine 1 that calls one on machine 2 all the time, with a word that the switch looks for.
type conversation struct {
	*cluster
	// overheard counts the frames that have held the word.
	overheard atomic.Int64
}

const secretWord = "halyard-and-sheet"

func (c *cluster) converse() *conversation {
	talk := &conversation{cluster: c}
	c.servePod("caller", "machine-1")
	url := "http://" + net.JoinHostPort(c.servePod("callee", "machine-2"), "8080") + "/" + secretWord
	c.on(1, `systemd-run --unit=talk sh -c '`+strings.ReplaceAll(inPod("caller"), "'", `'\''`)+
		`sh -c "while sleep 0.1; do curl -so /dev/null -m1 `+url+` && echo ok || echo lost; done" >>/run/talk'`)
	frames, err := c.lab.Capture(1)
	c.must(err)
	c.cleanup(func(context.Context) error { return frames.Close() })
	go func() {
		for frame := make([]byte, 1<<16); ; {
			n, _, err := frames.ReadFrom(frame)
			if err != nil {
				return
			}
			if bytes.Contains(frame[:n], []byte(secretWord)) {
				talk.overheard.Add(1)
			}
		}
	}()
	return talk
}

// next waits for twenty more answers. It returns the calls that were lost since it was last asked, and whether the switch could read any of the twenty.
func (c *conversation) next() (lost int, readable bool) {
	c.t.Helper()
	calls := c.on(1, "cat /run/talk; : >/run/talk")
	before := c.overheard.Load()
	c.waitOn(1, "test $(grep -c ok /run/talk) -ge 20")
	return strings.Count(calls, "lost"), c.overheard.Load() > before
}

func (c *conversation) wantUnbroken(when string, wantReadable bool) {
	c.t.Helper()
	if lost, readable := c.next(); lost > 0 || readable != wantReadable {
		c.t.Errorf("%s: %d calls were lost, and the switch can read them: %t", when, lost, readable)
	}
}

func TestLongWireGuard(t *testing.T) {
	c := orReused(t, func(t testing.TB) *cluster {
		c := fresh(t, 3)
		c.deployNetwork()
		c.waitActive()
		return c
	})
	// As on Red Hat's systems: a packet must arrive where its answer would leave.
	c.on(2, "sysctl -qw net.ipv4.conf.all.rp_filter=1 net.ipv4.conf.default.rp_filter=1 net.ipv4.conf.flannel/1.rp_filter=1")
	talk := c.converse()
	talk.wantUnbroken("at first", true)

	c.on(2, "ip link add squatter up type vxlan id 9 dstport 51820")
	c.fault("wireguard-port", 1)
	c.juju("config", "kubernetes-master", "enable-wireguard=true")
	c.waitStatus(workerUnit(1), model.Blocked, unhurried, "51820/udp is in use on this machine")
	c.on(2, "ip link del squatter")
	c.waitStatus(worker0, model.Blocked, unhurried, "WireGuard: 51820/udp to kubernetes-master/0", "is dropped")
	c.waitStatus(master, model.Waiting, unhurried, "the move to WireGuard waits for kubernetes-worker/0")
	c.waitStatus(workerUnit(1), model.Active, unhurried)
	talk.wantUnbroken("with the port closed", true)
	c.smokeTest()

	c.heal()
	began := time.Now()
	c.waitSettledOn("leadline-wg", "flannel")
	c.logTook(began, "the move to WireGuard")
	talk.wantUnbroken("after the move", false)
	c.fault("overlay-port")
	c.smokeTest()

	heard := talk.overheard.Load()
	for _, damage := range []string{"pkill -KILL -f -- --job=[w]ireguard", "ip link del leadline-wg", "ip link set leadline-wg down", "ip address flush dev leadline-wg"} {
		c.on(1, damage)
		talk.next()
	}
	c.powerOff(2)
	c.powerOn(2)
	c.waitOn(2, "curl -sm1 http://"+c.kubectl("get", "pod/caller", "--output=jsonpath={.status.podIP}")+":8080/"+secretWord)
	c.waitActive()
	if leaked := talk.overheard.Load() - heard; leaked > 0 {
		t.Errorf("%d frames were readable while the tunnel was away", leaked)
	}
	c.kubectl("delete", "pod", "caller", "callee", "--now")
	c.on(1, "systemctl stop talk; rm /run/talk")
	talk = c.converse()

	c.juju("config", "kubernetes-master", "enable-wireguard=false")
	c.waitStatus(worker0, model.Blocked, unhurried, "VXLAN: 4789/udp to kubernetes-master/0", "is dropped")
	talk.wantUnbroken("with the way back closed", false)
	c.heal()
	c.waitSettledOn("flannel.1", "leadline-wg")
	talk.wantUnbroken("after the way back", true)
	c.smokeTest()
	c.on(1, "systemctl stop talk; ! ip rule | grep 7676 && ! pgrep -f -- --job=[w]ireguard && ! ls /etc/leadline/worker/pki/wireguard.key")
}
