package ec2

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"leadline/lib/cloud"
)

// rule is a group's permission for one peer, which is in one of the last four fields.
type rule struct {
	protocol            string
	from, to            int32
	group, v4, v6, list string
}

func rulesOf(g types.SecurityGroup, direction cloud.Direction) (rules []rule) {
	for _, permission := range permissionsOf(g, direction) {
		add := func(r rule) {
			r.protocol, r.from, r.to = aws.ToString(permission.IpProtocol), aws.ToInt32(permission.FromPort), aws.ToInt32(permission.ToPort)
			rules = append(rules, r)
		}
		for _, peer := range permission.UserIdGroupPairs {
			add(rule{group: aws.ToString(peer.GroupId)})
		}
		for _, peer := range permission.IpRanges {
			add(rule{v4: aws.ToString(peer.CidrIp)})
		}
		for _, peer := range permission.Ipv6Ranges {
			add(rule{v6: aws.ToString(peer.CidrIpv6)})
		}
		for _, peer := range permission.PrefixListIds {
			add(rule{list: aws.ToString(peer.PrefixListId)})
		}
	}
	return rules
}

const allProtocols = "-1"

func (r rule) of(traffic cloud.Traffic) rule {
	switch {
	case traffic.Protocol == cloud.AnyProtocol:
		r.protocol, r.from, r.to = allProtocols, 0, 0
	case traffic.HasPorts():
		r.protocol, r.from, r.to = traffic.Protocol, int32(traffic.First), int32(traffic.Last)
	default:
		// ICMP has its type and code in place of ports, and -1 is all of them.
		r.protocol, r.from, r.to = traffic.Protocol, -1, -1
	}
	return r
}

// same overlooks the ports that EC2 leaves out of its lists, for a protocol that has none.
func (r rule) same(other rule) bool {
	plain := func(r rule) rule { return r.of(cloud.Between(r.protocol, int(r.from), int(r.to))) }
	return plain(r) == plain(other)
}

// permissions has no empty list, which the SDK would send and EC2 refuse.
func (r rule) permissions() []types.IpPermission {
	permission := types.IpPermission{IpProtocol: &r.protocol}
	if r.protocol != allProtocols {
		permission.FromPort, permission.ToPort = &r.from, &r.to
	}
	switch {
	case r.group != "":
		permission.UserIdGroupPairs = []types.UserIdGroupPair{{GroupId: &r.group}}
	case r.v4 != "":
		permission.IpRanges = []types.IpRange{{CidrIp: &r.v4}}
	case r.v6 != "":
		permission.Ipv6Ranges = []types.Ipv6Range{{CidrIpv6: &r.v6}}
	default:
		permission.PrefixListIds = []types.PrefixListId{{PrefixListId: &r.list}}
	}
	return []types.IpPermission{permission}
}

func without(rules, others []rule) []rule {
	return slices.DeleteFunc(slices.Clone(rules), func(r rule) bool { return slices.ContainsFunc(others, r.same) })
}

// allow returns the change, if one is due, after which the group allows some
// traffic with its model or else its own members, and with some ranges, and nothing
// else. A new group lets everything out, which would undo the limits of each machine that joins it.
func (g *group) allow(direction cloud.Direction, traffic []cloud.Traffic, ranges []string) []cloud.Change {
	// A new group has its ID, and its first rule, only when the change is made.
	compare := func() (missing, surplus []rule) {
		var wanted []rule
		for _, t := range traffic {
			wanted = append(wanted, rule{group: cmp.Or(g.model, g.id())}.of(t))
			for _, cidr := range ranges {
				wanted = append(wanted, rule{v4: cidr}.of(t))
			}
		}
		has := rulesOf(g.SecurityGroup, direction)
		return without(wanted, has), without(has, wanted)
	}
	if missing, surplus := compare(); len(missing)+len(surplus) == 0 && g.id() != "" {
		return nil
	}
	outcome := "no rules"
	if len(traffic) > 0 {
		outcome = fmt.Sprintf("allow %s with %s", cloud.Describe(traffic), strings.Join(append([]string{cmp.Or(g.model, "its own members")}, ranges...), ", "))
	}
	return []cloud.Change{{Summary: fmt.Sprintf("set the %s of group %s: %s", direction, g.name, outcome), Apply: func(ctx context.Context) error {
		missing, surplus := compare()
		if err := g.authorize(ctx, direction, missing); err != nil {
			return err
		}
		return g.revoke(ctx, direction, surplus)
	}}}
}

// inherit returns the change, if one is due, after which the group admits all that the one which it replaces does.
func (g *group) inherit() []cloud.Change {
	if g.replaces == nil {
		return nil
	}
	missing := without(rulesOf(g.replaces.SecurityGroup, cloud.Ingress), rulesOf(g.SecurityGroup, cloud.Ingress))
	if len(missing) == 0 {
		return nil
	}
	return []cloud.Change{{Summary: fmt.Sprintf("copy the ingress of group %s to %s", g.replaces.name, g.name), Apply: func(ctx context.Context) error {
		return g.authorize(ctx, cloud.Ingress, missing)
	}}}
}

// authorize sends one rule at a time, since one duplicate fails a whole request.
func (g *group) authorize(ctx context.Context, direction cloud.Direction, rules []rule) (err error) {
	const duplicate = "InvalidPermission.Duplicate"
	for _, r := range rules {
		if direction == cloud.Egress {
			_, err = call(ctx, g.client.AuthorizeSecurityGroupEgress, &sdk.AuthorizeSecurityGroupEgressInput{GroupId: g.GroupId, IpPermissions: r.permissions()}, duplicate)
		} else {
			_, err = call(ctx, g.client.AuthorizeSecurityGroupIngress, &sdk.AuthorizeSecurityGroupIngressInput{GroupId: g.GroupId, IpPermissions: r.permissions()}, duplicate)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *group) revoke(ctx context.Context, direction cloud.Direction, rules []rule) (err error) {
	const gone = "InvalidPermission.NotFound"
	for _, r := range rules {
		if direction == cloud.Egress {
			_, err = call(ctx, g.client.RevokeSecurityGroupEgress, &sdk.RevokeSecurityGroupEgressInput{GroupId: g.GroupId, IpPermissions: r.permissions()}, gone)
		} else {
			_, err = call(ctx, g.client.RevokeSecurityGroupIngress, &sdk.RevokeSecurityGroupIngressInput{GroupId: g.GroupId, IpPermissions: r.permissions()}, gone)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
