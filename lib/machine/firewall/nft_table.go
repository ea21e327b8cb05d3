package firewall

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"leadline/lib/base/family"
)

// Flags of a table.
const (
	tableDormant = 1
	tableOwned   = 2
)

// nftTable is a table of nftables as the kernel lists it.
type nftTable struct {
	*nftables.Table
	chains []*nftables.Chain
	// rules and sets are filled by read, and lack what the library cannot decode.
	rules map[string][]*nftables.Rule
	sets  map[string]nftSet
}

// withNFT calls use with a connection that ends with ctx, and the tables that can
// see IP. On a kernel without nftables it does nothing.
func withNFT(ctx context.Context, use func(*nftables.Conn, []*nftTable) error) error {
	deadline, _ := ctx.Deadline()
	conn, err := nftables.New(nftables.AsLasting(),
		nftables.WithSockOptions(func(c *netlink.Conn) error { return c.SetDeadline(deadline) }))
	if err != nil {
		return unlessAbsent(err)
	}
	defer func() { _ = conn.CloseLasting() }() // Every answer has been read.
	listed, err := conn.ListTables()
	if err != nil {
		return unlessAbsent(err)
	}
	chains, err := conn.ListChains()
	if err != nil {
		return fmt.Errorf("cannot list nftables chains: %w", err)
	}
	var tables []*nftTable
	for _, t := range listed {
		if familyName(t.Family) != "" {
			tables = append(tables, &nftTable{Table: t, chains: slices.DeleteFunc(slices.Clone(chains), func(c *nftables.Chain) bool {
				return c.Table.Name != t.Name || c.Table.Family != t.Family
			})})
		}
	}
	return use(conn, tables)
}

func unlessAbsent(err error) error {
	if errors.Is(err, unix.EPROTONOSUPPORT) || errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINVAL) {
		return nil
	}
	return fmt.Errorf("cannot list nftables tables: %w", err)
}

// generation returns the number that the kernel raises with each change to nftables.
func generation(ctx context.Context) (uint32, error) {
	const familyHeader = 4
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	deadline, _ := ctx.Deadline()
	if err := conn.SetDeadline(deadline); err != nil {
		return 0, err
	}
	replies, err := conn.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.NFNL_SUBSYS_NFTABLES<<8 | unix.NFT_MSG_GETGEN, Flags: netlink.Request},
		Data:   make([]byte, familyHeader),
	})
	if err != nil {
		return 0, err
	}
	for _, reply := range replies {
		attributes, _ := netlink.UnmarshalAttributes(reply.Data[min(familyHeader, len(reply.Data)):])
		for _, a := range attributes {
			if a.Type == unix.NFTA_GEN_ID && len(a.Data) == wordBytes {
				return binary.BigEndian.Uint32(a.Data), nil
			}
		}
	}
	return 0, errors.New("cannot find the generation in the kernel's answer")
}

// familyName is empty for a family whose tables are not read.
func familyName(table nftables.TableFamily) string {
	return map[nftables.TableFamily]string{unix.NFPROTO_IPV4: "ip", unix.NFPROTO_IPV6: "ip6", unix.NFPROTO_INET: "inet", unix.NFPROTO_NETDEV: "netdev"}[table]
}

func tableFamily(f family.Family) nftables.TableFamily {
	return family.Pick(f, nftables.TableFamilyIPv4, nftables.TableFamilyIPv6)
}

// sees reports whether packets of a family pass through the table.
func (t *nftTable) sees(f family.Family) bool {
	return t.Family == tableFamily(f) || !t.ofOneFamily()
}

func (t *nftTable) ofOneFamily() bool {
	return t.Family == nftables.TableFamilyIPv4 || t.Family == nftables.TableFamilyIPv6
}

func (t *nftTable) String() string {
	return familyName(t.Family) + " " + t.Name
}

// is tests a flag in both byte orders: the library does not convert the kernel's.
func (t *nftTable) is(flag uint32) bool {
	return (t.Flags|bits.ReverseBytes32(t.Flags))&flag != 0
}

