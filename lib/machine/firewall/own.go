package firewall

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"leadline/lib/base/family"
)

// chainPrefix starts the name of every chain that the charms own.
const chainPrefix = "LEADLINE-"

// Own is the rules that one unit keeps on its machine.
type Own struct {
	// Name keeps apart the chains of units that share a machine: "master", "etcd".
	Name string `json:"name"`
	// PodRange, if valid, is forwarded whatever FORWARD's policy is, and is
	// masqueraded when it leaves the range.
	PodRange netip.Prefix `json:"pod-range,omitzero"`
	// PodRange6 is the same for IPv6, whose chains are kept only if IPv6 is set.
	PodRange6 netip.Prefix `json:"pod-range6,omitzero"`
	IPv6      bool         `json:"ipv6,omitempty"`
	// ForwardOnly leaves masquerading to another's pod network.
	ForwardOnly bool `json:"forward-only,omitempty"`
	// Open is what the operator asked to let in. Only that request lets the
	// charm add chains to others' nftables tables, for Open and for PodRange.
	Open []Opening `json:"open,omitempty"`
	// ClampMSS, if above zero, limits the segments of connections to ClampPorts.
	ClampMSS   int      `json:"clamp-mss,omitempty"`
	ClampPorts []uint16 `json:"clamp-ports,omitempty"`
}

// Opening is traffic that is let in.
type Opening struct {
	// Protocol is "tcp", "udp", the number of one without ports, or empty for any.
	Protocol string `json:"protocol,omitempty"`
	// Port is zero for any. LastPort, if above it, makes a range of it.
	Port     uint16 `json:"port,omitempty"`
	LastPort uint16 `json:"last-port,omitempty"`
	// From lists the sources. With none, the opening is for everything that
	// arrives on Interface; with no Interface either, it opens nothing.
	From      []netip.Prefix `json:"from,omitempty"`
	Interface string         `json:"interface,omitempty"`
}

var (
	// iptables allows a chain's name 28 bytes.
	ownName       = regexp.MustCompile(`^[a-z0-9]{1,15}$`)
	interfaceName = regexp.MustCompile(`^(\w[\w.-]{0,14})?$`)
)

func (o Own) validate() error {
	switch {
	case !ownName.MatchString(o.Name):
		return errors.New("the name must be 1 to 15 lower-case letters and digits")
	case o.PodRange.IsValid() && (!o.PodRange.Addr().Is4() || o.PodRange.Bits() == 0):
		return fmt.Errorf("%s is not an IPv4 pod range", o.PodRange)
	}
	for _, open := range o.Open {
		_, named := strconv.ParseUint(cmp.Or(open.Protocol, "0"), 10, 8)
		if open.Protocol != "tcp" && open.Protocol != "udp" && (named != nil || open.Port != 0) {
			return fmt.Errorf("protocol %q is neither tcp nor udp", open.Protocol)
		}
		if !interfaceName.MatchString(open.Interface) {
			return fmt.Errorf("%q is not an interface's name", open.Interface)
		}
		for _, from := range open.From {
			if !from.IsValid() || from.Addr().Is6() && !o.IPv6 {
				return fmt.Errorf("%s is not an IPv4 range", from)
			}
		}
	}
	return nil
}

// permit is one rule that accepts. Zero fields match everything.
type permit struct {
	from, to       netip.Prefix
	device         string
	protocol       string
	port, lastPort uint16
}

func (p permit) family() family.Family { return family.Of(cmp.Or(p.from, p.to).Addr()) }

// only returns the permits for the families that a table or a program sees.
func only(permits []permit, sees func(family.Family) bool) []permit {
	return slices.DeleteFunc(slices.Clone(permits), func(p permit) bool { return !sees(p.family()) })
}

// String returns the rule exactly as iptables lists it, so that the two compare.
func (p permit) String() string {
	var words []string
	if p.from.Bits() > 0 {
		words = append(words, "-s", p.from.String())
	}
	if p.to.Bits() > 0 {
		words = append(words, "-d", p.to.String())
	}
	if p.device != "" {
		words = append(words, "-i", p.device)
	}
	if p.protocol != "" {
		words = append(words, "-p", p.protocol)
	}
	if p.lastPort > p.port {
		words = append(words, fmt.Sprintf("-m %s --dport %d:%d", p.protocol, p.port, p.lastPort))
	} else if p.port != 0 {
		words = append(words, fmt.Sprintf("-m %s --dport %d", p.protocol, p.port))
	}
	return strings.Join(append(words, "-j ACCEPT"), " ")
}

