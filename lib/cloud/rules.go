// Package cloud judges a cloud's firewall against the flows that a cluster
// needs, and plans its repair. It knows no cloud: a package below it translates
// each one's rules into Filters, and alone links that cloud's SDK.
package cloud

// Direction is which way a packet passes a host's filter.
type Direction string

// The directions.
const (
	Ingress Direction = "ingress"
	Egress  Direction = "egress"
)

// Action is what a rule does with the packets that it matches.
type Action string

// The actions.
const (
	Allow Action = "allow"
	Deny  Action = "deny"
	// Pass skips the rest of the rule's tier.
	Pass Action = "pass"
)

// Selector picks the hosts that are in one of its spans or have one of its labels.
type Selector struct {
	Spans  []Span
	Labels []string
}

// Rule is one rule of any cloud.
type Rule struct {
	// Name says what and where the rule is, such as "rule allow-ssh". For a
	// filter's Default that is Implied, it says what is missing instead.
	Name   string
	Action Action
	// Targets are the hosts that have the rule, and Peers those at the other end.
	// A host must satisfy every selector, so none stands for all hosts.
	Targets, Peers []Selector
	Traffic        []Traffic
	// Implied marks what a cloud does when no rule matches.
	Implied bool
	// Stock, on an Implied denial, names a rule that the network came with, and
	// that let its machines reach each other until it was deleted.
	Stock string
	// Firm marks a denial that the rules which a repair adds cannot override.
	Firm bool
	// Unsure marks a rule with a further condition that could not be read. It
	// decides nothing, and puts in doubt the verdicts that it might overturn.
	Unsure bool
}

// Filter is one checkpoint at a host. The first rule that matches decides.
type Filter struct {
	Direction Direction
	// Stateless filters judge replies too.
	Stateless bool
	Tiers     [][]*Rule
	// Default decides the rest, whatever it selects.
	Default *Rule
}

// Lacking returns the Default of a filter that denies for want of a rule.
func Lacking(rule string) *Rule { return &Rule{Name: rule, Action: Deny, Implied: true} }

// Host is one address of a machine, or a range outside the cluster.
type Host struct {
	Span Span
	// Network names where the host is, such as "GCE network default".
	Network string
	// ProviderID is how the cloud's controller manager names the host's machine.
	ProviderID string
	// Labels are the host's tags and groups.
	Labels []string
	// Filters must all let a packet through.
	Filters []*Filter
}

// Need is traffic that each of some hosts must be able to send to each of some others.
type Need struct {
	Purpose string
	Traffic Traffic
	// From and To are indexes of hosts.
	From, To []int
	// Outside marks traffic from beyond the cluster, which a repair never opens.
	Outside bool
}

// Verdict is one rule's decision on a part of a need. It holds between each of
// From and each other host of To, at the receiver for Ingress and at the sender
// for Egress. A flow works if no verdict denies it.
type Verdict struct {
	Need      *Need
	Traffic   Traffic
	From, To  []int
	Direction Direction
	// Reply is set if the packets are the need's replies. From is then their sender.
	Reply bool
	Rule  *Rule
	// Doubt is an Unsure rule that might decide otherwise.
	Doubt *Rule
}

// Denied reports whether the traffic is certainly dropped.
func (v Verdict) Denied() bool { return v.Rule.Action == Deny && v.Doubt == nil }

// Missing says which rule an Implied denial wants.
func (v Verdict) Missing() string {
	if v.Rule.Stock != "" && !v.Need.Outside {
		return v.Rule.Stock
	}
	return v.Rule.Name
}

// At returns the hosts whose filter decided.
func (v Verdict) At() []int {
	if v.Direction == Egress {
		return v.From
	}
	return v.To
}

// Peers returns the hosts at the other end.
func (v Verdict) Peers() []int {
	if v.Direction == Egress {
		return v.To
	}
	return v.From
}
