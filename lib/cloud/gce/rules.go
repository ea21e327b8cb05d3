package gce

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	compute "google.golang.org/api/compute/v1"

	"leadline/lib/cloud"
)

// ownPriority is GCE's default. A repair so overrides a catch-all denial, and
// none that someone has put at or above the usual rules.
const ownPriority = 1000

type policy = compute.RegionNetworkFirewallPoliciesGetEffectiveFirewallsResponseEffectiveFirewallPolicy

// ruleSet is all that applies to one network in one region.
type ruleSet struct {
	network   string
	firewalls []*compute.Firewall
	policies  []*policy
	// policiesFirst puts the network's own policies before its VPC rules.
	policiesFirst bool
}

func directionOf(text string) cloud.Direction {
	if text == "EGRESS" {
		return cloud.Egress
	}
	return cloud.Ingress
}

// rank orders a policy among the others and the VPC rules, which have rank 0.
func (r ruleSet) rank(p *policy) int {
	rank := map[string]int{"HIERARCHY": -9, "NETWORK": 1, "NETWORK_REGIONAL": 2}[p.Type]
	switch {
	case rank == 0:
		return -8 // Google's own system policies.
	case rank > 0 && r.policiesFirst:
		return rank - 3
	}
	return rank
}

func (r ruleSet) filter(direction cloud.Direction) (*cloud.Filter, error) {
	vpc, err := r.vpcTier(direction)
	if err != nil {
		return nil, err
	}
	var before, after [][]*cloud.Rule
	for _, p := range slices.SortedStableFunc(slices.Values(r.policies), func(a, b *policy) int { return r.rank(a) - r.rank(b) }) {
		tier, err := r.policyTier(p, direction)
		if err != nil {
			return nil, fmt.Errorf("policy %s: %w", p.Name, err)
		}
		if r.rank(p) < 0 {
			before = append(before, tier)
		} else {
			after = append(after, tier)
		}
	}
	return &cloud.Filter{Direction: direction, Tiers: slices.Concat(before, [][]*cloud.Rule{vpc}, after), Default: r.implied(direction)}, nil
}

func (r ruleSet) implied(direction cloud.Direction) *cloud.Rule {
	const stock = "default-allow-internal"
	if direction == cloud.Egress {
		return &cloud.Rule{Name: "the implied egress rule", Action: cloud.Allow, Implied: true}
	}
	lacking := cloud.Lacking("an ingress rule")
	if nameOf(r.network) == "default" && !slices.ContainsFunc(r.firewalls, func(f *compute.Firewall) bool { return f.Name == stock }) {
		lacking.Stock = "rule " + stock
	}
	return lacking
}

func (r ruleSet) vpcTier(direction cloud.Direction) ([]*cloud.Rule, error) {
	var tier []*cloud.Rule
	// Of equal priorities, a denial comes first.
	for _, f := range slices.SortedFunc(slices.Values(r.firewalls), func(a, b *compute.Firewall) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(len(b.Denied), len(a.Denied)), cmp.Compare(a.Name, b.Name))
	}) {
		if f.Disabled || directionOf(f.Direction) != direction {
			continue
		}
		rule := &cloud.Rule{Name: "rule " + f.Name, Action: cloud.Allow}
		if len(f.Denied) > 0 {
			rule.Action, rule.Firm = cloud.Deny, f.Priority <= ownPriority
		}
		var trafficErr error
		rule.Traffic, trafficErr = trafficOf(f)
		err := cmp.Or(trafficErr, ends{
			sources: f.SourceRanges, destinations: f.DestinationRanges,
			sourceLabels: labelsIn(r.network, slices.Concat(f.SourceTags, f.SourceServiceAccounts)...),
			targetLabels: labelsIn(r.network, slices.Concat(f.TargetTags, f.TargetServiceAccounts)...),
		}.narrow(rule, direction))
		if err != nil {
			return nil, fmt.Errorf("rule %s: %w", f.Name, err)
		}
		tier = append(tier, rule)
	}
	return tier, nil
}

func trafficOf(f *compute.Firewall) ([]cloud.Traffic, error) {
	entries := slices.Clone(f.Allowed)
	for _, denied := range f.Denied {
		entries = append(entries, &compute.FirewallAllowed{IPProtocol: denied.IPProtocol, Ports: denied.Ports})
	}
	var all []cloud.Traffic
	for _, entry := range entries {
		traffic, err := cloud.ParsePorts(entry.IPProtocol, entry.Ports...)
		if err != nil {
			return nil, err
		}
		all = append(all, traffic...)
	}
	return all, nil
}

