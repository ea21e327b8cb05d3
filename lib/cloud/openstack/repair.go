package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"leadline/lib/cloud"
)

// A repair puts the members' ports in a group that allows traffic from itself.

func (p *provider) owns(g group) bool {
	return g.Name == p.owner.Name() && g.Description == p.owner.Mark()
}

// grant is what one rule of the owner's group allows. With no prefix its peer is the group itself.
type grant struct {
	direction cloud.Direction
	traffic   cloud.Traffic
	prefix    string
}

// grantOf reports false for a rule that a repair would not make, such as those
// with which a new group lets everything out.
func grantOf(rule rules.SecGroupRule) (grant, bool) {
	return grant{cloud.Direction(rule.Direction), trafficOf(rule), rule.RemoteIPPrefix},
		rule.RemoteGroupID == rule.SecGroupID || rule.RemoteIPPrefix != "" && rule.RemoteIPPrefix != "0.0.0.0/0" && rule.RemoteIPPrefix != "::/0"
}

func (s *site) Opened() (opened cloud.Opening) {
	for _, g := range s.groups {
		for _, rule := range g.Rules {
			if given, usual := grantOf(rule); usual && s.owns(g) {
				opened.Traffic, opened.Egress = cloud.Union(append(opened.Traffic, given.traffic)), opened.Egress || given.direction == cloud.Egress
			}
		}
	}
	return opened
}

func (s *site) grants(opening cloud.Opening) []grant {
	directions, traffic := []cloud.Direction{cloud.Ingress}, opening.Traffic
	if opening.Egress || s.stateless {
		directions = append(directions, cloud.Egress)
	}
	if s.stateless && traffic[0].Protocol != cloud.AnyProtocol {
		traffic = cloud.Union(append(slices.Clone(traffic), cloud.Replies()))
	}
	// A port without port security can be in no group.
	prefixes := []string{""}
	for i, member := range s.members.Found {
		if !member.filtered() {
			prefixes = append(prefixes, s.Hosts[i].Span.String()+"/32")
		}
	}
	var grants []grant
	for _, direction := range directions {
		for _, t := range traffic {
			for _, prefix := range prefixes {
				grants = append(grants, grant{direction, t, prefix})
			}
		}
	}
	return grants
}

func (s *site) Plan(opening cloud.Opening) ([]cloud.Change, error) {
	var changes []cloud.Change
	own := &group{named: named{Name: s.owner.Name()}}
	if i := slices.IndexFunc(s.groups, s.owns); i >= 0 {
		own = &s.groups[i]
	} else {
		changes = append(changes, s.create(own, !s.stateless))
	}
	grants := s.grants(opening)
	if missing, surplus := own.compare(grants, opening.Prune); len(missing)+len(surplus) > 0 {
		changes = append(changes, s.setRules(own, grants, opening))
	}
	for i := range s.ports {
		listed := &s.ports[i]
		has := slices.Contains(listed.Groups, own.ID)
		if wanted := listed.filtered() && slices.Contains(s.members, listed) || has && !opening.Prune; wanted != has {
			changes = append(changes, s.attach(own, listed.ID, wanted))
		}
	}
	return changes, nil
}

func (g *group) compare(wanted []grant, prune bool) (missing []grant, surplus []string) {
	missing = slices.Clone(wanted)
	for _, rule := range g.Rules {
		given, usual := grantOf(rule)
		if usual && slices.Contains(wanted, given) {
			missing = slices.DeleteFunc(missing, func(m grant) bool { return m == given })
		} else if prune || !usual {
			surplus = append(surplus, rule.ID)
		}
	}
	return missing, surplus
}

func (p *provider) create(g *group, stateful bool) cloud.Change {
	options := groups.CreateOpts{Name: g.Name, Description: p.owner.Mark()}
	// A port cannot mix the two kinds, and not every Neutron knows the field.
	if !stateful {
		options.Stateful = &stateful
	}
	return cloud.Change{Summary: "create group " + g.Name, Apply: func(ctx context.Context) error {
		return call(ctx, "create_security_group", func() error {
			err := groups.Create(ctx, p.neutron, options).ExtractInto(&struct {
				Group *group `json:"security_group"`
			}{g})
			if err == nil && g.ID == "" {
				return errors.New("the reply names no group")
			}
			return err
		})
	}}
}

