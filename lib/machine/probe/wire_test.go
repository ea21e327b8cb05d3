package probe

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"leadline/lib/machine/netnstest"
)

func TestTheWirePassesLocalNATAndAKnockIsNoConnection(t *testing.T) {
	netnstest.Run(t, func(p netnstest.Pair) {
		door := netip.AddrPortFrom(p.PeerAddr, 80)
		var listener *net.TCPListener
		p.InPeer(func() (err error) {
			listener, err = net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(door))
			return err
		})
		defer listener.Close()
		p.Sh("nft 'add table ip t; add chain ip t c { type nat hook output priority -100; }; add rule ip t c tcp dport 80 dnat to 192.0.2.1:81'")
		if _, err := new(net.Dialer).DialContext(t.Context(), "tcp", door.String()); err == nil {
			t.Fatal("the rule does not take an ordinary connection")
		}
		if answered, err := KnockWire(t.Context(), door); !answered || err != nil {
			t.Errorf("the knock: %t, %v", answered, err)
		}
		conn, err := DialWire(t.Context(), door)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_ = listener.SetDeadline(time.Now().Add(time.Minute))
		if first, err := listener.Accept(); err != nil || first.RemoteAddr().String() != conn.LocalAddr().String() {
			t.Errorf("the server's first connection is not the one that was dialled (%v)", err)
		}
		p.PeerSh(nft("input", "tcp dport 80 drop"))
		if answered, err := KnockWire(t.Context(), door); answered || err != nil {
			t.Errorf("the knock at a closed door: %t, %v", answered, err)
		}
	})
}
