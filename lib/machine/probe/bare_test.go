package probe

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"leadline/lib/machine/netnstest"
)

func TestParsePort(t *testing.T) {
	for text, want := range map[string]Port{
		"179/tcp": TCP(179), "UDP/4789": UDP(4789), "IPIP": IPIP(), "esp": {Protocol: "esp"},
		"179": {}, "0/tcp": {}, "70000/udp": {}, "tcp": {}, "4/ipip": {}, "179/sctp": {}, "1-9/tcp": {}, "": {},
	} {
		if got, err := ParsePort(text); got != want || (err == nil) != (want != Port{}) {
			t.Errorf("%q: got %v (%v), want %v", text, got, err, want)
		}
	}
}

func TestBarePortsAreProvenWithoutTheirProgram(t *testing.T) {
	netnstest.Run(t, func(p netnstest.Pair) {
		key := []byte("key")
		var speaker *net.TCPListener
		p.InPeer(func() (err error) { speaker, err = net.ListenTCP("tcp4", &net.TCPAddr{Port: 179}); return err })
		device, err := net.InterfaceByName("eth0")
		if err != nil {
			t.Fatal(err)
		}
		for _, port := range []Port{TCP(179), TCP(4240), UDP(4789), IPIP()} {
			serving, stop := context.WithCancel(t.Context())
			served := make(chan struct{})
			go p.InPeer(func() error {
				defer close(served)
				far, err := net.InterfaceByName("eth0")
				return errors.Join(err, Bare{Port: port, Key: key, Addr: p.PeerAddr, Device: far}.Serve(serving, func(netip.Addr) {}))
			})
			passes := func(key []byte, patience time.Duration) bool {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				return Bare{Port: port, Key: key, Addr: p.Addr, Device: device}.Passes(ctx, p.PeerAddr)
			}
			if !passes(key, 20*time.Second) || port.Protocol != "tcp" && passes([]byte("another"), resend) {
				t.Errorf("%s fails while open, or passes with another cluster's key", port)
			}
			for _, verdict := range []string{"drop", "reject"} {
				p.Sh("nft 'table ip t { chain c { type filter hook output priority 0; meta l4proto " + port.Match() + " " + verdict + "; }; }'")
				if passes(key, 2*resend) {
					t.Errorf("%s passes a %s", port, verdict)
				}
				p.Sh("nft delete table ip t")
			}
			stop()
			<-served
		}
		_ = speaker.SetDeadline(time.Now().Add(resend))
		if _, err := speaker.Accept(); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("the port's own program has seen a connection: %v", err)
		}
	})
}