func (p *provider) setRules(g *group, wanted []grant, opening cloud.Opening) cloud.Change {
	summary := fmt.Sprintf("set the rules of group %s: allow %s between the members", g.Name, cloud.Describe(opening.Traffic))
	return cloud.Change{Summary: summary, Apply: func(ctx context.Context) error {
		missing, surplus := g.compare(wanted, opening.Prune)
		for _, add := range missing {
			options := rules.CreateOpts{SecGroupID: g.ID, Direction: rules.RuleDirection(add.direction), EtherType: rules.EtherType4, RemoteIPPrefix: add.prefix}
			if add.prefix == "" {
				options.RemoteGroupID = g.ID
			}
			if add.traffic.Protocol != cloud.AnyProtocol {
				options.Protocol = rules.RuleProtocol(add.traffic.Protocol)
			}
			if add.traffic.Limited() {
				options.PortRangeMin, options.PortRangeMax = int(add.traffic.First), int(add.traffic.Last)
			}
			if err := call(ctx, "create_security_group_rule", func() error { return rules.Create(ctx, p.neutron, options).Err }, "SecurityGroupRuleExists"); err != nil {
				return err
			}
		}
		for _, id := range surplus {
			if err := call(ctx, "delete_security_group_rule", func() error { return rules.Delete(ctx, p.neutron, id).Err }, "SecurityGroupRuleNotFound"); err != nil {
				return err
			}
		}
		return nil
	}}
}

// attach must send all of a port's groups, and so sends them only if the port is still as it has read it.
func (p *provider) attach(g *group, id string, wanted bool) cloud.Change {
	return cloud.Membership("group "+g.Name, "port "+id, wanted, func(ctx context.Context) error {
		return call(ctx, "update_port", func() error {
			fresh, err := ports.Get(ctx, p.neutron, id).Extract()
			if err != nil || fresh.ID != id {
				return cmp.Or(err, errors.New("the reply holds no port"))
			}
			ids := append([]string{}, slices.DeleteFunc(fresh.SecurityGroups, func(other string) bool { return other == g.ID })...)
			if wanted {
				ids = append(ids, g.ID)
			}
			options := ports.UpdateOpts{SecurityGroups: &ids}
			if fresh.RevisionNumber > 0 {
				options.RevisionNumber = &fresh.RevisionNumber
			}
			return ports.Update(ctx, p.neutron, id, options).Err
		}, "PortNotFound")
	})
}

func (p *provider) Purge(ctx context.Context, part cloud.Part) ([]cloud.Change, error) {
	if part != cloud.Repairs {
		return nil, nil
	}
	listed, err := p.listGroups(ctx)
	if listed = slices.DeleteFunc(listed, func(g group) bool { return !p.owns(g) }); len(listed) == 0 {
		return nil, err
	}
	all, err := p.listPorts(ctx)
	var changes []cloud.Change
	for _, g := range listed {
		for _, port := range all {
			if slices.Contains(port.Groups, g.ID) {
				changes = append(changes, p.attach(&g, port.ID, false))
			}
		}
		changes = append(changes, cloud.Change{Summary: "delete group " + g.Name, Apply: func(ctx context.Context) error {
			return call(ctx, "delete_security_group", func() error { return groups.Delete(ctx, p.neutron, g.ID).Err }, "SecurityGroupNotFound")
		}})
	}
	return changes, err
}

// Suggest makes a group of its own, since Juju deletes the rules with ranges that it finds in its groups.
func (s *site) Suggest(shortfall cloud.Shortfall) []string {
	name := shortfall.Name()
	create := cloud.Command{"openstack", "security", "group", "create", name}
	if s.stateless {
		create = append(create, "--stateless")
	}
	commands := []string{create.String()}
	for _, traffic := range shortfall.Traffic {
		for _, cidr := range cloud.CIDRs(shortfall.Peers) {
			rule := cloud.Command{"openstack", "security", "group", "rule", "create", name, "--" + string(shortfall.Direction), "--protocol", traffic.Protocol}
			if traffic.HasPorts() {
				rule = append(rule, "--dst-port", traffic.Ports(":"))
			}
			commands = append(commands, append(rule, "--remote-ip", cidr).String())
		}
	}
	for _, host := range shortfall.At {
		commands = append(commands, cloud.Command{"openstack", "port", "set", s.members[host].ID, "--security-group", name}.String())
	}
	return commands
}
