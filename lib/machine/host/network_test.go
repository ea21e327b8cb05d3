package host

import (
	"net"
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink"
)

func TestJudgeOverlap(t *testing.T) {
	of := netip.MustParsePrefix
	networks := []network{
		{prefix: of("10.77.0.0/24"), device: "eth0"},
		{prefix: of("10.244.1.0/24"), device: "cni0"},
		{prefix: of("0.0.0.0/0"), device: "eth0", route: true},
		{prefix: of("0.0.0.0/1"), device: "wg0", route: true, onLink: true},
		{prefix: of("10.0.0.0/8"), device: "eth0", route: true},
		{prefix: of("10.9.8.0/24"), device: "eth0", route: true},
		{prefix: of("172.16.0.0/12"), device: "eth1", route: true, onLink: true},
	}
	for r, words := range map[string]string{
		"10.244.0.0/16": "",
		"10.77.0.0/16":  "pod-cidr 10.77.0.0/16 overlaps eth0 10.77.0.0/24: choose another range",
		"10.77.0.64/26": "overlaps eth0 10.77.0.0/24",
		"10.9.0.0/16":   "overlaps route 10.9.8.0/24 on eth0",
		"172.20.0.0/16": "overlaps route 172.16.0.0/12 on eth1",
	} {
		wantBlocked(t, judgeOverlap("pod-cidr", of(r), networks, []string{"cni0"}), words)
	}
}

func TestReadsTheLoopbackInterface(t *testing.T) {
	wantBlocked(t, Machine{Root: "/"}.CheckOverlap("pod-cidr", netip.MustParsePrefix("127.1.0.0/16")), "overlaps lo 127.0.0.0/8")
	if got, err := InterfaceOf(netip.MustParseAddr("127.0.0.1")); err != nil || got.Name != "lo" {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := InterfaceOf(netip.MustParseAddr("224.0.0.1")); err == nil {
		t.Errorf("got %v for an address that no interface has", got)
	}
}

func TestJudgeVXLANPort(t *testing.T) {
	m := machineWith(t, running("20", "/usr/bin/socat"), files{"proc/net/udp": "heading\n" + socketLine(4789, "07", "0") + socketLine(5000, "07", "20")})
	vxlan := func(name string, port int) netlink.Link {
		return &netlink.Vxlan{LinkAttrs: netlink.LinkAttrs{Name: name, Flags: net.FlagUp}, Port: port}
	}
	links := func() ([]netlink.Link, error) {
		return []netlink.Link{vxlan("flannel.1", 4789), vxlan("ftun0", 8472)}, nil
	}
	for port, words := range map[uint16]string{
		4789: "", 6000: "", 5000: "5000/udp is held by socat (pid 20)",
		8472: "8472/udp is held by VXLAN device ftun0: remove it, or set option vxlan-port",
	} {
		wantBlocked(t, m.judgeVXLANPort(port, []string{"flannel.1"}, links), words)
	}
}
