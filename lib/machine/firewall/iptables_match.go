package firewall

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func (r savedRule) apply(f *flow, chains table) (truth, action) {
	matches := yes
	for _, o := range r.matches {
		if matches = min(matches, o.matches(f).negatedIf(o.negated)); matches == no {
			return no, action{}
		}
	}
	if _, isChain := chains[r.target]; !isChain {
		return matches, applyTarget(r.target, strings.Contains(r.text, "--notrack"), f)
	}
	if r.isGoto {
		return matches, action{kind: goTo, chain: r.target}
	}
	return matches, action{kind: jump, chain: r.target}
}

// applyTarget returns what a target does, and notes how it changes the packet.
func applyTarget(target string, notrack bool, f *flow) action {
	switch target {
	case "ACCEPT", "MASQUERADE", "SNAT":
		return action{kind: accept}
	case "DROP":
		return action{kind: drop}
	case "REJECT":
		return action{kind: reject}
	case "RETURN":
		return action{kind: back}
	case "DNAT", "REDIRECT", "NETMAP", "TPROXY":
		return action{kind: translate}
	case "MARK", "CONNMARK", "HMARK":
		f.marked = true
	case "CT", "NOTRACK":
		f.exempt = f.exempt || notrack || target == "NOTRACK"
	case "", "LOG", "NFLOG", "ULOG", "AUDIT", "TRACE", "TEE", "SET", "TCPMSS", "TCPOPTSTRIP", "CHECKSUM",
		"CLASSIFY", "DSCP", "TOS", "TTL", "ECN", "SECMARK", "CONNSECMARK", "RATEEST", "IDLETIMER":
	default:
		return action{kind: opaque}
	}
	return action{kind: proceed}
}

// matches evaluates the option without its negation.
func (o option) matches(f *flow) truth {
	value := strings.Join(o.values, " ")
	switch o.name {
	case "-m":
		return moduleMatches(value)
	case "-s":
		return inNetwork(f.From, value)
	case "-d":
		return inNetwork(f.To, value)
	case "-i":
		return f.in().matches(value)
	case "-o":
		return f.out().matches(value)
	case "-p":
		return isProtocol(protocolSpan(f.Protocol), value)
	case "-f":
		return no
	}
	destination := exactly(portBytes(f.Port)...)
	switch o.module + " " + o.name {
	case "comment --comment", "nfacct --nfacct-name":
		return yes
	case "tcp --dport", "udp --dport", "multiport --dports":
		return inPorts(destination, value)
	case "tcp --sport", "udp --sport", "multiport --sports":
		return inPorts(sourcePort(), value)
	case "multiport --ports":
		return max(inPorts(destination, value), inPorts(sourcePort(), value))
	case "tcp --tcp-flags":
		return isSYN(value)
	case "conntrack --ctstate", "state --state":
		return inStates(f, strings.Split(value, ","))
	case "addrtype --src-type", "addrtype --dst-type":
		return hasAddressType(f, o.name == "--src-type", value)
	case "iprange --src-range":
		return f.inRange(f.From, value)
	case "iprange --dst-range":
		return f.inRange(f.To, value)
	case "conntrack --ctorigdst":
		return min(f.isNew(), inNetwork(f.To, value))
	case "mark --mark", "connmark --mark":
		return hasMark(f, value)
	case "pkttype --pkt-type":
		return truthOf(value == "unicast")
	}
	return maybe
}

// moduleMatches is yes for a module whose options say all that it asks for.
func moduleMatches(module string) truth {
	switch module {
	case "tcp", "udp", "multiport", "comment", "nfacct", "conntrack", "state", "addrtype", "iprange", "mark", "connmark", "pkttype":
		return yes
	case "rt", "frag", "ah":
		return no // A new flow's packet has none of IPv6's further headers.
	}
	return maybe
}

func (d device) matches(pattern string) truth {
	if !d.known {
		return maybe
	}
	stem, isPrefix := strings.CutSuffix(pattern, "+")
	return truthOf(d.name == stem || isPrefix && strings.HasPrefix(d.name, stem))
}

func isProtocol(protocol span, name string) truth {
	number, known := protocolNumber(name)
	switch {
	case name == "all" || name == "0":
		return yes
	case !known:
		number = unix.IPPROTO_RAW // Any other protocol will do.
	}
	return protocol.within([]byte{number}, []byte{number})
}

func inNetwork(addr netip.Addr, network string) truth {
	if !strings.Contains(network, "/") {
		network += "/" + strconv.Itoa(addr.BitLen())
	}
	prefix, err := netip.ParsePrefix(network)
	if err != nil || !addr.IsValid() {
		return maybe
	}
	return truthOf(prefix.Contains(addr))
}

func (f *flow) inRange(addr netip.Addr, text string) truth {
	from, to, _ := strings.Cut(text, "-")
	first, badFirst := netip.ParseAddr(from)
	last, badLast := netip.ParseAddr(cmp.Or(to, from))
	if badFirst != nil || badLast != nil {
		return maybe
	}
	return f.addressSpan(addr).within(first.AsSlice(), last.AsSlice())
}

// inPorts reads a list such as "22,8000:8999".
func inPorts(port span, list string) truth {
	found := no
	for item := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(item, ":")
		first, badFirst := strconv.ParseUint(from, 10, 16)
		last, badLast := strconv.ParseUint(cmp.Or(to, from), 10, 16)
		if badFirst != nil || badLast != nil {
			return maybe
		}
		found = max(found, port.within(portBytes(uint16(first)), portBytes(uint16(last))))
	}
	return found
}

// isSYN evaluates "FLAGS-TO-LOOK-AT FLAGS-THAT-ARE-SET" for a bare SYN.
func isSYN(value string) truth {
	examined, set, _ := strings.Cut(value, " ")
	if examined == "ALL" || slices.Contains(strings.Split(examined, ","), "SYN") {
		return truthOf(set == "SYN")
	}
	return truthOf(set == "NONE")
}

func inStates(f *flow, states []string) truth {
	found := no
	if slices.Contains(states, "NEW") {
		found = f.isNew()
	}
	if slices.Contains(states, "UNTRACKED") || f.untracked && slices.Contains(states, "INVALID") {
		found = max(found, f.isNew().negatedIf(true))
	}
	return found
}

func hasAddressType(f *flow, source bool, list string) truth {
	kind, known := f.addressType(source)
	if !known {
		return maybe
	}
	name := map[uint32]string{unix.RTN_LOCAL: "LOCAL", unix.RTN_UNICAST: "UNICAST", unix.RTN_MULTICAST: "MULTICAST"}[kind]
	return truthOf(slices.Contains(strings.Split(list, ","), name))
}

// hasMark evaluates "VALUE/MASK". The mark is unset until a rule may have set it.
func hasMark(f *flow, value string) truth {
	value, _, _ = strings.Cut(value, "/")
	wanted, err := strconv.ParseUint(value, 0, 32)
	if err != nil || f.marked {
		return maybe
	}
	return truthOf(wanted == 0)
}
