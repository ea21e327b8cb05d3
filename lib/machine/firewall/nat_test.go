package firewall

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

const wholeNAT = `*nat
:PREROUTING ACCEPT [0:0]
:OUTPUT ACCEPT [0:0]
:POSTROUTING ACCEPT [0:0]
:CNI-DN-1 - [0:0]
:CNI-HOSTPORT-DNAT - [0:0]
:CNI-HOSTPORT-MASQ - [0:0]
:CNI-HOSTPORT-SETMARK - [0:0]
:KUBE-MARK-MASQ - [0:0]
:KUBE-NODEPORTS - [0:0]
:KUBE-POSTROUTING - [0:0]
:KUBE-SEP-A - [0:0]
:KUBE-SERVICES - [0:0]
:KUBE-SVC-A - [0:0]
-A PREROUTING -j KUBE-SERVICES
-A PREROUTING -m addrtype --dst-type LOCAL -j CNI-HOSTPORT-DNAT
-A OUTPUT -j KUBE-SERVICES
-A OUTPUT -m addrtype --dst-type LOCAL -j CNI-HOSTPORT-DNAT
-A POSTROUTING -j KUBE-POSTROUTING
-A POSTROUTING -j CNI-HOSTPORT-MASQ
-A CNI-HOSTPORT-MASQ -m mark --mark 0x2000/0x2000 -j MASQUERADE
-A CNI-HOSTPORT-SETMARK -j MARK --set-xmark 0x2000/0x2000
-A CNI-DN-1 -s 10.244.1.0/24 -p tcp -m tcp --dport 80 -j CNI-HOSTPORT-SETMARK
-A CNI-DN-1 -p tcp -m tcp --dport 80 -j DNAT --to-destination 10.244.1.5:8080
-A CNI-HOSTPORT-DNAT -p tcp -m multiport --dports 80 -j CNI-DN-1
-A KUBE-MARK-MASQ -j MARK --set-xmark 0x4000/0x4000
-A KUBE-POSTROUTING -j MASQUERADE --random-fully
-A KUBE-SEP-A -p tcp -m tcp -j DNAT --to-destination 10.0.0.1:6443
-A KUBE-SERVICES -d 10.96.0.1/32 -p tcp -m tcp --dport 443 -j KUBE-SVC-A
-A KUBE-SERVICES -m addrtype --dst-type LOCAL -j KUBE-NODEPORTS
-A KUBE-SVC-A -j KUBE-SEP-A
COMMIT
`

func TestTheLossOfAnyNATRuleIsSeen(t *testing.T) {
	pod, lines := netip.MustParseAddrPort("10.244.1.5:8080"), slices.Collect(strings.Lines(wholeNAT))
	for i, lost := range lines {
		isRule := strings.HasPrefix(lost, "-A")
		text := wholeNAT
		if isRule {
			text = strings.Join(slices.Delete(slices.Clone(lines), i, i+1), "")
		}
		nat, err := ParseNAT(text)
		if err != nil {
			t.Fatal(err)
		}
		ofPod := isRule && strings.Contains(lost, "CNI-")
		if broken := nat.BrokenServices(); nat.Forwards("tcp", pod) == ofPod || (len(broken) > 0) != (isRule && !ofPod) {
			t.Errorf("without %q: forwards %t, broken %v", lost, nat.Forwards("tcp", pod), broken)
		}
		if nat.Forwards("udp", pod) {
			t.Error("a rule for TCP counts for UDP")
		}
	}
}

func TestWhatFollowsAReturnDoesNotCount(t *testing.T) {
	nat, err := ParseNAT(strings.Replace(wholeNAT, "-A KUBE-SEP-A", "-A KUBE-SEP-A -j RETURN\n-A KUBE-SEP-A", 1))
	if err != nil || !slices.Equal(nat.BrokenServices(), []string{"KUBE-SEP-A"}) {
		t.Errorf("got %v, %v", nat.BrokenServices(), err)
	}
}
