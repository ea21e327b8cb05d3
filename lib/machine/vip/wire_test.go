package vip

import (
	"errors"
	"net/netip"
	"testing"

	"leadline/lib/machine/arp"
	"leadline/lib/machine/netnstest"
)

func TestAnAddressOnARealNetwork(t *testing.T) {
	netnstest.Run(t, func(p netnstest.Pair) {
		if _, err := arp.LinkTo(netip.MustParseAddr("198.51.100.1")); !errors.Is(err, arp.ErrNoLink) {
			t.Errorf("an address elsewhere: %v", err)
		}
		link, err := arp.LinkTo(virtual())
		if err != nil {
			t.Fatal(err)
		}
		wire, witnesses := Ethernet{link}, []netip.AddrPort{netip.AddrPortFrom(p.PeerAddr, 9)}
		if answers, err := wire.Ask("", virtual(), p.PeerAddr); err != nil || len(answers) != 1 || len(answers[p.PeerAddr]) != 1 {
			t.Errorf("got %v (%v), want the peer alone", answers, err)
		}
		if err := errors.Join(wire.Hold(virtual()), wire.Announce(virtual())); err != nil {
			t.Fatal(err)
		}
		held, _ := wire.Has(virtual())
		if _, own := wire.Has(p.Addr); !held || !own || wire.Unheard(t.Context(), virtual(), witnesses).IsValid() {
			t.Errorf("held is %t and own is %t, or the peer does not hear it", held, own)
		}
		p.PeerSh("nft 'add table ip t; add chain ip t c { type filter hook input priority 0; }; add rule ip t c ip saddr " + virtual().String() + " drop'")
		if witness := wire.Unheard(t.Context(), virtual(), witnesses); witness != witnesses[0] {
			t.Errorf("with its packets dropped, the witness is %s", witness)
		}
		err = errors.Join(wire.Release(virtual()), wire.Release(virtual()))
		if held, _ := wire.Has(virtual()); held || err != nil {
			t.Errorf("after its release: %t, %v", held, err)
		}
	})
}
