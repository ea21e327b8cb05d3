package cloud

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"slices"

	"go4.org/netipx"
)

// Span is an inclusive range of IPv4 addresses.
type Span struct{ First, Last uint32 }

// SpanFrom returns count addresses from first on, which must be IPv4.
func SpanFrom(first netip.Addr, count uint64) Span {
	start := binary.BigEndian.Uint32(first.AsSlice())
	return Span{First: start, Last: uint32(min(uint64(start)+max(count, 1)-1, math.MaxUint32))}
}

// ParseSpans reads addresses and CIDR ranges, and leaves out those of IPv6.
func ParseSpans(ranges ...string) ([]Span, error) {
	var spans []Span
	for _, text := range ranges {
		prefix, err := netip.ParsePrefix(text)
		if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
			prefix, err = netip.PrefixFrom(addr, addr.BitLen()), nil
		}
		if err != nil {
			return nil, fmt.Errorf("%q is no address or range of addresses", text)
		}
		if prefix.Addr().Is4() {
			spans = append(spans, SpanFrom(prefix.Masked().Addr(), 1<<(32-prefix.Bits())))
		}
	}
	return spans, nil
}

// Addr returns the span's first address.
func (s Span) Addr() netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, s.First)))
}

func (s Span) lastAddr() netip.Addr { return Span{First: s.Last}.Addr() }

// Contains reports whether all of another span is within this one.
func (s Span) Contains(other Span) bool { return s.First <= other.First && other.Last <= s.Last }

// Join returns the same addresses in order, with neighbouring spans joined.
func Join(spans []Span) []Span {
	var joined []Span
	for _, next := range slices.SortedFunc(slices.Values(spans), func(a, b Span) int { return cmp.Compare(a.First, b.First) }) {
		if end := len(joined) - 1; end >= 0 && uint64(next.First) <= uint64(joined[end].Last)+1 {
			joined[end].Last = max(joined[end].Last, next.Last)
		} else {
			joined = append(joined, next)
		}
	}
	return joined
}

// CIDRs writes spans as CIDR ranges.
func CIDRs(spans []Span) []string {
	var ranges []string
	for _, span := range spans {
		for _, prefix := range netipx.IPRangeFrom(span.Addr(), span.lastAddr()).Prefixes() {
			ranges = append(ranges, prefix.String())
		}
	}
	return ranges
}

func (s Span) String() string {
	if s.First == s.Last {
		return s.Addr().String()
	}
	return s.Addr().String() + "-" + s.lastAddr().String()
}