// inputPermits is sorted, so that the same openings in another order change nothing.
func (o Own) inputPermits() []permit {
	var permits []permit
	for _, open := range o.Open {
		sources := open.From
		if len(sources) == 0 && open.Interface != "" {
			sources = []netip.Prefix{{}}
		}
		for _, from := range sources {
			permits = append(permits, permit{from: from.Masked(), device: open.Interface, protocol: open.Protocol, port: open.Port, lastPort: open.LastPort})
		}
	}
	slices.SortFunc(permits, func(a, b permit) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(permits)
}

func (o Own) forwardPermits() (permits []permit) {
	for _, pods := range family.Valid(o.PodRange, o.PodRange6) {
		permits = append(permits, permit{from: pods.Masked()}, permit{to: pods.Masked()})
	}
	return permits
}

func (o Own) families() []family.Family {
	if o.IPv6 {
		return []family.Family{family.IPv4, family.IPv6}
	}
	return []family.Family{family.IPv4}
}

// ownChain is a chain of ours in iptables. One with no rules must not exist.
type ownChain struct {
	table, name string
	parents     []string
	rules       []string
}

func (o Own) chainName(suffix string) string {
	return chainPrefix + strings.ToUpper(o.Name) + "-" + suffix
}

func (o Own) chains(f family.Family) []ownChain {
	return []ownChain{
		{table: "filter", name: o.chainName("IN"), parents: []string{"INPUT"}, rules: texts(o.inputPermits(), f)},
		{table: "filter", name: o.chainName("FWD"), parents: []string{"FORWARD"}, rules: texts(o.forwardPermits(), f)},
		{table: "nat", name: o.chainName("NAT"), parents: []string{"POSTROUTING"}, rules: o.masquerade(f)},
		{table: "mangle", name: o.chainName("MSS"), parents: []string{"INPUT", "OUTPUT"}, rules: family.Pick(f, o.clamp(), nil)},
	}
}

func texts(permits []permit, f family.Family) []string {
	var rules []string
	for _, p := range only(permits, func(of family.Family) bool { return of == f }) {
		rules = append(rules, p.String())
	}
	return rules
}

func (o Own) masquerade(f family.Family) []string {
	pods := family.Pick(f, o.PodRange, o.PodRange6).Masked()
	if !pods.IsValid() || o.ForwardOnly {
		return nil
	}
	return []string{
		// kube-proxy masquerades what it has marked; doing it twice spoils VXLAN's checksum.
		"-m mark --mark 0x4000/0x4000 -j RETURN",
		fmt.Sprintf("-s %s -d %[1]s -j RETURN", pods),
		fmt.Sprintf("-s %s ! -d %s -j MASQUERADE --random-fully", pods, family.Pick(f, "224.0.0.0/4", "ff00::/8")),
	}
}

func (o Own) clamp() []string {
	if o.ClampMSS <= 0 {
		return nil
	}
	var rules []string
	for _, port := range slices.Compact(slices.Sorted(slices.Values(o.ClampPorts))) {
		for _, end := range []string{"--dport", "--sport"} {
			rules = append(rules, fmt.Sprintf("-p tcp -m tcp %s %d --tcp-flags SYN,RST SYN -j TCPMSS --set-mss %d", end, port, o.ClampMSS))
		}
	}
	return rules
}

// Describe returns the rules, as the iptables commands that would make them.
func (o Own) Describe() []string {
	var lines []string
	for _, f := range o.families() {
		for _, chain := range o.chains(f) {
			lines = append(lines, chain.describe(command(f))...)
		}
	}
	if len(o.inputPermits()) > 0 {
		lines = append(lines, "# the same accepts go into each nftables table that drops, in chains named "+o.chainName("*"))
	}
	return lines
}

func (c ownChain) describe(program string) (lines []string) {
	if len(c.rules) == 0 {
		return nil
	}
	add := "-I"
	if c.table != "filter" {
		program, add = program+" -t "+c.table, "-A"
	}
	lines = append(lines, fmt.Sprintf("%s -N %s", program, c.name))
	for _, r := range c.rules {
		lines = append(lines, fmt.Sprintf("%s -A %s %s", program, c.name, r))
	}
	for _, parent := range c.parents {
		lines = append(lines, fmt.Sprintf("%s %s %s -j %s", program, add, parent, c.name))
	}
	return lines
}
