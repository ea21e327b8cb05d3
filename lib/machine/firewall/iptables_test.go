package firewall

import (
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leadline/lib/base/family"
)

func apiPacket() Packet {
	return Packet{Protocol: "tcp", From: netip.MustParseAddr("192.0.2.2"), To: netip.MustParseAddr("192.0.2.1"), Port: 6443, Interface: "eth0"}
}

func sample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name + ".rules")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func compile(text string) (*Rules, error) {
	tables, err := parseSave(text)
	rules := &Rules{}
	for _, t := range tables {
		rules.bases = append(rules.bases, t.bases("iptables", family.IPv4)...)
	}
	return rules, err
}

func judgeText(t *testing.T, text string, p Packet) Verdict {
	t.Helper()
	rules, err := compile(text)
	if err != nil {
		t.Fatal(err)
	}
	return rules.Judge(p)
}

// stops folds a verdict into one value.
func stops(v Verdict) truth {
	if !v.Sure && !v.Blocks {
		return maybe
	}
	return truthOf(v.Blocks)
}

const acceptingInput = "*filter\n:INPUT ACCEPT [0:0]\n:a - [0:0]\n"

func TestIptablesMatches(t *testing.T) {
	for want, conditions := range map[truth][]string{
		yes: {
			"", "-s 192.0.2.0/24 ! -d 10.0.0.0/8", "-i eth+", "! -i lo", "-p 6", "! -p udp", "-p tcp -m tcp ! --dport 1:1023",
			"-p tcp -m multiport --dports 22,6000:7000", "-p tcp -m tcp --sport 1024:65535 --tcp-flags FIN,SYN,RST,ACK SYN",
			"-m state --state NEW", "-m conntrack ! --ctstate RELATED,ESTABLISHED", "-m addrtype --src-type UNICAST --dst-type LOCAL",
			"-m iprange --src-range 192.0.2.2-192.0.2.3", `-m comment --comment "a \" -j ACCEPT"`, "-m comment --comment -j", "-m mark ! --mark 0x1/0x1",
		},
		no: {
			"-s 10.0.0.0/8", "-i eth", "-p icmp -m icmp --icmp-type 8", "-p tcp -m tcp --sport 22", "-p tcp -m tcp --tcp-flags SYN,ACK SYN,ACK",
			"-m conntrack --ctstate INVALID", "-m iprange ! --dst-range 192.0.2.0-192.0.2.1", "-m mark --mark 0x8000/0x8000", "-f",
			"-p udp -m set --match-set bad src", "-m addrtype --dst-type BROADCAST,MULTICAST",
		},
		maybe: {
			"-m set ! --match-set good src", "-m socket", "-m statistic --mode random --probability 0.05", "-p tcp -m tcp --sport 40000",
			"-m conntrack --ctexpire 1:5", "-s 192.0.0.2/255.255.0.255",
		},
	} {
		for _, condition := range conditions {
			if got := judgeText(t, acceptingInput+"-A INPUT "+condition+" -j DROP", apiPacket()); stops(got) != want {
				t.Errorf("%q: got %+v, want %d", condition, got, want)
			}
		}
	}
}

func TestIptablesControlFlow(t *testing.T) {
	for rules, want := range map[string]truth{
		"INPUT -j a; INPUT -j DROP":                       yes,
		"INPUT -g a; INPUT -j DROP":                       no,
		"INPUT -j a; a -j RETURN; a -j DROP":              no,
		"INPUT -j a; INPUT -j DROP; a -j ACCEPT":          no,
		"INPUT -m limit -j LOG; INPUT -j DROP":            yes,
		"INPUT -m limit -j DROP; INPUT -j DROP":           yes,
		"INPUT -m limit -j ACCEPT":                        no,
		"INPUT -m limit -j ACCEPT; INPUT -j DROP":         maybe,
		"INPUT -j NFQUEUE":                                maybe,
		"INPUT -j MARK; INPUT -m mark --mark 0x1 -j DROP": maybe,
		"INPUT -j a; a -j a":                              maybe,
	} {
		if got := judgeText(t, acceptingInput+"-A "+strings.ReplaceAll(rules, "; ", "\n-A "), apiPacket()); stops(got) != want {
			t.Errorf("%q: got %+v, want %d", rules, got, want)
		}
	}
}

func TestUFW(t *testing.T) {
	for port, want := range map[uint16]Verdict{
		22:   {Sure: true},
		6443: {Blocks: true, Sure: true, Rule: "iptables INPUT policy DROP", Text: "-P INPUT DROP", Manager: "ufw"},
		2379: {Blocks: true, Sure: true, Rule: "iptables ufw-user-input rule 2", Text: "-A ufw-user-input -p tcp -m tcp --dport 2379 -j DROP", Manager: "ufw"},
		2222: {Rejects: true, Rule: "iptables ufw-user-limit rule 1", Text: "-A ufw-user-limit -j REJECT --reject-with icmp-port-unreachable", Manager: "ufw"},
	} {
		p := apiPacket()
		p.Port = port
		if diff := cmp.Diff(want, judgeText(t, sample(t, "ufw"), p)); diff != "" {
			t.Errorf("port %d:\n%s", port, diff)
		}
	}
}

func TestKubeProxyIsNotBlamed(t *testing.T) {
	p := apiPacket()
	for _, p.Direction = range []Direction{Inbound, Outbound, Forwarded} {
		if got := judgeText(t, sample(t, "kube-proxy"), p); got != (Verdict{Sure: true}) {
			t.Errorf("%+v: got %+v", p, got)
		}
	}
	// After translation the filter table sees another packet than the one asked about.
	p.To, p.Port = netip.MustParseAddr("10.96.0.1"), 443
	if got := judgeText(t, sample(t, "kube-proxy")+sample(t, "ufw"), p); got != (Verdict{}) {
		t.Errorf("a Service's address: got %+v", got)
	}
}

func FuzzIptables(f *testing.F) {
	f.Add(sample(f, "ufw"))
	f.Add(sample(f, "kube-proxy"))
	f.Fuzz(func(t *testing.T, text string) {
		rules, _ := compile(text)
		if got := rules.Judge(apiPacket()); got.Blocks && (!got.Sure || got.Rule == "") || len(got.Rule) >= 45 {
			t.Errorf("got %+v", got)
		}
	})
}
