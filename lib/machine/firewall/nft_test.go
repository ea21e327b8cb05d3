package firewall

import (
	"net/netip"
	"testing"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"leadline/lib/base/family"
)

func TestNFTExpressions(t *testing.T) {
	port := &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: offsetPort, Len: 2}
	is := func(op expr.CmpOp, port uint16) expr.Any {
		return &expr.Cmp{Op: op, Register: 1, Data: portBytes(port)}
	}
	in := func(set string) expr.Any { return &expr.Lookup{SourceRegister: 1, SetName: set} }
	interval := func(first, after uint16) nftSet {
		return newSet([]nftables.SetElement{{Key: portBytes(after), IntervalEnd: true}, {Key: portBytes(first)}}, true)
	}
	sets := map[string]nftSet{
		"up to": interval(6000, 6444), "below": interval(6000, 6443),
		"pairs": newSet([]nftables.SetElement{{Key: []byte{192, 0, 2, 0, 0, 1, 0, 0}, KeyEnd: []byte{192, 0, 2, 255, 0, 99, 0, 0}}}, true),
	}
	for name, c := range map[string]struct {
		exprs []expr.Any
		want  truth
	}{
		"equal":               {[]expr.Any{port, is(expr.CmpOpEq, 6443)}, yes},
		"greater":             {[]expr.Any{port, is(expr.CmpOpGt, 6443)}, no},
		"range":               {[]expr.Any{port, is(expr.CmpOpGte, 6443), is(expr.CmpOpLte, 6443)}, yes},
		"end of an interval":  {[]expr.Any{port, in("up to")}, yes},
		"past an interval":    {[]expr.Any{port, in("below")}, no},
		"set that is unread":  {[]expr.Any{port, in("other")}, maybe},
		"load that is unread": {[]expr.Any{port, is(expr.CmpOpEq, 6443), is(expr.CmpOpEq, 1)}, maybe},
		"limit":               {[]expr.Any{&expr.Limit{}}, maybe},
		"each field of a concatenation": {[]expr.Any{
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: uint32(headerOf(family.IPv4).source), Len: 4},
			&expr.Payload{DestRegister: unix.NFT_REG32_01, Base: expr.PayloadBaseTransportHeader, Offset: offsetPort, Len: 2}, in("pairs"),
		}, no},
	} {
		if got, _ := runNFT(c.exprs, sets, newFlow(apiPacket(), topology{})); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestNFTPolicyAndOpening(t *testing.T) {
	opening := permit{from: netip.MustParsePrefix("192.0.2.0/25"), device: "eth0", protocol: "tcp", port: 2379}
	filter := nftTable{
		Table:  &nftables.Table{Family: nftables.TableFamilyINet, Name: "filter"},
		chains: []*nftables.Chain{{Name: "input", Hooknum: nftables.ChainHookInput, Priority: nftables.ChainPriorityFilter, Policy: new(nftables.ChainPolicyDrop)}},
		rules:  map[string][]*nftables.Rule{"input": {{Exprs: opening.exprs(nftables.TableFamilyINet)}}},
	}
	rules, p := Rules{bases: filter.bases(nil)}, apiPacket()
	if got := rules.Judge(p); !got.Blocks || got.Rule != "nft inet filter input policy drop" {
		t.Errorf("a closed port: got %+v", got)
	}
	p.Port = opening.port
	if got := rules.Judge(p); stops(got) != no {
		t.Errorf("the open port: got %+v", got)
	}
	p.Interface = ""
	if got := rules.Judge(p); stops(got) != maybe {
		t.Errorf("an unknown interface: got %+v", got)
	}
}

func FuzzDecodeVerdict(f *testing.F) {
	f.Add([]byte{8, 0, 1, 0, 0xff, 0xff, 0xff, 0xfd, 6, 0, 2, 0, 'a', 0, 0, 0})
	f.Fuzz(func(t *testing.T, value []byte) {
		if got := decodeVerdict(value); got.chain != "" && got.kind != jump && got.kind != goTo {
			t.Errorf("got %+v", got)
		}
	})
}
