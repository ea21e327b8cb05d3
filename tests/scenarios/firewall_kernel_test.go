//go:build scenario

package scenarios

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"leadline/lib/base/reason"
	"leadline/lib/machine/firewall"
)

// firewallRig is three throw-away network namespaces with no way out:
//
//	peer 192.0.2.2 --- eth0 192.0.2.1  node  cni0 10.244.0.1 --- pod 10.244.0.2
type firewallRig struct {
	t               *testing.T
	peer, node, pod netns.NsHandle
}

func newFirewallRig(t *testing.T) *firewallRig {
	t.Helper()
	r := &firewallRig{t: t}
	for _, ns := range []*netns.NsHandle{&r.peer, &r.node, &r.pod} {
		r.onThread(func() (err error) { *ns, err = netns.New(); return err }, func() {})
		t.Cleanup(func() { _ = ns.Close() })
	}
	r.sh(r.node, fmt.Sprintf(`
		ip link add eth0 type veth peer name eth0 netns /proc/%[1]d/fd/%[2]d
		ip link add cni0 type veth peer name eth0 netns /proc/%[1]d/fd/%[3]d
		ip addr add 192.0.2.1/24 dev eth0; ip addr add 10.244.0.1/24 dev cni0
		for d in lo eth0 cni0; do ip link set $d up; done
		ip addr add fd77::1/64 dev eth0 nodad; ip addr add fd00::1/64 dev cni0 nodad
		echo 1 >/proc/sys/net/ipv4/ip_forward; echo 1 >/proc/sys/net/ipv6/conf/all/forwarding`, os.Getpid(), int(r.peer), int(r.pod)))
	r.sh(r.peer, "ip addr add 192.0.2.2/24 dev eth0; ip link set eth0 up; ip route add default via 192.0.2.1")
	r.sh(r.peer, "ip addr add fd77::2/64 dev eth0 nodad; ip route add default via fd77::1")
	r.sh(r.pod, "ip addr add 10.244.0.2/24 dev eth0; ip link set eth0 up; ip route add default via 10.244.0.1")
	r.sh(r.pod, "ip addr add fd00::2/64 dev eth0 nodad; ip route add default via fd00::1")
	for _, p := range []firewall.Packet{r.inbound("tcp", 9), r.forwarded()} {
		if r.send(p, 20*time.Second) == nil {
			t.Fatalf("%+v does not arrive without any rule", p)
		}
	}
	return r
}

// onThread runs do on a thread that enter has moved to another namespace.
func (r *firewallRig) onThread(enter func() error, do func()) {
	r.t.Helper()
	runtime.LockOSThread()
	home, err := netns.Get()
	r.must(err)
	defer func() {
		r.must(netns.Set(home))
		r.must(home.Close())
		runtime.UnlockOSThread()
	}()
	r.must(enter())
	do()
}

func (r *firewallRig) in(ns netns.NsHandle, do func()) {
	r.t.Helper()
	r.onThread(func() error { return netns.Set(ns) }, do)
}

func (r *firewallRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *firewallRig) sh(ns netns.NsHandle, script string) (output string) {
	r.t.Helper()
	r.in(ns, func() {
		out, err := exec.CommandContext(r.t.Context(), "sh", "-ec", script).CombinedOutput()
		if output = string(out); err != nil {
			r.t.Fatalf("%s: %v: %s", script, err, out)
		}
	})
	return output
}

// rules lists the node's whole firewall, without what traffic changes.
func (r *firewallRig) rules() string {
	return r.sh(r.node, `nft -s list ruleset 2>/dev/null; iptables-legacy-save | grep '^-A' || true`)
}

func (r *firewallRig) inbound(protocol string, port uint16) firewall.Packet {
	return firewall.Packet{Protocol: protocol, From: netip.MustParseAddr("192.0.2.2"), To: netip.MustParseAddr("192.0.2.1"), Port: port}
}

func (r *firewallRig) outbound() firewall.Packet {
	p := r.inbound("tcp", 6443)
	p.From, p.To, p.Direction = p.To, p.From, firewall.Outbound
	return p
}

func (r *firewallRig) forwarded() firewall.Packet {
	p := r.outbound()
	p.From, p.Direction = netip.MustParseAddr("10.244.0.2"), firewall.Forwarded
	return p
}

