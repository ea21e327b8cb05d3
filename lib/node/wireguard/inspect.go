package wireguard

import (
	"errors"
	"net"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"leadline/lib/base/family"
	"leadline/lib/base/repair"
	"leadline/lib/machine/podnet"
)

// Inspect implements podnet.Tunnel.
func (Tunnel) Inspect(c podnet.Config, own podnet.Leases, others []podnet.Leases) (damage *podnet.Damage, err error) {
	link, err := netlink.LinkByName(device)
	if _, gone := errors.AsType[netlink.LinkNotFoundError](err); gone {
		return podnet.Damaged(device, "was deleted"), nil
	}
	_, mtu, underlayErr := c.Underlay()
	switch {
	case err != nil || underlayErr != nil:
		return nil, errors.Join(err, underlayErr)
	case link.Attrs().Flags&net.FlagUp == 0:
		return podnet.Damaged(device, "was down"), nil
	case link.Attrs().MTU != mtu-overhead:
		return podnet.Damaged(device, "had MTU %d, not %d", link.Attrs().MTU, mtu-overhead), nil
	}
	for _, f := range c.Families() {
		if damage, err := inspectRoutes(c, f, link, own[f]); damage != nil || err != nil {
			return damage, err
		}
	}
	err = withDevice(func(_ *wgctrl.Client, have *wgtypes.Device) error {
		switch said := own[family.IPv4]; {
		case have.ListenPort != int(c.Tunnels.WireGuardPort):
			damage = podnet.Damaged(device, "had another port")
		case said.ID != have.PublicKey.String() || said.Addr != c.Addr || said.Port != c.Tunnels.WireGuardPort:
			damage = &podnet.Damage{Kind: repair.Object, Subject: "WireGuard's key", Text: "WireGuard's key or address was not the one on the Node"}
		case len(changes(have.Peers, peersOf(have.PrivateKey, others))) > 0:
			damage = podnet.Damaged(device, "lacked a peer, or had a wrong one")
		}
		return nil
	})
	return damage, err
}

func inspectRoutes(c podnet.Config, f family.Family, link netlink.Link, own podnet.Lease) (*podnet.Damage, error) {
	addrs, addrsErr := netlink.AddrList(link, f.AF())
	routes, routesErr := ownRoutes(f)
	missing, surplus, rulesErr := ruleChanges(f, rules(c, f))
	has := func(kind int) bool {
		return slices.ContainsFunc(routes, func(r netlink.Route) bool {
			return r.Type == kind && (kind != unix.RTN_UNICAST || r.LinkIndex == link.Attrs().Index)
		})
	}
	switch err := errors.Join(addrsErr, routesErr, rulesErr); {
	case err != nil:
		return nil, err
	case !podnet.HasAddress(addrs, family.Host(own.Subnet.Addr())):
		return podnet.Damaged(device, "had lost its %s address", f), nil
	case !has(unix.RTN_UNICAST) || !has(unix.RTN_THROW) || !has(unix.RTN_UNREACHABLE):
		return podnet.Damaged(device, "had lost an %s route in table %d", f, table), nil
	case len(missing)+len(surplus) > 0:
		return podnet.Damaged(device, "had lost its %s routing rule", f), nil
	}
	return nil, nil
}
