package firewall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"leadline/lib/base/family"
)

// timeout bounds each exported call that reads or changes the firewall.
const timeout = 20 * time.Second

// Load reads the rules of iptables, in both of its back ends, and of nftables.
func Load(ctx context.Context) (*Rules, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	topology, err := loadTopology()
	if err != nil {
		return nil, err
	}
	rules := &Rules{net: topology}
	for _, f := range []family.Family{family.IPv4, family.IPv6} {
		if len(legacyTables(f)) == 0 {
			continue
		}
		saved, err := legacy.of(f).save(ctx)
		if f == family.IPv4 {
			if rules.bypass = earlyEnd(saved, legacy.label()); err != nil {
				return nil, err
			}
		}
		for _, t := range saved {
			rules.bases = append(rules.bases, t.bases(legacy.of(f).label(), f)...)
		}
	}
	err = withNFT(ctx, func(conn *nftables.Conn, tables []*nftTable) error {
		// What iptables cannot list, because it is missing or meets a native rule,
		// is read from the kernel like any other table.
		saved, _ := overNFT.save(ctx)
		saved6, _ := overNFT.of(family.IPv6).save(ctx)
		rules.bypass = cmp.Or(rules.bypass, asleep(tables), earlyEnd(saved, overNFT.label()))
		for _, t := range tables {
			f := family.IPv4
			if !t.sees(f) {
				f = family.IPv6
			}
			rules.bases = append(rules.bases, loadTable(ctx, conn, t, family.Pick(f, saved, saved6), f)...)
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	return rules, nil
}

// loadTable takes a table's base chains from iptables where it listed them, since
// only it knows its own extensions, and the others from the kernel.
func loadTable(ctx context.Context, conn *nftables.Conn, t *nftTable, saved []savedTable, f family.Family) []base {
	var bases []base
	for _, s := range saved {
		if t.Family == tableFamily(f) && s.name == t.Name && !t.is(tableDormant) {
			bases = s.bases(overNFT.of(f).label(), f)
		}
	}
	listed := func(chain string) bool {
		return slices.ContainsFunc(bases, func(b base) bool { return b.chain == chain })
	}
	if !slices.ContainsFunc(t.chains, func(c *nftables.Chain) bool { return c.Hooknum != nil && !listed(c.Name) }) {
		return bases
	}
	t.read(conn)
	return append(bases, slices.DeleteFunc(t.bases(t.texts(ctx)), func(b base) bool { return listed(b.chain) })...)
}

func loadTopology() (topology, error) {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return topology{}, fmt.Errorf("cannot open netlink: %w", err)
	}
	defer handle.Close()
	if err := handle.SetSocketTimeout(timeout); err != nil {
		return topology{}, fmt.Errorf("cannot set netlink's time-out: %w", err)
	}
	// A dump is interrupted when a pod comes or goes, and is still good for the rest.
	links, err := handle.LinkList()
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return topology{}, fmt.Errorf("cannot list interfaces: %w", err)
	}
	routes, err := handle.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return topology{}, fmt.Errorf("cannot list routes: %w", err)
	}
	t := topology{indexes: map[string]int{}}
	names := map[int]string{}
	for _, link := range links {
		t.indexes[link.Attrs().Name], names[link.Attrs().Index] = link.Attrs().Index, link.Attrs().Name
	}
	for _, r := range routes {
		prefix, _ := netipx.FromStdIPNet(r.Dst) // The library gives a default route as a /0.
		switch {
		case r.Type == unix.RTN_LOCAL && r.Table == unix.RT_TABLE_LOCAL:
			t.local = append(t.local, prefix)
		case r.Type == unix.RTN_UNICAST:
			t.routes = append(t.routes, route{prefix: prefix, device: names[r.LinkIndex], byPolicy: r.Table != unix.RT_TABLE_MAIN})
		}
	}
	return t, nil
}
