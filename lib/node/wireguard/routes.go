package wireguard

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"leadline/lib/base/family"
	"leadline/lib/machine/host"
	"leadline/lib/machine/podnet"
	"leadline/lib/node/flannel"
)

// WireGuard's routes have a table of their own, so that one rule moves all pods' packets to it or back.
// Under them lies a route that refuses the packets: while the device is away, none leaves in clear text.
const (
	table = host.OwnTable
	// The rules for probes that keep to one device come before the one for all packets.
	pinnedPriority, steerPriority = table, table + 1
	deviceMetric, refusalMetric   = 1, 1000
)

// rules returns those that are wanted in one family.
func rules(c podnet.Config, f family.Family) (wanted []netlink.Rule) {
	add := func(priority, table int, device string, to netip.Prefix) {
		rule := netlink.NewRule()
		rule.Family, rule.Priority, rule.Table, rule.OifName = f.AF(), priority, table, device
		if to.IsValid() {
			rule.Dst = netipx.PrefixIPNet(to)
		}
		wanted = append(wanted, *rule)
	}
	if c.Tunnels.Moving() {
		add(pinnedPriority, table, device, netip.Prefix{})
		add(pinnedPriority, unix.RT_TABLE_MAIN, flannel.Tunnel{}.Lane(c, f).Device, netip.Prefix{})
	}
	if c.Tunnels.InUse() == podnet.WireGuard {
		add(steerPriority, table, "", c.Range(f))
	}
	return wanted
}

// ruleChanges returns the wanted rules that the kernel lacks, and ours that it has and are not wanted.
func ruleChanges(f family.Family, wanted []netlink.Rule) (missing, surplus []netlink.Rule, err error) {
	have, err := netlink.RuleList(f.AF())
	among := func(rules []netlink.Rule) func(netlink.Rule) bool {
		return func(a netlink.Rule) bool {
			return slices.ContainsFunc(rules, func(b netlink.Rule) bool {
				return a.Priority == b.Priority && a.Table == b.Table && a.OifName == b.OifName && podnet.PrefixOf(a.Dst) == podnet.PrefixOf(b.Dst)
			})
		}
	}
	have = slices.DeleteFunc(have, func(r netlink.Rule) bool {
		return r.Table != table && (r.Priority != pinnedPriority || r.OifName == "")
	})
	return slices.DeleteFunc(slices.Clone(wanted), among(have)), slices.DeleteFunc(slices.Clone(have), among(wanted)), err
}

func keepRules(f family.Family, wanted []netlink.Rule) error {
	missing, surplus, err := ruleChanges(f, wanted)
	for _, rule := range missing {
		err = errors.Join(err, netlink.RuleAdd(&rule))
	}
	for _, rule := range surplus {
		rule.Family = f.AF()
		err = errors.Join(err, netlink.RuleDel(&rule))
	}
	return err
}

// steer has the pods' packets take the tunnel that is in use.
func steer(c podnet.Config) (err error) {
	for _, f := range c.Families() {
		refusal := &netlink.Route{Table: table, Type: unix.RTN_UNREACHABLE, Dst: netipx.PrefixIPNet(c.Range(f)), Priority: refusalMetric}
		err = errors.Join(err, netlink.RouteReplace(refusal), keepRules(f, rules(c, f)))
	}
	if err != nil {
		return fmt.Errorf("cannot route the pods' packets: %w", err)
	}
	return nil
}

func ownRoutes(f family.Family) ([]netlink.Route, error) {
	return netlink.RouteListFiltered(f.AF(), &netlink.Route{Table: table}, netlink.RT_FILTER_TABLE)
}

func unsteer() error {
	var failures []error
	for _, f := range []family.Family{family.IPv4, family.IPv6} {
		routes, err := ownRoutes(f)
		if err != nil || len(routes) == 0 && f == family.IPv6 {
			continue // The kernel may have no IPv6 at all.
		}
		failures = append(failures, keepRules(f, nil))
		for _, route := range routes {
			failures = append(failures, netlink.RouteDel(&netlink.Route{Table: table, Type: route.Type, Dst: route.Dst, Priority: route.Priority, Scope: netlink.SCOPE_NOWHERE}))
		}
	}
	return errors.Join(failures...)
}

// raise gives the device its size, its addresses and its routes.
func raise(link netlink.Link, c podnet.Config, own podnet.Subnets) error {
	_, mtu, err := c.Underlay()
	if err != nil {
		return err
	}
	if err := errors.Join(netlink.LinkSetMTU(link, mtu-overhead), netlink.LinkSetUp(link)); err != nil {
		return err
	}
	for _, f := range c.Families() {
		// The same address as on flannel's device, so that connections outlive a move.
		addr := own[f].Addr()
		routes, _ := ownRoutes(f)
		for _, route := range routes {
			if route.Type == unix.RTN_THROW && podnet.PrefixOf(route.Dst) != own[f] {
				err = errors.Join(err, netlink.RouteDel(&netlink.Route{Table: table, Type: route.Type, Dst: route.Dst, Priority: route.Priority, Scope: netlink.SCOPE_NOWHERE}))
			}
		}
		addrs, _ := netlink.AddrList(link, f.AF())
		for _, old := range addrs {
			if held := family.Addr(old.IP); held != addr && c.Range(f).Contains(held) {
				err = errors.Join(err, netlink.AddrDel(link, &old))
			}
		}
		err = errors.Join(err,
			netlink.AddrReplace(link, &netlink.Addr{IPNet: netipx.AddrIPNet(addr), Flags: family.Pick(f, 0, unix.IFA_F_NODAD)}),
			netlink.RouteReplace(&netlink.Route{Table: table, Type: unix.RTN_THROW, Dst: netipx.PrefixIPNet(own[f])}),
			netlink.RouteReplace(&netlink.Route{Table: table, LinkIndex: link.Attrs().Index, Dst: netipx.PrefixIPNet(c.Range(f)), Src: addr.AsSlice(), Priority: deviceMetric}))
	}
	return err
}
