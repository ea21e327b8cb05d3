package trace

import (
	"net"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"leadline/lib/base/family"
)

const netlinkTimeout = 2 * time.Second

// kernel reads the network's settings. What it cannot read explains nothing, so its callers go on with what they get.
type kernel struct{ *netlink.Handle }

func openKernel() kernel {
	for _, families := range [][]int{{unix.NETLINK_ROUTE, unix.NETLINK_XFRM}, {unix.NETLINK_ROUTE}} {
		if handle, err := netlink.NewHandle(families...); err == nil {
			_ = handle.SetSocketTimeout(netlinkTimeout)
			return kernel{handle}
		}
	}
	return kernel{new(netlink.Handle)}
}

func (k kernel) close() { k.Close() }

// leg is the way that packets take to one address.
type leg struct {
	from, to netip.Addr
	protocol uint8
	port     uint16
	// unroutable is set if the kernel refuses to route them. Device is nil then, and when it does not say.
	unroutable bool
	device     netlink.Link
	// gateway is not set for a peer on the link.
	gateway netip.Addr
}

func (k kernel) legs(flow Flow) []leg {
	legs := []leg{k.route(leg{to: flow.Peer, protocol: flow.Protocol, port: flow.Port})}
	if t := flow.Tunnel; t != nil {
		legs = append(legs, k.route(leg{from: t.Local, to: t.Peer, protocol: unix.IPPROTO_UDP, port: t.Port}))
	}
	return legs
}

func (k kernel) route(l leg) leg {
	routes, err := k.RouteGetWithOptions(l.to.AsSlice(), &netlink.RouteGetOptions{SrcAddr: l.from.AsSlice()})
	if err != nil || len(routes) == 0 {
		l.unroutable = refusesRoute(err)
		return l
	}
	if device, err := k.LinkByIndex(routes[0].LinkIndex); err == nil {
		l.device = device
	}
	if l.gateway = family.Addr(routes[0].Gw); !l.from.IsValid() {
		l.from = family.Addr(routes[0].Src)
	}
	return l
}

// covers reports whether a selector, which nil leaves open, holds an address. An unknown address may be any.
func covers(selector *net.IPNet, addr netip.Addr) bool {
	return selector == nil || !addr.IsValid() || selector.Contains(addr.AsSlice())
}
