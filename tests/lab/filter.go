package lab

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Protocol is an IP protocol that a Rule can select.
type Protocol string

// The protocols. The zero value is all of them.
const (
	TCP  Protocol = "tcp"
	UDP  Protocol = "udp"
	ICMP Protocol = "icmp"
	IPIP Protocol = "4"
)

// Verdict is what the switch does with a packet.
type Verdict string

// The verdicts. Prohibit answers with ICMP "administratively prohibited"; Reset is for TCP only.
const (
	Accept   Verdict = "accept"
	Drop     Verdict = "drop"
	Prohibit Verdict = "reject with icmpx admin-prohibited"
	Reset    Verdict = "reject with tcp reset"
)

// Ports is an inclusive range of destination ports.
type Ports struct{ First, Last uint16 }

// Port is the range of one port.
func Port(port uint16) Ports { return Ports{port, port} }

// Rule selects packets between machines. A field left zero matches every packet.
type Rule struct {
	From, To netip.Prefix
	// IPv6 matches only that family.
	IPv6     bool
	Protocol Protocol
	Ports    Ports
	// Established matches only replies and later packets of what was let through.
	// A cloud's firewall is {Established, Accept}, its own rules, then {Drop}.
	Established bool
	// LongerThan matches only IP packets of more bytes than this.
	LongerThan int
	// Percent matches only this share of the packets, at random.
	Percent int
	Verdict Verdict
}

// SetFilter replaces the switch's filter in one step. The first rule that
// matches decides, and a packet that matches none passes. Traffic with the
// controller and the switch itself always passes. Faults are applied apart
// from this filter, so Heal leaves it alone; Up and an empty list clear it.
func (l *Lab) SetFilter(ctx context.Context, rules []Rule) error {
	if err := l.CheckUp(); err != nil {
		return err
	}
	return l.setTable(ctx, "cloud", rules)
}

func (l *Lab) setTable(ctx context.Context, name string, rules []Rule) error {
	script, err := tableScript(name, rules)
	if err != nil {
		return err
	}
	return l.nft(ctx, script)
}

func (*Lab) nft(ctx context.Context, script string) error {
	return run(ctx, script, "nsenter", "--net="+namespacePath(switchName), "--", "nft", "--file", "-")
}

// tableScript returns the nft transaction that replaces a table.
func tableScript(name string, rules []Rule) (string, error) {
	var script strings.Builder
	fmt.Fprintf(&script, "table inet %s\ndelete table inet %[1]s\n", name)
	if len(rules) == 0 {
		return script.String(), nil
	}
	fmt.Fprintf(&script, "table inet %s {\nchain forward {\ntype filter hook forward priority filter\n", name)
	fmt.Fprintf(&script, "ip saddr %s accept\nip daddr %[1]s accept\n", Controller.address())
	// No filter sees ARP either.
	fmt.Fprintln(&script, "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept")
	for i, rule := range rules {
		line, err := rule.nft()
		if err != nil {
			return "", fmt.Errorf("cannot apply rule %d: %w", i+1, err)
		}
		fmt.Fprintln(&script, line)
	}
	return script.String() + "}\n}\n", nil
}

func (r Rule) nft() (string, error) {
	if err := r.validate(); err != nil {
		return "", err
	}
	var words []string
	add := func(wanted bool, format string, args ...any) {
		if wanted {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	add(r.IPv6, "meta nfproto ipv6")
	add(r.From.IsValid(), "ip saddr %s", r.From.Masked())
	add(r.To.IsValid(), "ip daddr %s", r.To.Masked())
	add(r.Protocol != "", "meta l4proto %s", r.Protocol)
	add(r.Ports != Ports{}, "th dport { %d-%d }", r.Ports.First, r.Ports.Last)
	add(r.Established, "ct state established,related")
	add(r.LongerThan > 0, "ip length > %d", r.LongerThan)
	add(r.Percent > 0 && r.Percent < 100, "numgen random mod 100 < %d", r.Percent)
	return strings.Join(append(words, "counter", string(r.Verdict)), " "), nil
}

func (r Rule) validate() error {
	switch {
	case r.Verdict != Accept && r.Verdict != Drop && r.Verdict != Prohibit && r.Verdict != Reset:
		return fmt.Errorf("unknown verdict %q", r.Verdict)
	case !slices.Contains([]Protocol{"", TCP, UDP, ICMP, IPIP}, r.Protocol):
		return fmt.Errorf("unknown protocol %q", r.Protocol)
	case r.Verdict == Reset && r.Protocol != TCP:
		return fmt.Errorf("only %s can be reset", TCP)
	case r.Ports != Ports{} && r.Protocol != TCP && r.Protocol != UDP:
		return fmt.Errorf("only %s and %s have ports", TCP, UDP)
	case r.Ports.First > r.Ports.Last:
		return fmt.Errorf("ports %d-%d are out of order", r.Ports.First, r.Ports.Last)
	case r.From.Addr().Is6() || r.To.Addr().Is6():
		return fmt.Errorf("a rule can name only addresses of %s", Subnet)
	}
	return nil
}
