package openstack

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
	"github.com/gophercloud/gophercloud/v2/pagination"

	"leadline/lib/cloud"
)

// The SDK's own types cannot tell a field that is false from one whose extension is not installed.

type named struct{ ID, Name string }

func (n named) id() string { return n.ID }

type port struct {
	named
	Network string     `json:"network_id"`
	Server  string     `json:"device_id"`
	Owner   string     `json:"device_owner"`
	MAC     string     `json:"mac_address"`
	IPs     []ports.IP `json:"fixed_ips"`
	Groups  []string   `json:"security_groups"`
	Secured *bool      `json:"port_security_enabled"`
}

func (p *port) filtered() bool { return p.Secured == nil || *p.Secured }

type group struct {
	named
	Description string
	Stateful    *bool
	Rules       []rules.SecGroupRule `json:"security_group_rules"`
}

func (g *group) stateless() bool { return g.Stateful != nil && !*g.Stateful }

type subnet struct {
	named
	Network string `json:"network_id"`
	CIDR    string
}

type site struct {
	*provider
	cloud.Layout
	ports   []port
	members cloud.Members[port]
	groups  []group
	// stateless is whether some member's groups are.
	stateless bool
}

func (p *provider) listPorts(ctx context.Context) ([]port, error) {
	return list[port](ctx, "get_port", "ports", func(marker string) pagination.Pager {
		return ports.List(p.neutron, ports.ListOpts{Limit: pageSize, Marker: marker})
	})
}

func (p *provider) listGroups(ctx context.Context) ([]group, error) {
	return list[group](ctx, "get_security_group", "security_groups", func(marker string) pagination.Pager {
		return groups.List(p.neutron, groups.ListOpts{Limit: pageSize, Marker: marker})
	})
}

// Survey reads the project's ports, groups, networks and subnets.
func (p *provider) Survey(ctx context.Context, machines []cloud.Machine) (_ cloud.Site, err error) {
	s := &site{provider: p}
	if s.ports, err = p.listPorts(ctx); err != nil {
		return nil, err
	}
	if s.groups, err = p.listGroups(ctx); err != nil {
		return nil, err
	}
	inventory := cloud.Inventory[port]{}
	for i, listed := range s.ports {
		for _, ip := range listed.IPs {
			inventory.Add(ip.IPAddress, "", listed.MAC, &s.ports[i])
		}
	}
	s.members, s.Hosts = inventory.Match(machines)
	for i, member := range s.members.Found {
		s.Hosts[i].Labels = member.Groups
		if strings.HasPrefix(member.Owner, "compute:") {
			s.Hosts[i].ProviderID = "openstack:///" + member.Server
		}
	}
	if err := cmp.Or(s.setFilters(cloud.Ingress), s.setFilters(cloud.Egress)); err != nil {
		return nil, api.Failed("reading the rules", err)
	}
	return s, s.readNetworks(ctx)
}

// readNetworks names the members' networks. Octavia's load balancers join them, and call from their ranges.
func (s *site) readNetworks(ctx context.Context) error {
	listed, err := list[named](ctx, "get_network", "networks", func(marker string) pagination.Pager {
		return networks.List(s.neutron, networks.ListOpts{Limit: pageSize, Marker: marker})
	})
	if err != nil {
		return err
	}
	names, used := map[string]string{}, map[string]bool{}
	for _, network := range listed {
		names[network.ID] = network.Name
	}
	for i, member := range s.members.Found {
		s.Hosts[i].Network, used[member.Network] = "OpenStack network "+cmp.Or(names[member.Network], member.Network), true
	}
	ranges, err := list[subnet](ctx, "get_subnet", "subnets", func(marker string) pagination.Pager {
		return subnets.List(s.neutron, subnets.ListOpts{Limit: pageSize, Marker: marker})
	})
	for _, subnet := range ranges {
		if spans, _ := cloud.ParseSpans(subnet.CIDR); used[subnet.Network] {
			s.Balancers = append(s.Balancers, spans...)
		}
	}
	return err
}

func (s *site) setFilters(direction cloud.Direction) error {
	tiers, stateless := map[string][]*cloud.Rule{}, map[string]bool{}
	for _, g := range s.groups {
		tier, err := g.tier(direction)
		if err != nil {
			return err
		}
		tiers[g.ID], stateless[g.ID] = tier, g.stateless()
	}
	listed := cloud.NewGroups(direction, tiers)
	open := &cloud.Filter{Direction: direction, Default: &cloud.Rule{Name: "port security is off", Action: cloud.Allow, Implied: true}}
	for i, member := range s.members.Found {
		filter := open
		if member.filtered() {
			filter = listed.Filter(member.Groups)
			filter.Stateless = slices.ContainsFunc(member.Groups, func(id string) bool { return stateless[id] })
		}
		s.Hosts[i].Filters, s.stateless = append(s.Hosts[i].Filters, filter), s.stateless || filter.Stateless
	}
	return nil
}

func trafficOf(rule rules.SecGroupRule) cloud.Traffic {
	if rule.PortRangeMax == 0 {
		return cloud.Whole(rule.Protocol)
	}
	return cloud.Between(rule.Protocol, rule.PortRangeMin, rule.PortRangeMax)
}

func (g *group) tier(direction cloud.Direction) ([]*cloud.Rule, error) {
	var tier []*cloud.Rule
	for _, given := range g.Rules {
		if given.Direction != string(direction) || given.EtherType == string(rules.EtherType6) {
			continue
		}
		rule := &cloud.Rule{Name: "group " + g.Name, Action: cloud.Allow, Traffic: []cloud.Traffic{trafficOf(given)}}
		switch {
		case given.RemoteGroupID != "":
			rule.Peers = []cloud.Selector{{Labels: []string{given.RemoteGroupID}}}
		case given.RemoteAddressGroupID != "":
			rule.Name, rule.Unsure = "an address group in "+rule.Name, true
		case given.RemoteIPPrefix != "":
			spans, err := cloud.ParseSpans(given.RemoteIPPrefix)
			if err != nil {
				return nil, fmt.Errorf("group %s: %w", g.Name, err)
			}
			rule.Peers = []cloud.Selector{{Spans: spans}}
		}
		tier = append(tier, rule)
	}
	return tier, nil
}
