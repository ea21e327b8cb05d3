package flannel

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"

	"leadline/lib/base/repair"
	"leadline/lib/machine/podnet"
)

// Inspect implements podnet.Network. What cannot be written comes last, so that it hides nothing else.
func (Network) Inspect(c podnet.Config, own podnet.Lease, others []podnet.Lease) (*podnet.Damage, error) {
	device, mtu, err := underlay(c)
	if err != nil {
		return nil, err
	}
	tunnels, err := inspectTunnels(c, device, mtu-overhead, own, others)
	if tunnels != nil || err != nil {
		return tunnels, err
	}
	return cmp.Or(inspectBridge(own.Subnet, mtu-overhead), inspectForwarding(c.Paths), inspectConfig(c, own.Subnet, mtu-overhead)), nil
}

// damaged returns the damage of a device, which takes a new Start unless it is given a Mend.
func damaged(device, format string, args ...any) *podnet.Damage {
	return &podnet.Damage{Kind: repair.Device, Subject: device, Text: device + " " + fmt.Sprintf(format, args...)}
}

func addrOf(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

func prefixOf(n *net.IPNet) netip.Prefix {
	if n == nil {
		return netip.Prefix{}
	}
	bits, _ := n.Mask.Size()
	return netip.PrefixFrom(addrOf(n.IP), bits)
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}
