package cloud

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// The protocols that an audit tells apart.
const (
	AnyProtocol = "all"
	TCP         = "tcp"
	UDP         = "udp"
	ICMP        = "icmp"
)

// Traffic is a protocol with an inclusive range of destination ports. A
// protocol that has no ports has the whole range.
type Traffic struct {
	Protocol string
	First    uint16
	Last     uint16
}

// Port returns the traffic to one port.
func Port(protocol string, number uint16) Traffic { return Traffic{protocol, number, number} }

// Whole returns all traffic of a protocol, which is given as any cloud spells it.
func Whole(protocol string) Traffic {
	switch protocol = strings.ToLower(protocol); protocol {
	case "", "-1", "0", "any":
		protocol = AnyProtocol
	case "1":
		protocol = ICMP
	case "6":
		protocol = TCP
	case "17":
		protocol = UDP
	// Clouds agree on the numbers of these, and not on their names.
	case "ipip":
		protocol = "4"
	case "gre":
		protocol = "47"
	case "esp", "ipsec":
		protocol = "50"
	}
	return Traffic{Protocol: protocol, Last: math.MaxUint16}
}

// Between returns a protocol's traffic to a range of ports, which is ignored if it has none.
func Between(protocol string, first, last int) Traffic {
	traffic := Whole(protocol)
	if traffic.HasPorts() {
		traffic.First, traffic.Last = uint16(min(max(first, 0), math.MaxUint16)), uint16(min(max(last, 0), math.MaxUint16))
	}
	return traffic
}

// ParsePorts reads ports such as "22", "1-9" and "1:9". With none, it gives the whole protocol.
func ParsePorts(protocol string, ports ...string) ([]Traffic, error) {
	if len(ports) == 0 {
		return []Traffic{Whole(protocol)}, nil
	}
	all := make([]Traffic, len(ports))
	for i, text := range ports {
		from, to, isRange := strings.Cut(strings.Replace(text, ":", "-", 1), "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
		if firstErr != nil || lastErr != nil || first > last {
			return nil, fmt.Errorf("%q is no port or range of ports", text)
		}
		all[i] = Between(protocol, int(first), int(last))
	}
	return all, nil
}

// HasPorts reports whether the protocol has ports.
func (t Traffic) HasPorts() bool { return t.Protocol == TCP || t.Protocol == UDP }

// Limited reports whether only some of the protocol's ports are meant.
func (t Traffic) Limited() bool { return t.HasPorts() && (t.First > 1 || t.Last < math.MaxUint16) }

// Ports returns "22", or the first and the last port around a separator.
func (t Traffic) Ports(separator string) string {
	if t.First == t.Last {
		return strconv.Itoa(int(t.First))
	}
	return fmt.Sprintf("%d%s%d", t.First, separator, t.Last)
}

func (t Traffic) String() string {
	if _, err := strconv.Atoi(t.Protocol); err == nil {
		return "protocol " + t.Protocol
	}
	if !t.Limited() {
		return t.Protocol
	}
	return t.Ports("-") + "/" + t.Protocol
}

// Overlaps reports whether some packet is of both kinds.
func (t Traffic) Overlaps(other Traffic) bool {
	return t.First <= other.Last && other.First <= t.Last &&
		(t.Protocol == other.Protocol || t.Protocol == AnyProtocol || other.Protocol == AnyProtocol)
}

// Union returns the same traffic in order, with neighbouring ranges joined.
func Union(traffic []Traffic) []Traffic {
	var union []Traffic
	for _, next := range slices.SortedFunc(slices.Values(traffic), func(a, b Traffic) int {
		return cmp.Or(cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.First, b.First))
	}) {
		if end := len(union) - 1; end >= 0 && union[end].Protocol == next.Protocol && int(next.First) <= int(union[end].Last)+1 {
			union[end].Last = max(union[end].Last, next.Last)
		} else {
			union = append(union, next)
		}
	}
	return union
}

// Describe lists traffic for a person.
func Describe(traffic []Traffic) string {
	words := make([]string, len(traffic))
	for i, t := range traffic {
		words[i] = t.String()
	}
	return strings.Join(words, ", ")
}