// ends are what a rule says of the two ends of a packet.
type ends struct {
	sources, destinations      []string
	sourceLabels, targetLabels []string
}

func (e ends) narrow(rule *cloud.Rule, direction cloud.Direction) error {
	near, far := e.destinations, e.sources
	if direction == cloud.Egress {
		near, far = far, near
	}
	nearSpans, nearErr := cloud.ParseSpans(near...)
	farSpans, farErr := cloud.ParseSpans(far...)
	if len(e.targetLabels) > 0 {
		rule.Targets = append(rule.Targets, cloud.Selector{Labels: e.targetLabels})
	}
	if len(near) > 0 {
		rule.Targets = append(rule.Targets, cloud.Selector{Spans: nearSpans})
	}
	if len(far)+len(e.sourceLabels) > 0 {
		rule.Peers = []cloud.Selector{{Spans: farSpans, Labels: e.sourceLabels}}
	}
	return cmp.Or(nearErr, farErr)
}

func (r ruleSet) policyTier(p *policy, direction cloud.Direction) ([]*cloud.Rule, error) {
	var tier []*cloud.Rule
	for _, given := range slices.SortedFunc(slices.Values(p.Rules), func(a, b *compute.FirewallPolicyRule) int { return cmp.Compare(a.Priority, b.Priority) }) {
		here := len(given.TargetResources) == 0 || slices.ContainsFunc(given.TargetResources, func(link string) bool {
			return projectOf(link) == projectOf(r.network) && nameOf(link) == nameOf(r.network)
		})
		if given.Disabled || given.Match == nil || !here || directionOf(given.Direction) != direction || given.TargetType == "INTERNAL_MANAGED_LB" {
			continue
		}
		rules, err := r.policyRules(given, direction)
		if err != nil {
			return nil, fmt.Errorf("rule %d: %w", given.Priority, err)
		}
		for _, rule := range rules {
			rule.Name, rule.Firm = fmt.Sprintf("rule %d of policy %s", given.Priority, cmp.Or(p.DisplayName, p.Name)), r.rank(p) < 0
		}
		tier = append(tier, rules...)
	}
	return tier, nil
}

// policyRules splits a policy's rule into what its ranges match, and what its
// secure tags, address groups and domain names might.
func (r ruleSet) policyRules(given *compute.FirewallPolicyRule, direction cloud.Direction) ([]*cloud.Rule, error) {
	m := given.Match
	networkKind := cmp.Or(strings.TrimPrefix(cmp.Or(m.SrcNetworkContext, m.DestNetworkContext), "UNSPECIFIED"),
		strings.TrimPrefix(cmp.Or(m.SrcNetworkType, m.DestNetworkType), "UNSPECIFIED"))
	if networkKind == "INTERNET" {
		return nil, nil
	}
	rule := cloud.Rule{
		// Traffic that is sent to be inspected counts as allowed.
		Action: cmp.Or(map[string]cloud.Action{"deny": cloud.Deny, "goto_next": cloud.Pass}[given.Action], cloud.Allow),
		Unsure: len(given.TargetSecureTags) > 0 || networkKind != "" && networkKind != "NON_INTERNET",
	}
	for _, entry := range m.Layer4Configs {
		traffic, err := cloud.ParsePorts(entry.IpProtocol, entry.Ports...)
		if err != nil {
			return nil, err
		}
		rule.Traffic = append(rule.Traffic, traffic...)
	}
	e := ends{sources: m.SrcIpRanges, destinations: m.DestIpRanges, targetLabels: labelsIn(r.network, given.TargetServiceAccounts...)}
	if err := e.narrow(&rule, direction); err != nil {
		return nil, err
	}
	unreadable := len(m.SrcSecureTags)+len(m.SrcAddressGroups)+len(m.DestAddressGroups)+len(m.SrcFqdns)+len(m.DestFqdns) > 0
	// Countries and threat lists hold public addresses only.
	public := len(m.SrcRegionCodes)+len(m.DestRegionCodes)+len(m.SrcThreatIntelligences)+len(m.DestThreatIntelligences) > 0
	var rules []*cloud.Rule
	if len(rule.Peers) > 0 || !unreadable && !public {
		rules = append(rules, &rule)
	}
	if unreadable {
		unsure := rule
		unsure.Peers, unsure.Unsure = nil, true
		rules = append(rules, &unsure)
	}
	return rules, nil
}
