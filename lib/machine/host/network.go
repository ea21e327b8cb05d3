package host

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"leadline/lib/base/reason"
)

const (
	// CodeRangeOverlap means that a range of the cluster is in use on the machine's network.
	CodeRangeOverlap reason.Code = "cidr-overlap"
	// CodeVXLANPortTaken means that another device or program holds the overlay's UDP port.
	CodeVXLANPortTaken reason.Code = "vxlan-port-taken"
)

// OwnTable is the routing table that the charms keep for themselves.
const OwnTable = 7676

const netlinkTimeout = 5 * time.Second

// InterfaceOf returns the interface that has the address.
func InterfaceOf(addr netip.Addr) (*net.Interface, error) {
	addresses, err := dump(listAddresses)
	if err != nil {
		return nil, err
	}
	for _, a := range addresses {
		if prefixOf(a.IPNet).Addr() == addr.Unmap() {
			return net.InterfaceByIndex(a.LinkIndex)
		}
	}
	return nil, fmt.Errorf("cannot find an interface with the address %s", addr)
}

// IPv6Beside returns the IPv6 address, if there is one, of the interface that has an IPv4 address.
// It is one that other machines can go on using: the lowest of those that are neither temporary nor on their way out.
func IPv6Beside(addr netip.Addr) (beside netip.Addr) {
	const passing = unix.IFA_F_TEMPORARY | unix.IFA_F_DEPRECATED | unix.IFA_F_DADFAILED
	addresses, _ := dump(listAddresses) // What cannot be read is not there.
	at := slices.IndexFunc(addresses, func(a netlink.Addr) bool { return prefixOf(a.IPNet).Addr() == addr })
	for _, a := range addresses {
		six := prefixOf(a.IPNet).Addr()
		if at >= 0 && a.LinkIndex == addresses[at].LinkIndex && six.Is6() && six.IsGlobalUnicast() && a.Flags&passing == 0 && (!beside.IsValid() || six.Less(beside)) {
			beside = six
		}
	}
	return beside
}

// network is a range that the machine already has a use for.
type network struct {
	prefix netip.Prefix
	device string
	route  bool // false for the network of an interface's address
	onLink bool
}

// CheckOverlap names an interface's network or a route that the range r, the
// value of option, collides with. Those of ownDevices are the cluster's own.
func (m Machine) CheckOverlap(option string, r netip.Prefix, ownDevices ...string) error {
	networks, err := listNetworks()
	if err != nil {
		return err
	}
	return judgeOverlap(option, r, networks, ownDevices)
}

func judgeOverlap(option string, r netip.Prefix, networks []network, ownDevices []string) error {
	for _, n := range networks {
		if !n.prefix.Overlaps(r) || slices.Contains(ownDevices, n.device) {
			continue
		}
		// A default route, either half of one, and a summary through a gateway
		// do not say that any host has an address in r.
		if n.route && (n.prefix.Bits() <= 1 || n.prefix.Bits() < r.Bits() && !n.onLink) {
			continue
		}
		what := fmt.Sprintf("%s %s", n.device, n.prefix)
		if n.route {
			what = "route " + n.prefix.String()
			if n.device != "" {
				what += " on " + n.device
			}
		}
		return reason.Blocked(CodeRangeOverlap, "%s %s overlaps %s", option, r, what).WithFix("choose another range")
	}
	return nil
}

// listNetworks returns the interfaces' networks, then the routes of every table.
func listNetworks() ([]network, error) {
	addresses, err := dump(listAddresses)
	if err != nil {
		return nil, err
	}
	routes, err := dump(func(h *netlink.Handle) ([]netlink.Route, error) {
		return h.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	})
	if err != nil {
		return nil, err
	}
	links, err := dump((*netlink.Handle).LinkList)
	if err != nil {
		return nil, err
	}
	names := map[int]string{}
	for _, link := range links {
		names[link.Attrs().Index] = link.Attrs().Name
	}
	// What belongs to a device that went away between the dumps is left out.
	var networks []network
	for _, a := range addresses {
		if device, exists := names[a.LinkIndex]; exists {
			networks = append(networks, network{prefix: prefixOf(a.IPNet).Masked(), device: device})
		}
	}
	for _, r := range routes {
		device, exists := names[r.LinkIndex]
		if r.Table == unix.RT_TABLE_LOCAL || r.Table == OwnTable || r.Type == unix.RTN_THROW || !exists && r.LinkIndex != 0 {
			continue
		}
		onLink := r.Type == unix.RTN_UNICAST && exists && r.Gw == nil && r.Via == nil
		networks = append(networks, network{prefix: prefixOf(r.Dst), device: device, route: true, onLink: onLink})
	}
	return networks, nil
}

// CheckVXLANPort names a VXLAN device other than own, or a UDP socket, that holds port.
func (m Machine) CheckVXLANPort(port uint16, own ...string) error {
	return m.judgeVXLANPort(port, own, func() ([]netlink.Link, error) { return dump((*netlink.Handle).LinkList) })
}

func (m Machine) judgeVXLANPort(port uint16, own []string, listLinks func() ([]netlink.Link, error)) error {
	taken := func(holder string) error {
		return reason.Blocked(CodeVXLANPortTaken, "%d/udp is held by %s", port, holder).
			WithFix("remove it, or set option vxlan-port to a free port")
	}
	// settled reports whether the devices decide the matter. While our own device
	// is up, the socket on the port is the kernel's, on its behalf.
	settled := func() (bool, error) {
		links, err := listLinks()
		ownIsUp := false
		for _, link := range links {
			if vxlan, ok := link.(*netlink.Vxlan); ok && vxlan.Port == int(port) {
				if !slices.Contains(own, vxlan.Name) {
					return true, taken("VXLAN device " + vxlan.Name)
				}
				ownIsUp = ownIsUp || vxlan.Flags&net.FlagUp != 0
			}
		}
		return ownIsUp || err != nil, err
	}
	if done, err := settled(); done {
		return err
	}
	_, holder, err := NewPortWatch(m, "").foreign("udp", []uint16{port})
	if err != nil || holder == "" {
		return err
	}
	// Our device may have come up meanwhile.
	if done, err := settled(); done {
		return err
	}
	return taken(holder)
}

func listAddresses(h *netlink.Handle) ([]netlink.Addr, error) {
	return h.AddrList(nil, netlink.FAMILY_ALL)
}

// dump asks the kernel for a list, and again if the list changed meanwhile.
func dump[T any](list func(*netlink.Handle) ([]T, error)) ([]T, error) {
	const attempts = 5
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("cannot open netlink: %w", err)
	}
	defer handle.Close()
	if err := handle.SetSocketTimeout(netlinkTimeout); err != nil {
		return nil, fmt.Errorf("cannot set netlink's time-out: %w", err)
	}
	for attempt := 1; ; attempt++ {
		items, err := list(handle)
		if err == nil {
			return items, nil
		}
		if !errors.Is(err, netlink.ErrDumpInterrupted) || attempt == attempts {
			return nil, fmt.Errorf("cannot read the network's settings: %w", err)
		}
	}
}

// prefixOf returns the zero Prefix, which overlaps nothing, for nil.
func prefixOf(n *net.IPNet) netip.Prefix {
	if n == nil {
		return netip.Prefix{}
	}
	prefix, _ := netipx.FromStdIPNet(n)
	return prefix
}