// send returns the receiving end of a real flow, or nil if nothing arrives in time.
func (r *firewallRig) send(p firewall.Packet, timeout time.Duration) (received net.Conn) {
	r.t.Helper()
	ends := map[firewall.Direction][2]netns.NsHandle{
		firewall.Inbound: {r.peer, r.node}, firewall.Outbound: {r.node, r.peer}, firewall.Forwarded: {r.pod, r.peer},
	}[p.Direction]
	to := netip.AddrPortFrom(p.To, p.Port)
	var tcp *net.TCPListener
	var udp *net.UDPConn
	var sender net.Conn
	var err error
	r.in(ends[1], func() {
		if p.Protocol == "tcp" {
			tcp, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(to))
		} else {
			udp, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(to))
		}
	})
	r.must(err)
	ctx, cancel := context.WithTimeout(r.t.Context(), timeout)
	defer cancel()
	r.in(ends[0], func() { sender, err = new(net.Dialer).DialContext(ctx, p.Protocol, to.String()) })
	if err == nil {
		r.t.Cleanup(func() { _ = sender.Close() })
	}
	if udp != nil {
		defer udp.Close()
		r.must(err)
		_, err = sender.Write([]byte{1})
		r.must(err)
		r.must(udp.SetDeadline(time.Now().Add(timeout)))
		if _, err := udp.Read(make([]byte, 1)); err != nil {
			return nil
		}
		return udp
	}
	defer tcp.Close()
	if err == nil {
		received, err = tcp.Accept()
		r.must(err)
		r.t.Cleanup(func() { _ = received.Close() })
	}
	return received
}

// check compares the verdict on p with what happens to a real packet. A packet
// that is expected gets long to arrive; the kernel delivers it at once or never.
func (r *firewallRig) check(p firewall.Packet) (verdict firewall.Verdict) {
	r.t.Helper()
	r.in(r.node, func() {
		rules, err := firewall.Load(r.t.Context())
		r.must(err)
		verdict = rules.Judge(p)
	})
	timeout := 10 * time.Second
	if verdict.Blocks {
		timeout = 100 * time.Millisecond
	}
	if verdict.Sure && verdict.Blocks == (r.send(p, timeout) != nil) {
		r.t.Errorf("the kernel disagrees on %+v with %+v", p, verdict)
	}
	return verdict
}

func (r *firewallRig) expect(blocked bool, packets ...firewall.Packet) {
	r.t.Helper()
	for _, p := range packets {
		if verdict := r.check(p); !verdict.Sure || verdict.Blocks != blocked {
			r.t.Fatalf("%+v: got %+v, want blocked %t under\n%s", p, verdict, blocked, r.rules())
		}
	}
}

func (r *firewallRig) ensure(keeper *firewall.Keeper, own firewall.Own) {
	r.t.Helper()
	r.in(r.node, func() { r.must(keeper.Ensure(r.t.Context(), own)) })
}

const (
	firewallUFW       = "iptables-restore <../../lib/machine/firewall/testdata/ufw.rules"
	firewallKubeProxy = "sed 's/-m nfacct --nfacct-name [a-z_]*//' ../../lib/machine/firewall/testdata/kube-proxy.rules | iptables-restore --noflush"
	// firewallZones has the layout of firewalld's nftables back end.
	firewallZones = `nft -f - <<END
table inet firewalld {
	chain filter_IN_public_allow {
		tcp dport 22 ct state { new, untracked } accept
		ip6 daddr fe80::/64 udp dport 546 accept
	}
	chain filter_IN_public { jump filter_IN_public_allow; meta l4proto { icmp, ipv6-icmp } accept; }
	chain filter_IN_trusted { accept; }
	chain filter_INPUT_ZONES { iifname "wg0" goto filter_IN_trusted; iifname "eth0" goto filter_IN_public; }
	chain filter_PREROUTING {
		type filter hook prerouting priority filter + 10
		icmpv6 type { nd-router-advert, nd-neighbor-solicit } accept
		meta nfproto ipv6 fib saddr . mark . iif oif missing drop
	}
	chain filter_INPUT {
		type filter hook input priority filter + 10
		ct state { established, related } accept
		ct status dnat accept
		iifname "lo" accept
		ct state invalid drop
		jump filter_INPUT_ZONES
		reject with icmpx admin-prohibited
	}
	chain filter_FORWARD {
		type filter hook forward priority filter + 10
		ct state established,related accept
		reject with icmpx admin-prohibited
	}
}
END`
)

