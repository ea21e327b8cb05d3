package firewall

import (
	"testing"

	"leadline/lib/machine/netnstest"
)

func TestWhatBypassesNATIsNamed(t *testing.T) {
	const services = `nft 'add table ip nat; add chain ip nat KUBE-SERVICES; add chain ip nat PREROUTING { type nat hook prerouting priority -100; }'
		nft add rule ip nat PREROUTING jump KUBE-SERVICES`
	for damage, want := range map[string]string{
		"true": "",
		"nft 'add table ip nat { flags dormant; }'": "table ip nat is dormant",
		"nft 'add table ip own { flags dormant; }'": "",
	} {
		t.Run(damage, func(t *testing.T) {
			netnstest.Run(t, func(p netnstest.Pair) {
				p.Sh(services)
				p.Sh(damage)
				rules, err := Load(t.Context())
				if err != nil || rules.NATBypass().By != want {
					t.Errorf("got %+v (%v), want %q", rules, err, want)
				}
			})
		})
	}
}

func TestAnEarlyEndOfANATChainIsNamed(t *testing.T) {
	const head, services = "*nat\n:PREROUTING ACCEPT [0:0]\n", "-A PREROUTING -j KUBE-SERVICES\n"
	for rules, want := range map[string]string{
		"-A PREROUTING -j RETURN\n" + services:         "iptables nat PREROUTING rule 1",
		"-A PREROUTING -j ACCEPT\n" + services:         "iptables nat PREROUTING rule 1",
		"-A PREROUTING -i eth1 -j RETURN\n" + services: "",
		services + "-A PREROUTING -j RETURN\n":         "",
	} {
		tables, err := parseSave(head + rules)
		if got := earlyEnd(tables, "iptables").By; err != nil || got != want {
			t.Errorf("%s: got %q (%v), want %q", rules, got, err, want)
		}
	}
}
