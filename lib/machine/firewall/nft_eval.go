package firewall

import (
	"bytes"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"leadline/lib/base/family"
)

// The kernel's data registers are 64 bytes, addressed in steps of 16 or of 4.
const (
	registerBytes = 64
	wordBytes     = 4
)

// nftRun is one rule of nftables being run on what is known of a packet.
type nftRun struct {
	*flow
	sets      map[string]nftSet
	registers span
	matches   truth
}

func runNFT(exprs []expr.Any, sets map[string]nftSet, f *flow) (truth, action) {
	run := nftRun{flow: f, sets: sets, registers: anything(registerBytes), matches: yes}
	for _, e := range exprs {
		act := run.step(e)
		if run.matches == no || act.kind != proceed {
			return run.matches, act
		}
	}
	return run.matches, action{}
}

func (r *nftRun) step(e expr.Any) action {
	switch e := e.(type) {
	case *expr.Payload:
		if e.OperationType == expr.PayloadWrite {
			return action{kind: translate}
		}
		r.store(e.DestRegister, r.payload(e.Base, int(e.Offset), int(e.Len)))
	case *expr.Meta:
		if !e.SourceRegister {
			r.store(e.Register, r.meta(e.Key))
		} else if e.Key == expr.MetaKeyMARK {
			r.marked = true
		}
	case *expr.Ct:
		// A statement that sets a value has no register to load it into.
		if e.Register != 0 && !e.SourceRegister {
			r.store(e.Register, r.conntrack(e.Key))
		} else if e.Key == expr.CtKeyMARK {
			r.marked = true
		}
	case *expr.Fib:
		r.store(e.Register, r.fib(e))
	case *expr.Immediate:
		r.store(e.Register, exactly(e.Data...))
	case *expr.Bitwise:
		r.store(e.DestRegister, bitwise(r.load(e.SourceRegister, int(e.Len)), e.Mask, e.Xor))
	case *expr.Cmp:
		value := r.load(e.Register, len(e.Data))
		r.test(compare(value, e.Op, e.Data))
		if e.Op == expr.CmpOpGte {
			r.store(e.Register, value) // The lower end of a range; the upper one follows.
		}
	case *expr.Range:
		r.test(r.load(e.Register, len(e.FromData)).within(e.FromData, e.ToData).negatedIf(e.Op == expr.CmpOpNeq))
	case *expr.Lookup:
		return r.lookup(e)
	case *expr.Notrack:
		r.exempt = true
	case *expr.Counter, *expr.Log, *expr.FlowOffload:
	case *expr.Objref:
		if e.Type != unix.NFT_OBJECT_COUNTER && e.Type != unix.NFT_OBJECT_CT_HELPER {
			r.test(maybe)
		}
	case *expr.Dynset:
		if len(e.Exprs) > 0 {
			r.test(maybe)
		}
	case *expr.Match:
		if e.Name != "comment" {
			r.test(maybe)
		}
	case *expr.Verdict:
		return verdictAction(e.Kind, e.Chain)
	case *expr.Reject:
		return action{kind: reject}
	case *expr.Target:
		return applyTarget(e.Name, true, r.flow)
	case *expr.Masq:
		return action{kind: accept}
	case *expr.Redir:
		return action{kind: translate}
	case *expr.NAT:
		if e.Type == expr.NATTypeSourceNAT {
			return action{kind: accept}
		}
		return action{kind: translate}
	case *expr.Queue, *expr.SynProxy:
		return action{kind: opaque}
	case *expr.Exthdr, *expr.Hash, *expr.Numgen:
		r.registers = anything(registerBytes)
	default:
		// Limits, quotas and the like end the rule for some packets.
		r.test(maybe)
	}
	return action{}
}

func verdictAction(kind expr.VerdictKind, chain string) action {
	kinds := map[expr.VerdictKind]actionKind{
		expr.VerdictAccept: accept, expr.VerdictDrop: drop, expr.VerdictContinue: proceed,
		expr.VerdictJump: jump, expr.VerdictGoto: goTo, expr.VerdictReturn: back,
	}
	if known, ok := kinds[kind]; ok {
		return action{kind: known, chain: chain}
	}
	return action{kind: opaque}
}

// test records a condition, and forgets the registers: the library leaves out
// expressions that it does not know, and what they load must not look known.
func (r *nftRun) test(result truth) {
	r.matches = min(r.matches, result)
	r.registers = anything(registerBytes)
}

func registerOffset(register uint32) int {
	if register >= unix.NFT_REG32_00 {
		return int(register-unix.NFT_REG32_00) * wordBytes
	}
	return (int(register) - unix.NFT_REG_1) * unix.NFT_REG_SIZE
}

func (r *nftRun) load(register uint32, size int) span {
	return r.registers.field(registerOffset(register), size)
}

// store pads a value to whole words with zeros, as the kernel does.
func (r *nftRun) store(register uint32, value span) {
	at, padded := registerOffset(register), (len(value.lo)+wordBytes-1)/wordBytes*wordBytes
	if at >= 0 && at < registerBytes {
		r.registers.set(at, exactly(make([]byte, padded)...))
		r.registers.set(at, value)
	}
}