// firewallNative makes a native table with one base chain, and what else it needs.
func firewallNative(hook, rules, more string) string {
	return fmt.Sprintf("nft 'table inet filter { %s\nchain %s { type filter hook %[2]s priority 0; %s; }; }'", more, hook, rules)
}

func TestFirewallJudgeAgreesWithTheKernel(t *testing.T) {
	input := func(rules string) string { return firewallNative("input", rules, "") }
	// blames is the start of Verdict.Rule for 6443/tcp; other packets only have to agree.
	for _, c := range []struct {
		name, setup, blames, manager string
		unsure                       bool
	}{
		{name: "no rules", setup: "true"},
		{name: "ufw", setup: firewallUFW, blames: "iptables INPUT policy DROP", manager: "ufw"},
		{name: "firewalld", setup: firewallZones, blames: "nft inet firewalld filter_INPUT handle", manager: "firewalld"},
		{name: "kube-proxy", setup: firewallKubeProxy},
		{name: "legacy", setup: "iptables-legacy -A INPUT -p tcp -m multiport --dports 80,6000:7000 --syn -j REJECT", blames: "iptables-legacy INPUT rule 1"},
		{name: "raw", setup: "iptables -t raw -A PREROUTING -i eth+ -p tcp ! --dport 1:1023 -m iprange --src-range 192.0.2.2-192.0.2.9 --syn -j DROP", blames: "iptables raw PREROUTING rule 1"},
		{name: "goto", setup: "iptables -N a; iptables -A INPUT -p tcp -g a; iptables -A INPUT -j DROP"},
		{name: "docker", setup: "iptables -P FORWARD DROP; iptables -A FORWARD -o docker0 -j ACCEPT"},
		{name: "output", setup: "iptables -A OUTPUT -o eth0 -p tcp --dport 6443 -m comment --comment '-j ACCEPT' -j DROP"},
		{name: "policy", setup: input("policy drop; ct state established accept; iif lo accept; udp sport 67 accept; tcp dport 22 accept"), blames: "nft inet filter input policy drop"},
		{name: "native chain in iptables' table", blames: "nft ip filter in policy drop",
			setup: "iptables -A INPUT -j ACCEPT; nft 'add chain ip filter in { type filter hook input priority 5; policy drop; }; add rule ip filter in ct state established accept'"},
		{name: "native rule in iptables' chain", blames: "nft ip filter INPUT handle",
			setup: "iptables -A INPUT -i lo -j ACCEPT; nft 'add rule ip filter INPUT ct state new tcp dport vmap { 6443 : drop }'"},
		{name: "intervals", setup: input("ip saddr { 10.0.0.0/8, 192.0.2.2-192.0.2.7 } th dport { 23-4788, 6443-65535 } ct state new counter drop"), blames: "nft inet filter input handle"},
		{name: "negation", setup: input(`iifname "eth*" ip saddr 192.0.2.0/25 tcp dport != 20-30 tcp flags syn / syn,ack drop`), blames: "nft inet filter input handle"},
		{name: "range", setup: input("fib daddr type local udp dport 4000-5000 drop; fib saddr . iif oif missing drop")},
		{name: "verdict map", blames: "nft inet filter lan handle",
			setup: firewallNative("input", `ct state vmap { established : accept, invalid : drop }; iifname vmap { "lo" : accept, "eth0" : jump lan }`,
				"chain lan { tcp dport vmap { 22 : accept, * : continue }; meta l4proto tcp reject; }")},
		{name: "concatenation", blames: "nft inet filter input handle",
			setup: input("ip saddr . meta l4proto . th dport { 192.0.2.2 . tcp . 6443, 10.0.0.1 . tcp . 22 } ct state new drop; ip saddr . udp dport { 192.0.2.2 . 4789 } drop")},
		{name: "dormant", setup: firewallNative("input", "policy drop", "flags dormant;")},
		{name: "rate", setup: input("tcp dport 6443 limit rate over 5/second drop"), blames: "nft inet filter input handle", unsure: true},
		{name: "expression that the library skips", setup: input("tcp dport 6443 socket transparent 1 drop"), blames: "nft inet filter input handle", unsure: true},
		{name: "mark", blames: "iptables INPUT rule 1", unsure: true,
			setup: "iptables -t mangle -A INPUT -p tcp --dport 6443 -j MARK --set-mark 1; iptables -A INPUT -m mark --mark 1 -j DROP"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newFirewallRig(t)
			r.sh(r.node, c.setup)
			got := r.check(r.inbound("tcp", 6443))
			named := strings.HasPrefix(got.Rule, c.blames) && (got.Text == "") == (c.blames == "") && len(got.Rule) < 45
			if got.Sure == c.unsure || got.Blocks != (c.blames != "" && !c.unsure) || !named || got.Manager != c.manager {
				t.Errorf("got %+v, want %q of %q, unsure %t", got, c.blames, c.manager, c.unsure)
			}
			for _, p := range []firewall.Packet{r.inbound("tcp", 22), r.inbound("udp", 4789), r.outbound(), r.forwarded()} {
				if verdict := r.check(p); !verdict.Sure {
					t.Errorf("%+v: got %+v, want a sure verdict", p, verdict)
				}
			}
		})
	}
}

