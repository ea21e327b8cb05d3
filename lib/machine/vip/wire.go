package vip

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"leadline/lib/machine/arp"
)

// lifetime has the kernel drop the address, in seconds, if nothing renews it. So a machine whose agent has ended does not keep it.
const lifetime = 10

// Ethernet is the Wire of a real network.
type Ethernet struct{ arp.Link }

func (e Ethernet) device() netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: e.Device.Index, Name: e.Device.Name}}
}

// alone has no network of its own, so that the machine never picks it as a packet's source.
func alone(addr netip.Addr) *netlink.Addr {
	return &netlink.Addr{IPNet: netipx.AddrIPNet(addr), ValidLft: lifetime, PreferedLft: lifetime}
}

// Hold implements Wire.
func (e Ethernet) Hold(addr netip.Addr) error {
	if err := netlink.AddrReplace(e.device(), alone(addr)); err != nil {
		return fmt.Errorf("cannot add %s to %s: %w", addr, e.Device.Name, err)
	}
	return nil
}

// Release implements Wire.
func (e Ethernet) Release(addr netip.Addr) error {
	if err := netlink.AddrDel(e.device(), alone(addr)); err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) {
		return fmt.Errorf("cannot take %s from %s: %w", addr, e.Device.Name, err)
	}
	return nil
}

// Has reports whether the machine has an address: as one that Hold gave it, or as one of its own.
func (e Ethernet) Has(addr netip.Addr) (held, own bool) {
	addrs, _ := netlink.AddrList(e.device(), netlink.FAMILY_V4) // The next look may succeed.
	for _, a := range addrs {
		if prefix, _ := netipx.FromStdIPNet(a.IPNet); prefix.Addr() == addr {
			held = prefix.IsSingleIP() && a.ValidLft <= lifetime
			own = own || !held
		}
	}
	return held, own
}

// Unheard calls the witnesses on this network from a held address. If none answers, it returns one that
// does answer the machine's own. A switch or a cloud that checks addresses has then dropped the packets.
func (e Ethernet) Unheard(ctx context.Context, held netip.Addr, witnesses []netip.AddrPort) (witness netip.AddrPort) {
	const mostWitnesses = 3
	witnesses = slices.DeleteFunc(slices.Clone(witnesses), func(w netip.AddrPort) bool { return !e.Own.Contains(w.Addr()) || w.Addr() == e.Own.Addr() })
	for _, w := range witnesses[:min(len(witnesses), mostWitnesses)] {
		if answers(ctx, held, w) {
			return netip.AddrPort{}
		}
		if answers(ctx, e.Own.Addr(), w) {
			witness = w
		}
	}
	return witness
}

func answers(ctx context.Context, from netip.Addr, to netip.AddrPort) bool {
	// It covers one lost SYN.
	dialer := net.Dialer{Timeout: 1500 * time.Millisecond}
	conn, err := dialer.DialTCP(ctx, "tcp4", netip.AddrPortFrom(from, 0), to)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil || errors.Is(err, unix.ECONNREFUSED)
}
