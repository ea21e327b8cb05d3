package trace

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"leadline/lib/base/family"
)

// NoRoute is the By of packets that no route matches.
const NoRoute = "no route"

// refusesRoute tells the errors of no route, and of one of type unreachable, blackhole or prohibit.
func refusesRoute(err error) bool {
	return slices.ContainsFunc([]error{unix.ENETUNREACH, unix.EHOSTUNREACH, unix.EINVAL, unix.EACCES}, func(kind error) bool { return errors.Is(err, kind) })
}

func (w *watch) unroutable() bool {
	return slices.ContainsFunc(w.legs, func(l leg) bool { return l.unroutable })
}

// noRoute comes after the explainers that say why there is none.
func noRoute(w *watch) (by, fix string) {
	if w.unroutable() {
		return NoRoute, "add one"
	}
	return "", ""
}

// deadRoute names the narrowest route that discards the packets.
func deadRoute(w *watch) (by, fix string) {
	kinds := map[int]string{unix.RTN_BLACKHOLE: "blackhole", unix.RTN_UNREACHABLE: "unreachable", unix.RTN_PROHIBIT: "prohibit"}
	longest := -1
	for _, l := range w.legs {
		if !l.unroutable {
			continue
		}
		routes, _ := w.kernel.RouteListFiltered(family.Of(l.to).AF(), &netlink.Route{}, netlink.RT_FILTER_TABLE)
		for _, route := range routes {
			if kinds[route.Type] == "" || route.Dst == nil || !covers(route.Dst, l.to) {
				continue
			}
			if bits, _ := route.Dst.Mask.Size(); bits > longest {
				longest, by, fix = bits, fmt.Sprintf("%s route %s", kinds[route.Type], route.Dst), "delete it"
				if route.Table != unix.RT_TABLE_MAIN {
					by += fmt.Sprint(" in table ", route.Table)
				}
			}
		}
	}
	return by, fix
}

// deadRule names a routing rule that leads to no table. A lookup with no port does not meet one that names a port.
func deadRule(w *watch) (by, fix string) {
	rules, _ := w.kernel.RuleList(family.Of(w.underlay().to).AF())
	for _, rule := range rules {
		if rule.Table != unix.RT_TABLE_UNSPEC || rule.Goto >= 0 || rule.Invert || rule.Mark != 0 {
			continue
		}
		if slices.ContainsFunc(w.legs, func(l leg) bool {
			return (l.unroutable || rule.IPProto != 0 || rule.Dport != nil) && covers(rule.Dst, l.to) && covers(rule.Src, l.from) &&
				(rule.IPProto == 0 || rule.IPProto == int(l.protocol)) && (rule.Dport == nil || rule.Dport.Start <= l.port && l.port <= rule.Dport.End)
		}) {
			return fmt.Sprint("ip rule ", rule.Priority), "delete it"
		}
	}
	return "", ""
}

// deadEnd names a route into a device that leads nowhere.
func deadEnd(w *watch) (by, fix string) {
	own, _ := w.kernel.AddrList(nil, netlink.FAMILY_ALL)
	for _, l := range w.legs {
		if l.device == nil || l.to.IsLoopback() || slices.ContainsFunc(own, func(a netlink.Addr) bool { return family.Addr(a.IP) == l.to }) {
			continue
		}
		if l.device.Attrs().Flags&net.FlagLoopback != 0 || l.device.Type() == "dummy" {
			return "a route into " + l.device.Attrs().Name, "delete it"
		}
	}
	return "", ""
}
