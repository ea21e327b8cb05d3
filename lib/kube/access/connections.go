package access

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Connections are TCP connections to this machine. An API server checks a watch
// only when it begins, so a removed node's last as long as its connections do.
type Connections []*netlink.Socket

// ConnectionsFrom returns those from an address to a port.
func ConnectionsFrom(from netip.Addr, port uint16) (found Connections, err error) {
	// A server that listens on every address has IPv6 sockets for its IPv4 clients.
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		sockets, err := netlink.SocketDiagTCP(family)
		if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
			return nil, fmt.Errorf("cannot list this machine's connections: %w", err)
		}
		for _, socket := range sockets {
			peer, _ := netip.AddrFromSlice(socket.ID.Destination)
			if socket.State == netlink.TCP_ESTABLISHED && socket.ID.SourcePort == port && peer.Unmap() == from {
				found = append(found, socket)
			}
		}
	}
	return found, nil
}

// destroyRequest is the kernel's inet_diag_req_v2, for IPv4.
type destroyRequest struct {
	Family, Protocol    uint8
	_                   [6]byte
	Ports               [4]byte
	Source, Destination [16]byte
	Interface           uint32
	Cookie              [2]uint32
}

// Close resets the connections. It names each by its cookie, unlike netlink.SocketDestroy,
// which for a connection that has just ended would hit the listening socket.
func (c Connections) Close() error {
	for _, socket := range c {
		id := socket.ID
		which := destroyRequest{Family: unix.AF_INET, Protocol: unix.IPPROTO_TCP, Interface: id.Interface, Cookie: id.Cookie}
		binary.BigEndian.PutUint16(which.Ports[:2], id.SourcePort)
		binary.BigEndian.PutUint16(which.Ports[2:], id.DestinationPort)
		copy(which.Source[:], id.Source.To4())
		copy(which.Destination[:], id.Destination.To4())
		data, err := binary.Append(nil, binary.NativeEndian, which)
		if err != nil {
			return err
		}
		request := nl.NewNetlinkRequest(nl.SOCK_DESTROY, unix.NLM_F_ACK)
		request.AddRawData(data)
		if _, err := request.Execute(unix.NETLINK_SOCK_DIAG, 0); err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ESTALE) {
			return fmt.Errorf("cannot close the connection from %s: %w", id.Destination, err)
		}
	}
	return nil
}
