package firewall

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"

	"leadline/lib/base/reason"
)

// CodeTableOwned means that an nftables table drops the cluster's traffic, and
// that only the program that made it may change it.
const CodeTableOwned reason.Code = "firewall-table-owned"

// nativeChain is a chain of ours inside somebody's nftables table. An accept ends
// only its own base chain, so ours has to be inside each one that drops.
type nativeChain struct {
	name    string
	hook    hook
	permits []permit
}

func keepNative(conn *nftables.Conn, tables []*nftTable, own Own, written chainSet) (obstacle *reason.Reason, err error) {
	chains := []nativeChain{
		{name: own.chainName("input"), hook: input, permits: own.inputPermits()},
		{name: own.chainName("forward"), hook: forward},
	}
	opening := len(chains[0].permits) > 0
	if opening {
		chains[1].permits = own.forwardPermits()
	}
	var failures []error
	for _, t := range tables {
		concerned := slices.ContainsFunc(chains, func(c nativeChain) bool {
			return t.chain(c.name) != nil || opening && len(t.filters(c.hook)) > 0
		})
		if !concerned {
			continue
		}
		t.read(conn)
		if t.is(tableOwned) {
			if found := t.obstacle(only(chains[0].permits, t.sees)); found != nil {
				obstacle = found
			}
			continue
		}
		for _, chain := range chains {
			chain.permits = only(chain.permits, t.sees)
			if err := t.keep(conn, chain, written); err != nil {
				failures = append(failures, fmt.Errorf("cannot keep chain %s in nftables table %s: %w", chain.name, t, err))
			}
		}
	}
	return obstacle, errors.Join(failures...)
}

func (t *nftTable) chain(name string) *nftables.Chain {
	if at := slices.IndexFunc(t.chains, func(c *nftables.Chain) bool { return c.Name == name }); at >= 0 {
		return t.chains[at]
	}
	return nil
}

// filters returns the table's native base chains at a hook. Those of kube-proxy
// and of network policy are meant to apply to the cluster, and are left alone.
func (t *nftTable) filters(h hook) []*nftables.Chain {
	return slices.DeleteFunc(slices.Clone(t.chains), func(c *nftables.Chain) bool {
		return c.Hooknum == nil || c.Type != nftables.ChainTypeFilter || t.attach(c).hook != h ||
			t.isIptables(c.Name) || strings.HasPrefix(t.Name, "kube-") || t.Name == "calico"
	})
}

// mayDrop reports whether a base chain can do anything but accept.
func (t *nftTable) mayDrop(chain *nftables.Chain) bool {
	rules, readable := t.rules[chain.Name]
	return !readable || dropsByPolicy(chain) || slices.ContainsFunc(rules, func(r *nftables.Rule) bool {
		return !strings.HasPrefix(jumpTarget(r), chainPrefix) && slices.ContainsFunc(r.Exprs, func(e expr.Any) bool {
			switch e := e.(type) {
			case *expr.Verdict:
				return e.Kind != expr.VerdictAccept
			case *expr.Lookup:
				return e.IsDestRegSet
			case *expr.Reject, *expr.Target:
				return true
			}
			return false
		})
	})
}

// jumpTarget returns the chain of a rule that is a jump and nothing else.
func jumpTarget(r *nftables.Rule) string {
	if len(r.Exprs) == 1 {
		if verdict, ok := r.Exprs[0].(*expr.Verdict); ok && verdict.Kind == expr.VerdictJump {
			return verdict.Chain
		}
	}
	return ""
}

// keep makes all its changes in one transaction, which is empty when none is needed.
func (t *nftTable) keep(conn *nftables.Conn, want nativeChain, written chainSet) error {
	parents := t.filters(want.hook)
	for _, parent := range parents {
		if _, readable := t.rules[parent.Name]; !readable && len(want.permits) > 0 {
			// A jump that cannot be found again would be added at every pass.
			return fmt.Errorf("chain %s has a rule that cannot be read", parent.Name)
		}
	}
	needed := len(want.permits) > 0 && slices.ContainsFunc(parents, t.mayDrop)
	chain := t.chain(want.name)
	if needed && (chain == nil || !slices.EqualFunc(want.permits, t.rules[want.name], permit.made)) {
		written[want.name] = true
		chain = conn.AddChain(&nftables.Chain{Table: t.Table, Name: want.name})
		conn.FlushChain(chain)
		for _, p := range want.permits {
			comment := userdata.AppendString(nil, userdata.TypeComment, p.String())
			conn.AddRule(&nftables.Rule{Table: t.Table, Chain: chain, Exprs: p.exprs(t.Family), UserData: comment})
		}
	}
	var failures []error
	for _, parent := range parents {
		jumps := func(r *nftables.Rule) bool { return jumpTarget(r) == want.name }
		if needed && t.mayDrop(parent) && !slices.ContainsFunc(t.rules[parent.Name], jumps) {
			written[want.name] = true
		}
		failures = append(failures, t.placeJump(conn, parent, want.name, needed && t.mayDrop(parent)))
	}
	if !needed && chain != nil {
		conn.FlushChain(chain)
		conn.DelChain(chain)
	}
	return errors.Join(append(failures, conn.Flush())...)
}

