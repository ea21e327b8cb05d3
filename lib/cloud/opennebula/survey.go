package opennebula

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"leadline/lib/cloud"
)

type vm struct {
	ID          int    `xml:"ID"`
	UUID        string `xml:"TEMPLATE>OS>UUID"`
	ContextAddr string `xml:"TEMPLATE>CONTEXT>ETH0_IP"`
	NICs        []*nic `xml:"TEMPLATE>NIC"`
}

type nic struct {
	ID      int    `xml:"NIC_ID"`
	Address string `xml:"IP"`
	MAC     string `xml:"MAC"`
	Network string `xml:"NETWORK"`
	Driver  string `xml:"VN_MAD"`
	Groups  string `xml:"SECURITY_GROUPS"`
	vm      *vm
}

func numbers(list string) []int {
	var all []int
	for word := range strings.SplitSeq(list, ",") {
		if n, err := strconv.Atoi(strings.TrimSpace(word)); err == nil {
			all = append(all, n)
		}
	}
	return all
}

func (n *nic) in(group int) bool { return slices.Contains(numbers(n.Groups), group) }

// filtered is false for a NIC with no group, which is open, and for the drivers that ignore groups.
func (n *nic) filtered() bool {
	return len(numbers(n.Groups)) > 0 && !slices.Contains([]string{"bridge", "dummy", "ovswitch", "ovswitch_vxlan", "vcenter"}, n.Driver)
}

// surelyFiltered is false for a site's own driver too, which may do either.
func (n *nic) surelyFiltered() bool {
	return n.filtered() && slices.Contains([]string{"802.1Q", "ebtables", "elastic", "fw", "nodeport", "vxlan"}, n.Driver)
}

type group struct {
	ID          int    `xml:"ID"`
	Name        string `xml:"NAME"`
	Description string `xml:"TEMPLATE>DESCRIPTION"`
	// VMs are those whose addresses a repair has put in the rules.
	VMs   string `xml:"TEMPLATE>LEADLINE_VMS"`
	Rules []rule `xml:"TEMPLATE>RULE"`

	Outdated []int `xml:"OUTDATED_VMS>ID"`
	Updating []int `xml:"UPDATING_VMS>ID"`
	Failed   []int `xml:"ERROR_VMS>ID"`
}

type rule struct {
	Protocol string `xml:"PROTOCOL"`
	Type     string `xml:"RULE_TYPE"`
	Ports    string `xml:"RANGE"`
	Address  string `xml:"IP"`
	Size     string `xml:"SIZE"`
	Network  string `xml:"NETWORK_ID"`
}

func (r rule) direction() cloud.Direction {
	if strings.EqualFold(r.Type, "OUTBOUND") {
		return cloud.Egress
	}
	return cloud.Ingress
}

func (r rule) traffic() ([]cloud.Traffic, error) {
	return cloud.ParsePorts(r.Protocol, strings.FieldsFunc(r.Ports, func(c rune) bool { return c == ',' })...)
}

type network struct {
	ID     int            `xml:"ID"`
	Name   string         `xml:"NAME"`
	Ranges []addressRange `xml:"AR_POOL>AR"`
}

type addressRange struct {
	ID      int    `xml:"AR_ID"`
	Type    string `xml:"TYPE"`
	Address string `xml:"IP"`
	Size    string `xml:"SIZE"`
	Used    int    `xml:"USED_LEASES"`
}

// spansOf returns some addresses from one on, or nothing if that is not IPv4.
func spansOf(first, size string) []cloud.Span {
	addr, err := netip.ParseAddr(first)
	if err != nil || !addr.Is4() {
		return nil
	}
	count, _ := strconv.ParseUint(size, 10, 32)
	return []cloud.Span{cloud.SpanFrom(addr, count)}
}

func (n network) spans() (spans []cloud.Span) {
	for _, r := range n.Ranges {
		spans = append(spans, spansOf(r.Address, r.Size)...)
	}
	return spans
}