func firewallOpenings() firewall.Own {
	members := []netip.Prefix{netip.MustParsePrefix("192.0.2.2/32"), netip.MustParsePrefix("198.51.100.7/20")}
	return firewall.Own{Name: "master", PodRange: netip.MustParsePrefix("10.244.0.0/16"), Open: []firewall.Opening{
		{Protocol: "tcp", Port: 6443, From: members}, {Protocol: "udp", Port: 4789, From: members, Interface: "eth0"},
		{Protocol: "tcp", Port: 2380, From: members[1:]}, {Interface: "cni0"}, {Protocol: "tcp", Port: 20000, LastPort: 22767, From: members},
	}}
}

func TestFirewallKeeperOpensRepairsAndRemoves(t *testing.T) {
	for name, c := range map[string]struct {
		setup  string
		damage []string
	}{
		"ufw": {firewallUFW, []string{"iptables -F LEADLINE-MASTER-IN", "iptables -I LEADLINE-MASTER-IN -j DROP",
			"iptables -I INPUT -p tcp --dport 6443 -j DROP", "iptables -F; iptables -X"}},
		"legacy": {"iptables-legacy -P INPUT DROP; iptables-legacy -P FORWARD DROP", nil},
		"firewalld": {firewallZones, []string{"nft flush chain inet firewalld LEADLINE-MASTER-input",
			"nft insert rule inet firewalld filter_INPUT drop", "nft flush ruleset; " + firewallZones}},
	} {
		t.Run(name, func(t *testing.T) {
			r, keeper, master := newFirewallRig(t), new(firewall.Keeper), firewallOpenings()
			etcd := firewall.Own{Name: "etcd", Open: []firewall.Opening{{Protocol: "tcp", Port: 2379, From: master.Open[0].From}}}
			opened := []firewall.Packet{r.inbound("tcp", 6443), r.inbound("udp", 4789), r.inbound("tcp", 22767), r.forwarded()}
			r.sh(r.node, c.setup)
			r.expect(true, opened...)
			r.ensure(keeper, master)
			r.expect(false, opened...)
			r.expect(true, r.inbound("tcp", 2380), r.inbound("udp", 6443), r.inbound("tcp", 22768))
			for _, damage := range c.damage {
				r.ensure(keeper, master)
				r.sh(r.node, damage)
				r.expect(true, opened[0])
				r.ensure(keeper, master)
				r.expect(false, opened...)
			}

			// Handles change with every write, even one that puts the same rule back.
			r.ensure(new(firewall.Keeper), etcd)
			const listing = "nft -a -s list ruleset 2>/dev/null; iptables-legacy-save -c | grep -- -A || true"
			before := r.sh(r.node, listing)
			r.ensure(new(firewall.Keeper), master)
			r.ensure(new(firewall.Keeper), etcd)
			if diff := cmp.Diff(before, r.sh(r.node, listing)); diff != "" {
				t.Errorf("rules that were right were written again:\n%s", diff)
			}

			r.in(r.node, func() { r.must(firewall.Remove(t.Context(), "master")) })
			r.expect(true, opened...)
			r.expect(false, r.inbound("tcp", 2379))
			if rules := r.rules(); strings.Contains(rules, "LEADLINE-MASTER") {
				t.Errorf("chains are left:\n%s", rules)
			}
		})
	}
}