// field returns a copy of a part of s. What lies outside s is unknown.
func (s span) field(at, size int) span {
	part := anything(size)
	if at >= 0 && at+size <= len(s.lo) {
		part.set(0, s.slice(at, at+size))
	}
	return part
}

// Offsets in the header of IPv4, and in those of TCP and UDP.
const (
	offsetFragment = 6
	offsetPort     = 2
	offsetTCPFlags = 13
)

// ipHeader holds the offsets of a family's fields.
type ipHeader struct{ protocol, source, destination int }

func headerOf(f family.Family) ipHeader {
	return family.Pick(f, ipHeader{protocol: 9, source: 12, destination: 16}, ipHeader{protocol: 6, source: 8, destination: 24})
}

func (f *flow) payload(base expr.PayloadBase, offset, size int) span {
	header := anything(f.family.Header())
	switch at := headerOf(f.family); base {
	case expr.PayloadBaseNetworkHeader:
		if f.family == family.IPv4 {
			// Not a fragment; "don't fragment" may be set.
			header.set(offsetFragment, span{lo: []byte{0, 0}, hi: []byte{0x40, 0}})
		}
		header.set(at.protocol, protocolSpan(f.Protocol))
		header.set(at.source, f.addressSpan(f.From))
		header.set(at.destination, f.addressSpan(f.To))
	case expr.PayloadBaseTransportHeader:
		header.set(0, sourcePort())
		header.set(offsetPort, exactly(portBytes(f.Port)...))
		if f.Protocol == "tcp" {
			header.set(offsetTCPFlags, exactly(flagSYN))
		}
	}
	return header.field(offset, size)
}

func (f *flow) meta(key expr.MetaKey) span {
	switch key {
	case expr.MetaKeyNFPROTO:
		return exactly(byte(tableFamily(f.family)))
	case expr.MetaKeyPROTOCOL:
		return exactly(portBytes(family.Pick[uint16](f.family, unix.ETH_P_IP, unix.ETH_P_IPV6))...)
	case expr.MetaKeyL4PROTO:
		return protocolSpan(f.Protocol)
	case expr.MetaKeyIIFNAME:
		return f.in().nameSpan()
	case expr.MetaKeyOIFNAME:
		return f.out().nameSpan()
	case expr.MetaKeyIIF:
		return f.in().indexSpan(f.net)
	case expr.MetaKeyOIF:
		return f.out().indexSpan(f.net)
	case expr.MetaKeyPKTTYPE:
		return exactly(unix.PACKET_HOST)
	case expr.MetaKeyMARK:
		return f.mark()
	}
	return anything(unix.NFT_REG_SIZE)
}

func (f *flow) mark() span {
	if f.marked {
		return anything(wordBytes)
	}
	return hostOrder(0)
}

func (d device) nameSpan() span {
	if !d.known {
		return anything(unix.IFNAMSIZ)
	}
	name := make([]byte, unix.IFNAMSIZ)
	copy(name, d.name)
	return exactly(name...)
}

func (d device) indexSpan(net topology) span {
	index, exists := net.indexes[d.name]
	if !d.known || !exists && d.name != "" {
		return anything(wordBytes)
	}
	return hostOrder(uint32(index))
}

func (f *flow) conntrack(key expr.CtKey) span {
	switch {
	case f.isNew() != yes:
	case key == expr.CtKeySTATE:
		return hostOrder(stateNew)
	case key == expr.CtKeySTATUS:
		return hostOrder(0) // Not seen a reply, not confirmed, not translated.
	case key == expr.CtKeyDIRECTION:
		return exactly(0)
	case key == expr.CtKeyMARK:
		return f.mark()
	}
	return anything(unix.NFT_REG_SIZE)
}

func (f *flow) fib(e *expr.Fib) span {
	if kind, known := f.addressType(e.FlagSADDR); known && e.ResultADDRTYPE {
		return hostOrder(kind)
	}
	// A reverse path filter passes a packet that arrives where its source is routed.
	symmetric := f.in().known && f.in() == f.net.towards(f.From)
	switch {
	case !symmetric || !e.FlagSADDR || !e.ResultOIF:
		return anything(unix.NFT_REG_SIZE)
	case e.FlagPRESENT:
		return exactly(1)
	}
	return f.in().indexSpan(f.net)
}

// bitwise works out (value & mask) ^ xor. A shift comes with no mask.
func bitwise(value span, mask, xor []byte) span {
	result := anything(len(value.lo))
	if len(mask) != len(value.lo) || len(xor) != len(mask) {
		return result
	}
	for i := range mask {
		result.lo[i], result.hi[i] = 0xff, 0
		for b := int(value.lo[i]); b <= int(value.hi[i]); b++ {
			out := byte(b)&mask[i] ^ xor[i]
			result.lo[i], result.hi[i] = min(result.lo[i], out), max(result.hi[i], out)
		}
	}
	return result
}

func compare(value span, op expr.CmpOp, data []byte) truth {
	switch op {
	case expr.CmpOpEq, expr.CmpOpNeq:
		return value.within(data, data).negatedIf(op == expr.CmpOpNeq)
	case expr.CmpOpLte, expr.CmpOpGt:
		return value.within(make([]byte, len(data)), data).negatedIf(op == expr.CmpOpGt)
	}
	return value.within(data, bytes.Repeat([]byte{0xff}, len(data))).negatedIf(op == expr.CmpOpLt)
}