type site struct {
	*provider
	cloud.Layout
	vms      []*vm
	members  cloud.Members[nic]
	groups   []group
	networks []network
}

func (p *provider) listVMs(ctx context.Context) ([]*vm, error) {
	const notDone = -1
	vms, err := pool[*vm](ctx, p, "one.vmpool.infoextended", notDone)
	for _, machine := range vms {
		for _, device := range machine.NICs {
			device.vm = machine
		}
	}
	return vms, err
}

func (p *provider) listGroups(ctx context.Context) ([]group, error) {
	return pool[group](ctx, p, "one.secgrouppool.info")
}

// Survey reads the VMs, groups and networks that the user may see.
func (p *provider) Survey(ctx context.Context, machines []cloud.Machine) (_ cloud.Site, err error) {
	s := &site{provider: p}
	if s.vms, err = p.listVMs(ctx); err != nil {
		return nil, err
	}
	if s.groups, err = p.listGroups(ctx); err != nil {
		return nil, err
	}
	if s.networks, err = pool[network](ctx, p, "one.vnpool.info"); err != nil {
		return nil, err
	}
	inventory := cloud.Inventory[nic]{}
	for _, machine := range s.vms {
		for _, device := range machine.NICs {
			inventory.Add(device.Address, "", device.MAC, device)
		}
	}
	s.members, s.Hosts = inventory.Match(machines)
	used := map[string]bool{}
	for i, member := range s.members.Found {
		s.Hosts[i].Network, s.Hosts[i].ProviderID = "OpenNebula network "+member.Network, fmt.Sprint("one://", member.vm.ID)
		used[member.Network] = true
	}
	// The virtual router takes any free address of the members' networks.
	for _, n := range s.networks {
		if used[n.Name] {
			s.Balancers = append(s.Balancers, n.spans()...)
		}
	}
	if err := cmp.Or(s.setFilters(cloud.Ingress), s.setFilters(cloud.Egress)); err != nil {
		return nil, api.Failed("reading the rules", err)
	}
	return s, nil
}

func (s *site) setFilters(direction cloud.Direction) error {
	tiers := map[int][]*cloud.Rule{}
	for _, g := range s.groups {
		tier, err := s.tier(g, direction)
		if err != nil {
			return fmt.Errorf("group %s: %w", g.Name, err)
		}
		tiers[g.ID] = tier
	}
	groups := cloud.NewGroups(direction, tiers)
	open := &cloud.Filter{Direction: direction, Default: &cloud.Rule{Name: "no group is enforced", Action: cloud.Allow, Implied: true}}
	for i, member := range s.members.Found {
		filter := open
		if member.filtered() {
			if filter = groups.Filter(numbers(member.Groups)); !member.surelyFiltered() {
				filter.Tiers = append(filter.Tiers, cloud.Unknown("network driver "+member.Driver))
			}
		}
		s.Hosts[i].Filters = append(s.Hosts[i].Filters, filter)
	}
	return nil
}

func (s *site) tier(g group, direction cloud.Direction) ([]*cloud.Rule, error) {
	var tier []*cloud.Rule
	for _, given := range g.Rules {
		if given.direction() != direction {
			continue
		}
		traffic, err := given.traffic()
		if err != nil {
			return nil, err
		}
		rule := &cloud.Rule{Name: "group " + g.Name, Action: cloud.Allow, Traffic: traffic}
		switch at := slices.IndexFunc(s.networks, func(n network) bool { return strconv.Itoa(n.ID) == given.Network }); {
		case given.Address != "":
			rule.Peers = []cloud.Selector{{Spans: spansOf(given.Address, given.Size)}}
		case at >= 0:
			rule.Peers = []cloud.Selector{{Spans: s.networks[at].spans()}}
		case given.Network != "":
			rule.Name, rule.Unsure = fmt.Sprintf("network %s in %s", given.Network, rule.Name), true
		}
		tier = append(tier, rule)
	}
	return tier, nil
}
