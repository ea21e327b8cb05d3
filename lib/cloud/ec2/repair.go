package ec2

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"leadline/lib/cloud"
)

// A repair puts the members' interfaces in a group that allows traffic from itself.

func (s *site) Opened() (opened cloud.Opening) {
	for _, g := range s.groups {
		if !s.owns(g, s.owner.Name()) {
			continue
		}
		for _, direction := range []cloud.Direction{cloud.Ingress, cloud.Egress} {
			for _, permission := range permissionsOf(g, direction) {
				if len(permission.UserIdGroupPairs) > 0 {
					opened.Traffic, opened.Egress = cloud.Union(append(opened.Traffic, trafficOf(permission))), opened.Egress || direction == cloud.Egress
				}
			}
		}
	}
	return opened
}

func (s *site) Plan(opening cloud.Opening) ([]cloud.Change, error) {
	var outbound []cloud.Traffic
	if opening.Egress {
		outbound = opening.Traffic
	}
	var changes []cloud.Change
	for _, vpc := range s.vpcs {
		g, err := s.group(s.owner.Name(), vpc)
		if err != nil {
			return nil, err
		}
		if g.id() == "" {
			changes = append(changes, g.create())
		}
		changes = slices.Concat(changes, g.allow(cloud.Egress, outbound), g.allow(cloud.Ingress, opening.Traffic))
		for _, device := range s.all {
			has := slices.Contains(device.groups, g.id())
			if wanted := device.vpc == vpc && slices.Contains(s.members, device) || has && !opening.Prune; wanted != has {
				changes = append(changes, g.attach(device.id, wanted))
			}
		}
	}
	return changes, nil
}

func (p *provider) Purge(ctx context.Context, part cloud.Part) ([]cloud.Change, error) {
	if part == cloud.Repairs {
		return p.purgeGroups(ctx, p.owner.Name())
	}
	groups, err := p.purgeGroups(ctx, p.nodeGroup())
	if err != nil {
		return nil, err
	}
	tags, err := p.purgeTags(ctx)
	return append(groups, tags...), err
}

func (s *site) Suggest(shortfall cloud.Shortfall) []cloud.Command {
	var ranges []string
	for _, cidr := range cloud.CIDRs(shortfall.Peers) {
		ranges = append(ranges, "{CidrIp="+cidr+"}")
	}
	var rules []string
	for _, t := range shortfall.Traffic {
		ports := ""
		if t.HasPorts() {
			ports = fmt.Sprintf(",FromPort=%d,ToPort=%d", t.First, t.Last)
		}
		rules = append(rules, fmt.Sprintf("IpProtocol=%s%s,IpRanges=[%s]", t.Protocol, ports, strings.Join(ranges, ",")))
	}
	var memberships [][]string
	for _, host := range shortfall.At {
		memberships = append(memberships, s.members[host].groups)
	}
	var commands []cloud.Command
	for _, id := range cloud.Cover(memberships) {
		commands = append(commands, append(cloud.Command{
			"aws", "ec2", "authorize-security-group-" + string(shortfall.Direction), "--region", s.region, "--group-id", id, "--ip-permissions",
		}, rules...))
	}
	return commands
}
