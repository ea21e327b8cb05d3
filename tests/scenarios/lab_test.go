//go:build scenario

package scenarios

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leadline/tests/lab"
)

// TestLongLabDoesAsItSays tests the lab itself, with no charm: the other scenarios mean nothing unless it does as it says.
func TestLongLabDoesAsItSays(t *testing.T) {
	fresh(t, 3)
	t.Run("no route out", func(t *testing.T) { labHasNoRouteOut(attach(t)) })
	t.Run("switch faults", func(t *testing.T) { labFiltersTraffic(attach(t)) })
	t.Run("heal is exact", func(t *testing.T) { labHealsExactly(attach(t)) })
	t.Run("power", func(t *testing.T) { labCutsPower(attach(t)) })
}

func labHasNoRouteOut(c *cluster) {
	if routes := c.exec("ip", "-4", "route"); strings.Contains(routes, "\n") || !strings.HasPrefix(routes, lab.Subnet+" dev br0") {
		c.t.Errorf("the switch has routes beyond its subnet:\n%s", routes)
	}
	var links []string
	for line := range strings.Lines(c.exec("ip", "-brief", "link")) {
		name, _, _ := strings.Cut(strings.Fields(line)[0], "@")
		links = append(links, name)
	}
	slices.Sort(links)
	if diff := cmp.Diff([]string{"br0", "controller", "lo", "machine-0", "machine-1", "machine-2"}, links); diff != "" {
		c.t.Errorf("the switch's links (-want +got):\n%s", diff)
	}
}

// What becomes of a connection to a port on which nothing listens.
const (
	pathOpen       = "Connection refused"
	pathDropped    = "silence"
	pathProhibited = "No route to host"
)

func (c *cluster) wantKnock(from, to lab.ID, port int, want string) {
	c.t.Helper()
	// On a veth an ICMP error arrives while connect still holds the socket, and counts only for the second SYN.
	timeout := "10s"
	if want == pathDropped {
		timeout = "0.5s"
	}
	got := c.on(from, fmt.Sprintf("timeout %s bash -c ': </dev/tcp/%s/%d' 2>&1; [ $? != 124 ] || echo %s", timeout, c.address(to), port, pathDropped))
	if !strings.Contains(got, want) {
		c.t.Errorf("machine %s to port %d of machine %s: got %q, want %q", from, port, to, got, want)
	}
}

func labFiltersTraffic(c *cluster) {
	for _, test := range []struct {
		fault    string
		from, to lab.ID
		port     int
		want     string
	}{
		{"internal-traffic", 0, 1, 80, pathDropped},
		{"internal-traffic", 1, lab.Controller, 80, pathOpen},
		{"api-port", 1, 0, 6443, pathDropped},
		{"api-port", 1, 0, 2379, pathOpen},
		{"api-port-reject", 1, 0, 6443, pathProhibited},
		{"kubelet-port", 0, 1, 10250, pathDropped},
		{"kubelet-port", 1, 0, 10250, pathOpen},
		{"worker-pair", 2, 1, 80, pathDropped},
		{"worker-pair", 2, 0, 80, pathOpen},
		{"no-route", 1, 0, 80, pathProhibited},
		{"host-firewall", 0, 1, 10250, pathDropped},
		{"host-firewall", lab.Controller, 1, 10250, pathOpen},
		{"host-firewall-reject", 0, 1, 10250, pathProhibited},
		{"host-firewall-nft", 0, 1, 10250, pathDropped},
	} {
		c.fault(test.fault)
		c.wantKnock(test.from, test.to, test.port, test.want)
		c.heal()
		c.wantKnock(test.from, test.to, test.port, pathOpen)
	}

	// A stateful filter lets the answers back.
	c.filter(
		lab.Rule{Established: true, Verdict: lab.Accept},
		lab.Rule{To: netip.MustParsePrefix(c.address(0) + "/32"), Protocol: lab.TCP, Ports: lab.Ports{First: 80, Last: 90}, Verdict: lab.Accept},
		lab.Rule{Verdict: lab.Drop},
	)
	c.wantKnock(1, 0, 85, pathOpen)
	c.wantKnock(0, 1, 85, pathDropped)
	c.filter()

	c.fault("mtu")
	for size, passes := range map[int]bool{1400: true, 1401: false} {
		const headers = 28
		if _, err := c.tryOn(0, fmt.Sprintf("ping -c 1 -W 0.5 -M do -s %d %s", size-headers, c.address(1))); (err == nil) != passes {
			c.t.Errorf("a packet of %d bytes: got error %v, want it to pass: %t", size, err, passes)
		}
	}
}

// labHealsExactly puts stand-ins where a charm's device, program and data would be.
func labHealsExactly(c *cluster) {
	c.on(1, `set -e
		ip link add flannel.1 up type vxlan id 1 dstport 4789
		ip route add 10.244.7.0/24 via 10.244.7.0 dev flannel.1 onlink
		iptables -A INPUT -i lo -j ACCEPT
		iptables -A FORWARD -i lo -j ACCEPT
		sysctl -qw net.ipv4.ip_forward=1
		install -D /bin/true /var/lib/leadline/worker/payloads/current/bin/kube-proxy
		mkdir -p /var/lib/etcd/member && echo kept >/var/lib/etcd/member/db`)
	machine := func() string {
		return c.on(1, `hostname; ip -brief link | cut -c -32; ip -4 -brief address; ip route; cat /sys/class/net/eth0/mtu
			iptables -S; nft list tables; ss -Hltn; sysctl net.ipv4.ip_forward net.bridge 2>&1
			systemctl list-units --plain --no-legend 'killer-*'; findmnt --raw --output TARGET; df --output=size /var/lib/containerd; cat /var/lib/etcd/member/db`)
	}
	clean := machine()
	for _, name := range []string{
		"host-firewall", "host-firewall-reject", "host-firewall-nft", "forward-drop", "sysctl", "routes", "no-route",
		"wrong-interface", "cidr-overlap", "hostname", "hostname-underscore", "hostname-capitals", "resolver", "swap",
		"kernel", "kernel-br-netfilter", "port-taken", "disk", "disk-etcd", "crash-loop",
	} {
		c.fault(name, 1)
		if faulty := machine(); faulty == clean || !strings.HasSuffix(faulty, "kept") {
			c.t.Errorf("%s changed nothing, or hid etcd's data:\n%s", name, faulty)
		}
		c.heal()
		if diff := cmp.Diff(clean, machine()); diff != "" {
			c.t.Fatalf("after %s was healed (-before +after):\n%s", name, diff)
		}
	}
}

func labCutsPower(c *cluster) {
	c.on(2, "echo kept >/root/note; touch /run/lost")
	c.powerOff(2)
	c.on(0, "ip neighbour flush all")
	c.wantKnock(0, 2, 80, pathDropped)
	if entry := c.on(0, "ip neighbour show "+c.address(2)); strings.Contains(entry, "lladdr") {
		c.t.Errorf("a machine that is off answered ARP: %s", entry)
	}

	c.powerOnAt(2, "10.77.0.200")
	c.wantKnock(0, 2, 80, pathOpen)
	if got := c.on(2, "cat /root/note; test ! -e /run/lost"); got != "kept" {
		c.t.Errorf("after a reboot the disk holds %q, want %q", got, "kept")
	}
}