// isIptables reports whether chain is a built-in chain of iptables' nft back end.
func (t *nftTable) isIptables(chain string) bool {
	_, knownTable := tablePriority(t.Name)
	_, knownChain := builtinHook(chain)
	return t.ofOneFamily() && knownTable && knownChain
}

func (t *nftTable) read(conn *nftables.Conn) {
	t.rules, t.sets = map[string][]*nftables.Rule{}, map[string]nftSet{}
	for _, chain := range t.chains {
		if rules, err := conn.GetRules(t.Table, chain); err == nil {
			t.rules[chain.Name] = rules
		}
		for _, r := range t.rules[chain.Name] {
			for _, e := range r.Exprs {
				if lookup, ok := e.(*expr.Lookup); ok {
					t.readSet(conn, lookup.SetName)
				}
			}
		}
	}
}

func (t *nftTable) readSet(conn *nftables.Conn, name string) {
	if _, done := t.sets[name]; done {
		return
	}
	if set, err := conn.GetSetByName(t.Table, name); err == nil {
		if elements, err := conn.GetSetElements(set); err == nil {
			t.sets[name] = newSet(elements, set.Interval)
		}
	}
}

// bases compiles the table. texts holds its rules by handle, as nft prints them.
func (t *nftTable) bases(texts map[uint64]string) []base {
	var manager string
	if t.Name == "firewalld" {
		manager = t.Name
	}
	compiled := table{}
	var bases []base
	for _, chain := range t.chains {
		place := fmt.Sprintf("nft %s %s", t, chain.Name)
		pointer := fmt.Sprintf("nft -a list chain %s %s", t, chain.Name)
		rules, readable := t.rules[chain.Name]
		if !readable {
			compiled[chain.Name] = []rule{{
				origin: origin{name: ruleName(place, "(unreadable)"), text: "see " + pointer, manager: manager},
				apply:  func(*flow) (truth, action) { return maybe, action{kind: opaque} },
			}}
		}
		for _, r := range rules {
			handle := "handle " + strconv.FormatUint(r.Handle, 10)
			compiled[chain.Name] = append(compiled[chain.Name], rule{
				origin: origin{name: ruleName(place, handle), text: cmp.Or(texts[r.Handle], handle+" in "+pointer), manager: manager},
				apply:  func(f *flow) (truth, action) { return runNFT(r.Exprs, t.sets, f) },
			})
		}
		if chain.Hooknum == nil || t.is(tableDormant) {
			continue
		}
		b := t.attach(chain)
		b.table, b.sees = compiled, t.sees
		if dropsByPolicy(chain) {
			b.dropPolicy = &origin{name: ruleName(place, "policy drop"), text: place + " { policy drop; }", manager: manager}
		}
		bases = append(bases, b)
	}
	return bases
}

func dropsByPolicy(chain *nftables.Chain) bool {
	return chain.Policy != nil && *chain.Policy == nftables.ChainPolicyDrop
}

// attach places a base chain. Those of a device run before and after all others.
func (t *nftTable) attach(chain *nftables.Chain) base {
	netdev, h := t.Family == nftables.TableFamilyNetdev, hook(*chain.Hooknum)
	switch {
	case netdev && h == unix.NF_NETDEV_INGRESS, h > postrouting:
		return base{chain: chain.Name, hook: prerouting, priority: math.MinInt32, perDevice: true}
	case netdev:
		return base{chain: chain.Name, hook: postrouting, priority: math.MaxInt32, perDevice: true}
	}
	return base{chain: chain.Name, hook: h, priority: int32(*chain.Priority)}
}

// texts asks nft, where it is installed, how it prints the table's rules.
func (t *nftTable) texts(ctx context.Context) map[uint64]string {
	listing, _ := run(ctx, "", "nft", "--handle", "--terse", "list", "table", familyName(t.Family), t.Name)
	texts := map[uint64]string{}
	for line := range strings.Lines(listing) {
		text, number, _ := strings.Cut(strings.TrimSpace(line), " # handle ")
		if handle, err := strconv.ParseUint(number, 10, 64); err == nil {
			texts[handle] = text
		}
	}
	return texts
}