func TestFirewallKeeperMasqueradesAndClamps(t *testing.T) {
	r, keeper := newFirewallRig(t), new(firewall.Keeper)
	own := firewall.Own{Name: "worker", PodRange: netip.MustParsePrefix("10.244.0.0/16"), ClampMSS: 1000, ClampPorts: []uint16{6443}}
	r.ensure(keeper, own)
	r.sh(r.node, "iptables -P FORWARD DROP; iptables -I FORWARD -j DROP; "+firewallKubeProxy)
	r.ensure(keeper, own)
	if conn := r.send(r.forwarded(), 10*time.Second); conn == nil || !strings.HasPrefix(conn.RemoteAddr().String(), "192.0.2.1:") {
		t.Fatalf("the pod's traffic does not arrive from the node's address:\n%s", r.rules())
	}
	for p, clamped := range map[firewall.Packet]bool{r.inbound("tcp", 6443): true, r.outbound(): true, r.inbound("tcp", 22): false} {
		raw, err := r.send(p, 10*time.Second).(syscall.Conn).SyscallConn()
		r.must(err)
		r.must(raw.Control(func(fd uintptr) {
			if mss, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG); err != nil || (mss <= own.ClampMSS) != clamped {
				t.Errorf("%+v has segments of %d (%v), want clamped %t", p, mss, err, clamped)
			}
		}))
	}

	// The next pass verifies the last one's writes; the one after needs no program.
	before := r.sh(r.node, "nft -a -s list ruleset")
	r.ensure(keeper, own)
	if diff := cmp.Diff(before, r.sh(r.node, "nft -a -s list ruleset")); diff != "" {
		t.Errorf("rules that were right were written again:\n%s", diff)
	}
	t.Setenv("PATH", t.TempDir())
	r.ensure(keeper, own)
}

func TestFirewallKeeperNamesAnOwnedTable(t *testing.T) {
	r := newFirewallRig(t)
	owner := exec.CommandContext(t.Context(), "nft", "-i")
	commands, err := owner.StdinPipe()
	r.must(err)
	r.in(r.node, func() { r.must(owner.Start()) })
	defer func() { r.must(commands.Close()); r.must(owner.Wait()) }()
	fmt.Fprintln(commands, "table inet locked { flags owner; chain input { type filter hook input priority 0; policy drop; }; }")
	r.sh(r.node, "timeout 20 sh -c 'until nft list table inet locked; do sleep 0.05; done'")
	r.in(r.node, func() { err = new(firewall.Keeper).Ensure(t.Context(), firewallOpenings()) })
	if got := reason.Of(err); got == nil || got.Code != firewall.CodeTableOwned || !strings.Contains(got.Summary, "inet locked") {
		t.Errorf("got %v, want the owned table named", err)
	}
}

func TestFirewallRemoveKubernetesLeavesOtherRules(t *testing.T) {
	r := newFirewallRig(t)
	r.sh(r.node, firewallUFW+"; "+firewallKubeProxy+"; iptables -P INPUT DROP; ip6tables -N KUBE-KUBELET-CANARY; iptables-legacy -N CNI-FORWARD; iptables-legacy -A FORWARD -j CNI-FORWARD; nft add table ip kube-proxy")
	r.in(r.node, func() { r.must(firewall.RemoveKubernetes(t.Context())) })
	if rules := r.rules(); strings.Contains(strings.ToUpper(rules), "KUBE-") || strings.Contains(rules, "CNI-") {
		t.Errorf("chains are left:\n%s", rules)
	}
	r.expect(false, r.inbound("tcp", 22))
	r.expect(true, r.inbound("tcp", 6443))
}