// placeJump leaves one jump to name, with only other units' jumps above it, or none.
func (t *nftTable) placeJump(conn *nftables.Conn, parent *nftables.Chain, name string, needed bool) error {
	leading := true
	for _, r := range t.rules[parent.Name] {
		target := jumpTarget(r)
		leading = leading && strings.HasPrefix(target, chainPrefix)
		switch {
		case target != name:
		case needed && leading:
			needed = false
		default:
			if err := conn.DelRule(r); err != nil {
				return err
			}
		}
	}
	if needed {
		conn.InsertRule(&nftables.Rule{Table: t.Table, Chain: parent, Exprs: []expr.Any{&expr.Verdict{Kind: expr.VerdictJump, Chain: name}}})
	}
	return nil
}

// made reports whether keep made a rule for this permit.
func (p permit) made(r *nftables.Rule) bool {
	comment, _ := userdata.GetString(r.UserData, userdata.TypeComment)
	return comment == p.String()
}

func (p permit) exprs(table nftables.TableFamily) []expr.Any {
	const register = 1
	header := headerOf(p.family())
	var exprs []expr.Any
	require := func(value []byte, load ...expr.Any) {
		exprs = append(append(exprs, load...), &expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: value})
	}
	meta := func(key expr.MetaKey) expr.Any { return &expr.Meta{Key: key, Register: register} }
	network := func(offset int, prefix netip.Prefix) {
		if size := prefix.Addr().BitLen() / 8; prefix.Bits() > 0 {
			require(prefix.Addr().AsSlice(),
				&expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: uint32(offset), Len: uint32(size)},
				&expr.Bitwise{SourceRegister: register, DestRegister: register, Len: uint32(size),
					Mask: net.CIDRMask(prefix.Bits(), 8*size), Xor: make([]byte, size)})
		}
	}
	if table == nftables.TableFamilyINet {
		require([]byte{byte(tableFamily(p.family()))}, meta(expr.MetaKeyNFPROTO))
	}
	network(header.source, p.from)
	network(header.destination, p.to)
	if p.device != "" {
		require(device{name: p.device, known: true}.nameSpan().lo, meta(expr.MetaKeyIIFNAME))
	}
	if p.protocol != "" {
		require(protocolSpan(p.protocol).lo, meta(expr.MetaKeyL4PROTO))
	}
	port := &expr.Payload{DestRegister: register, Base: expr.PayloadBaseTransportHeader, Offset: offsetPort, Len: 2}
	if p.lastPort > p.port {
		exprs = append(exprs, port, &expr.Range{Op: expr.CmpOpEq, Register: register, FromData: portBytes(p.port), ToData: portBytes(p.lastPort)})
	} else if p.port != 0 {
		require(portBytes(p.port), port)
	}
	return append(exprs, &expr.Verdict{Kind: expr.VerdictAccept})
}

// obstacle says so when the table, which cannot be changed, blocks one of permits.
func (t *nftTable) obstacle(permits []permit) *reason.Reason {
	// Without the routes fewer verdicts are sure, and none is wrong.
	topology, _ := loadTopology()
	rules := Rules{bases: t.bases(nil), net: topology}
	for _, p := range permits {
		verdict := rules.Judge(Packet{Protocol: p.protocol, From: p.from.Addr(), Port: p.port, Interface: p.device})
		if !verdict.Blocks {
			continue
		}
		fix := "open the cluster's ports in the program that made it"
		if verdict.Manager == "firewalld" {
			fix = "open the cluster's ports with firewall-cmd"
		}
		return reason.Blocked(CodeTableOwned, "nft table %s drops traffic and is locked by its owner", t).
			WithFix("%s", fix).WithDetail("%s blocks what this rule would accept: %s", verdict.Rule, p)
	}
	return nil
}
