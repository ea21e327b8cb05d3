package trace

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"leadline/lib/base/family"
)

// An ARP packet for IPv4 over Ethernet: a fixed header, the operation, then the sender's and the target's two addresses.
const (
	arpHeader                                    = "\x00\x01\x08\x00\x06\x04\x00"
	arpRequest, arpReply                         = 1, 2
	operationAt, senderMACAt, senderAt, targetAt = 7, 8, 14, 24
	arpLength, macLength                         = 28, 6
)

// Hop is the neighbour that this machine hands packets to.
type Hop struct {
	Addr   netip.Addr
	Device string
	// Wrong is set if a fixed ARP entry sends them to another, and Silent if it answers no ARP.
	Wrong, Silent bool
}

// NextHop looks into the neighbour on the way to an address. It is zero if there is no such way.
func NextHop(to netip.Addr) Hop {
	w := &watch{kernel: openKernel()}
	defer w.kernel.close()
	w.legs = w.kernel.legs(Flow{Peer: to})
	l := w.underlay()
	if l.device == nil {
		return Hop{}
	}
	return Hop{Addr: l.hop(), Device: l.device.Attrs().Name, Wrong: w.hopIsWrong(), Silent: w.hopIsSilent()}
}

// hop returns the peer, or the gateway to it.
func (l leg) hop() netip.Addr { return cmp.Or(l.gateway, l.to) }

// neighbour returns the kernel's entry for the next hop, and whether the device goes by ARP.
func (w *watch) neighbour() (entry netlink.Neigh, arp bool) {
	l := w.underlay()
	if l.device == nil || !l.from.Is4() || len(l.device.Attrs().HardwareAddr) != macLength || l.device.Attrs().RawFlags&(unix.IFF_NOARP|unix.IFF_LOOPBACK) != 0 {
		return entry, false
	}
	entries, _ := w.kernel.NeighList(l.device.Attrs().Index, netlink.FAMILY_V4)
	if i := slices.IndexFunc(entries, func(n netlink.Neigh) bool { return family.Addr(n.IP) == l.hop() }); i >= 0 {
		entry = entries[i]
	}
	return entry, true
}

// askHop sends ARP requests for the next hop. It reports whether one left, and the addresses in the replies.
func (l leg) askHop() (left bool, macs []net.HardwareAddr) {
	const requests, apart = 3, 50 * time.Millisecond
	// A socket does not see what it sends itself.
	sender, listener := openTap(filter{etherType(0)}), openTap(filter{etherType(unix.ETH_P_ARP)})
	defer sender.close()
	defer listener.close()
	device := l.device.Attrs()
	request := slices.Concat([]byte(arpHeader), []byte{arpRequest}, device.HardwareAddr, l.from.AsSlice(), make([]byte, macLength), l.hop().AsSlice())
	everyone := &unix.SockaddrLinklayer{
		Protocol: networkOrder(unix.ETH_P_ARP), Ifindex: device.Index, Halen: macLength, Addr: [8]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff},
	}
	for i := 0; i < requests && len(macs) == 0; i++ {
		_ = unix.Sendto(int(sender), request, 0, everyone) // One that is refused does not leave, which is the evidence.
		time.Sleep(apart)
		for _, packet := range listener.read() {
			if len(packet) < arpLength {
				continue
			}
			from, target := netip.AddrFrom4([4]byte(packet[senderAt:])), netip.AddrFrom4([4]byte(packet[targetAt:]))
			left = left || packet[operationAt] == arpRequest && from == l.from && target == l.hop()
			if packet[operationAt] == arpReply && from == l.hop() {
				macs = append(macs, packet[senderMACAt:senderAt])
			}
		}
	}
	return left, macs
}

// hopIsSilent reports whether the packets wait for an answer to ARP, which is asked for and does not come.
func (w *watch) hopIsSilent() bool {
	const resolved = netlink.NUD_REACHABLE | netlink.NUD_STALE | netlink.NUD_DELAY | netlink.NUD_PROBE | netlink.NUD_PERMANENT | netlink.NUD_NOARP
	if entry, arp := w.neighbour(); !arp || entry.State&resolved != 0 {
		return false
	}
	left, macs := w.underlay().askHop()
	return left && len(macs) == 0
}

// deadGateway names a gateway that is not there. A peer that is not there is no fault of this machine.
func deadGateway(w *watch) (by, fix string) {
	if gateway := w.underlay().gateway; gateway.IsValid() && w.hopIsSilent() {
		return fmt.Sprintf("gateway %s is silent", gateway), "check it and the route"
	}
	return "", ""
}

// hopIsWrong reports whether the next hop has a fixed entry, and answers ARP with another address.
func (w *watch) hopIsWrong() bool {
	entry, _ := w.neighbour()
	if entry.State&netlink.NUD_PERMANENT == 0 {
		return false
	}
	_, macs := w.underlay().askHop()
	return len(macs) > 0 && !slices.ContainsFunc(macs, func(mac net.HardwareAddr) bool { return bytes.Equal(mac, entry.HardwareAddr) })
}

func wrongNeighbour(w *watch) (by, fix string) {
	if w.hopIsWrong() {
		return fmt.Sprint("wrong ARP entry for ", w.underlay().hop()), "delete it"
	}
	return "", ""
}
