// Package arp asks the machine's neighbours who has an address, and tells them of one that has moved here.
package arp

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	mdarp "github.com/mdlayher/arp"
	"go4.org/netipx"
)

const (
	// patience is how long a neighbour has to answer, and batch how many are asked before their answers are read.
	patience = 200 * time.Millisecond
	batch    = 128

	macLength = 6
	everyone  = MAC("ff:ff:ff:ff:ff:ff")
)

// ErrNoLink is an address on none of the machine's Ethernet networks.
var ErrNoLink = errors.New("it is on none of this machine's networks")

// MAC is a hardware address, as it is printed.
type MAC string

// Link is one of the machine's Ethernet networks.
type Link struct {
	Device net.Interface
	// Own is the machine's address there, with the network's length.
	Own netip.Prefix
}

// Links returns the machine's networks.
func Links() (links []Link, err error) {
	devices, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("cannot list the interfaces: %w", err)
	}
	for _, device := range devices {
		if device.Flags&net.FlagBroadcast == 0 || device.Flags&net.FlagUp == 0 || len(device.HardwareAddr) != macLength {
			continue
		}
		addrs, _ := device.Addrs() // A pod's device may have gone meanwhile.
		for _, a := range addrs {
			if network, is := a.(*net.IPNet); is {
				if own, _ := netipx.FromStdIPNet(network); own.Addr().Is4() && !own.IsSingleIP() {
					links = append(links, Link{Device: device, Own: own})
				}
			}
		}
	}
	return links, nil
}

// LinkTo returns the network that holds an address.
func LinkTo(addr netip.Addr) (Link, error) {
	links, err := Links()
	if i := slices.IndexFunc(links, func(link Link) bool { return link.Own.Contains(addr) }); i >= 0 {
		return links[i], nil
	}
	return Link{}, cmp.Or(err, ErrNoLink)
}

// Ask returns who answers for each address. The question is put to one neighbour, or with none named, to all.
// It is a probe, which names no sender's address and so changes nobody's table.
func (l Link) Ask(neighbour MAC, addrs ...netip.Addr) (map[netip.Addr][]MAC, error) {
	client, err := mdarp.Dial(&l.Device)
	if err != nil {
		return nil, fmt.Errorf("cannot send ARP on %s: %w", l.Device.Name, err)
	}
	defer client.Close()
	answers := map[netip.Addr][]MAC{}
	for asked := range slices.Chunk(addrs, batch) {
		for _, addr := range asked {
			if err := l.request(client, neighbour, netip.IPv4Unspecified(), addr); err != nil {
				return nil, err
			}
		}
		if err := client.SetReadDeadline(time.Now().Add(patience)); err != nil {
			return nil, err
		}
		for {
			packet, _, err := client.Read()
			if _, failed := errors.AsType[*net.OpError](err); failed || errors.Is(err, os.ErrDeadlineExceeded) {
				break
			}
			if err != nil || packet.Operation != mdarp.OperationReply || !slices.Contains(addrs, packet.SenderIP) {
				continue
			}
			if mac := MAC(packet.SenderHardwareAddr.String()); !slices.Contains(answers[packet.SenderIP], mac) {
				answers[packet.SenderIP] = append(answers[packet.SenderIP], mac)
			}
		}
	}
	return answers, nil
}

// Announce has the neighbours that know of an address send its packets to this machine.
func (l Link) Announce(addr netip.Addr) error {
	client, err := mdarp.Dial(&l.Device)
	if err != nil {
		return fmt.Errorf("cannot send ARP on %s: %w", l.Device.Name, err)
	}
	defer client.Close()
	return l.request(client, everyone, addr, addr)
}

func (l Link) request(client *mdarp.Client, neighbour MAC, sender, target netip.Addr) error {
	to, err := net.ParseMAC(string(cmp.Or(neighbour, everyone)))
	if err != nil {
		return err
	}
	packet, err := mdarp.NewPacket(mdarp.OperationRequest, l.Device.HardwareAddr, sender, make(net.HardwareAddr, macLength), target)
	if err == nil {
		err = client.WriteTo(packet, to)
	}
	if err != nil {
		return fmt.Errorf("cannot send ARP on %s: %w", l.Device.Name, err)
	}
	return nil
}
