package ec2

import (
	"context"
	"slices"

	"leadline/lib/cloud"
)

// A repair gives the members' interfaces groups that admit the members. A shared
// group admits itself, and a machine's own admits its model, as Juju's rules do.
// Members that this leaves out are named by their addresses.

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
	f := s.family(s.owner.Name())
	holders := slices.DeleteFunc(slices.Clone(s.all), func(device *nic) bool {
		return !slices.Contains(s.members, device) && (opening.Prune || len(f.heldBy(device)) == 0)
	})
	return f.arrange(holders, func(g *group, direction cloud.Direction) []cloud.Change {
		traffic := opening.Traffic
		if direction == cloud.Egress && !opening.Egress {
			traffic = nil
		}
		var others []cloud.Span
		for _, device := range holders {
			if device.vpc == g.vpc && device.model != g.model {
				others = append(others, device.spans...)
			}
		}
		return g.allow(direction, traffic, cloud.CIDRs(cloud.Join(others)))
	})
}

func (p *provider) Purge(ctx context.Context, part cloud.Part) ([]cloud.Change, error) {
	if part == cloud.Repairs {
		return p.purgeFamily(ctx, p.owner.Name())
	}
	groups, err := p.purgeFamily(ctx, p.nodeGroup())
	if err != nil {
		return nil, err
	}
	tags, err := p.purgeTags(ctx)
	return append(groups, tags...), err
}
