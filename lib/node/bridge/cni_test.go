package bridge

import (
	"errors"
	"net/netip"
	"os"
	"strings"
	"testing"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/machine/netnstest"
	"leadline/lib/machine/podnet"
)

func configured(t *testing.T) (podnet.Config, podnet.Subnets) {
	c := podnet.Config{
		Paths: layout.Paths{Root: t.TempDir(), Role: layout.Worker}, PodRange: netip.MustParsePrefix("10.244.0.0/16"), PodRange6: netip.MustParsePrefix("fd00::/56"),
	}
	own := podnet.ParseSubnets("10.244.1.0/24", "fd00:0:0:1::/64")
	before := Bridge{}.Configured(c.Paths)
	err := errors.Join(disk.Write(c.Paths.Agent(), []byte("agent"), disk.Executable), disk.Link(c.Paths.Host("/proc"), "/proc"), Bridge{}.Configure(c, own, 1430))
	if after := (Bridge{}).Configured(c.Paths); err != nil || before || !after {
		t.Fatalf("configured before: %t, after: %t (%v)", before, after, err)
	}
	return c, own
}

func types(t *testing.T, paths layout.Paths) string {
	network, err := podnet.InEffect(paths)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`"bridge":"cni0"`, `"mtu":1430`, `"subnet":"10.244.1.0/24"`, `"subnet":"fd00:0:0:1::/64"`, `"dst":"10.244.0.0/16"`} {
		if !strings.Contains(strings.Join(strings.Fields(string(network.Bytes)), ""), want) {
			t.Errorf("%s lacks %s", network.Bytes, want)
		}
	}
	var names []string
	for _, p := range network.Plugins {
		names = append(names, p.Network.Type)
	}
	return strings.Join(names, " ")
}

func TestAChainedPluginKeepsItsPlace(t *testing.T) {
	netnstest.Run(t, func(netnstest.Pair) {
		const ours = "bridge portmap leadline-policy"
		for plugins, want := range map[string]string{
			`{"type":"bridge"},{"type":"portmap"},{"type":"mesh"}`:                   "bridge portmap mesh leadline-policy",
			`{"type":"mesh"},{"type":"bridge"},{"type":"leadline-policy"}`:           "mesh " + ours,
			`{"type":"bridge"},{"type":"bridge"},{"type":"gone"},{"type":".."},7,{}`: ours,
			`{"type":"mesh"}`: ours,
			`{`:               ours,
		} {
			c, own := configured(t)
			file := c.Paths.Host(configFile)
			err := errors.Join(disk.Write(c.Paths.Host(podnet.PluginFolder, "mesh"), nil, disk.Executable), disk.Write(file, []byte(`{"plugins":[`+plugins+`]}`), disk.Public))
			if err := errors.Join(err, Bridge{}.Inspect(c, own, 1430, nil).Mend()); err != nil {
				t.Fatal(err)
			}
			if got := types(t, c.Paths); got != want {
				t.Errorf("%s: got %s, want %s", plugins, got, want)
			}
			text, _ := os.ReadFile(file)
			if err := disk.Write(file, []byte(strings.Join(strings.Fields(string(text)), "")), disk.Private); err != nil {
				t.Fatal(err)
			}
			if damage := (Bridge{}).Inspect(c, own, 1430, nil); damage != nil {
				t.Errorf("%s in another layout: %+v", plugins, damage)
			}
			if plain, err := (Bridge{}).Plain(c.Paths); err != nil || len(plain.Plugins) != 3 {
				t.Errorf("%s: the plain configuration is %+v (%v)", plugins, plain, err)
			}
		}
	})
}

func TestEachDamageIsFoundAndPutRight(t *testing.T) {
	netnstest.Run(t, func(p netnstest.Pair) {
		c, own := configured(t)
		p.Sh(`ip link add cni0 mtu 1430 up type bridge; ip address add 10.244.1.1/24 dev cni0; ip address add fd00:0:0:1::1/64 dev cni0 nodad
			ip link add v0 mtu 1430 up master cni0 type veth peer name v1; ip link set v1 up
			until ip link show cni0 | grep -q LOWER_UP; do sleep 0.05; done`)
		inspect := func() *podnet.Damage { return Bridge{}.Inspect(c, own, 1430, []string{"cni0"}) }
		file := c.Paths.Host(configFile)
		for _, step := range [][2]string{
			{"rm " + file, "10-leadline.conflist was deleted"},
			{"sed -i s/1430/1500/ " + file, "10-leadline.conflist was changed"},
			{"rm " + c.Paths.Host(gateFile), "leadline-policy was deleted"},
			{"ip link set cni0 mtu 600", "cni0 had the wrong MTU"},
			{"ip -4 address flush dev cni0", "cni0 had lost the pods' gateway address 10.244.1.1"},
			{"ip -6 address flush dev cni0", "cni0 had lost the pods' gateway address fd00:0:0:1::1"},
			{"ip route flush dev cni0", "cni0 had lost the route to its pods in 10.244"},
			{"ip -6 route flush dev cni0", "cni0 had lost the route to its pods in fd00"},
			{"ip link set cni0 down", "cni0 was down"},
			{"ip link set cni0 arp off", "cni0 had ARP turned off"},
			{"cd /proc/sys/net/ipv4/conf; echo 1 >all/forwarding; echo 0 >cni0/forwarding", "cni0 had forwarding turned off"},
		} {
			if damage := inspect(); damage != nil {
				t.Fatalf("before %s: %+v", step[0], damage)
			}
			p.Sh(step[0])
			damage := inspect()
			if damage == nil || !strings.Contains(damage.Text, step[1]) {
				t.Fatalf("got %+v, want %q", damage, step[1])
			}
			// One damage may bring another: a device that goes down loses its IPv6 addresses.
			for left := 3; damage != nil && left > 0; damage, left = inspect(), left-1 {
				if err := damage.Mend(); err != nil {
					t.Fatalf("%s: %v", damage.Text, err)
				}
			}
		}
	})
}
