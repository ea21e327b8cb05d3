package trace

import (
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// policies returns the IPsec policies that block the flow's packets in one direction, or want them encrypted.
func (w *watch) policies(direction netlink.Dir) []netlink.XfrmPolicy {
	all, _ := w.kernel.XfrmPolicyList(netlink.FAMILY_V4)
	return slices.DeleteFunc(all, func(p netlink.XfrmPolicy) bool {
		here, there := p.Src, p.Dst
		if direction == netlink.XFRM_DIR_IN {
			here, there = there, here
		}
		return p.Dir != direction || p.Action != netlink.XFRM_POLICY_BLOCK && len(p.Tmpls) == 0 || !slices.ContainsFunc(w.legs, func(l leg) bool {
			return covers(here, l.from) && covers(there, l.to) && (p.Proto == 0 || uint8(p.Proto) == l.protocol) &&
				(p.DstPort+p.SrcPort == 0 || p.DstPort == int(l.port) || p.SrcPort == int(l.port))
		})
	})
}

// protected reports whether the packets may leave encrypted, where the flow's own filter does not know them.
func (w *watch) protected() bool {
	return slices.ContainsFunc(w.policies(netlink.XFRM_DIR_OUT), func(p netlink.XfrmPolicy) bool { return p.Action != netlink.XFRM_POLICY_BLOCK })
}

// ipsecFilters pass what IPsec sends, to anyone.
func ipsecFilters() []filter {
	const natTraversal = 4500
	return []filter{
		ipPackets(leaving, unix.IPPROTO_ESP), ipPackets(leaving, unix.IPPROTO_AH),
		append(ipPackets(leaving, unix.IPPROTO_UDP), equals(field(sourcePortAt, 2), natTraversal)),
	}
}

func xfrmOut(w *watch) (by, fix string) { return w.xfrm(netlink.XFRM_DIR_OUT) }

func xfrmIn(w *watch) (by, fix string) { return w.xfrm(netlink.XFRM_DIR_IN) }

func (w *watch) xfrm(direction netlink.Dir) (by, fix string) {
	if len(w.policies(direction)) > 0 {
		return "an IPsec policy", "see ip xfrm policy"
	}
	return "", ""
}
