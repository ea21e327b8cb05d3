package ec2

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"leadline/lib/cloud"
)

// group is a security group of the owner's. Juju would revoke what is added to its own.
type group struct {
	*provider
	name, vpc string
	// SecurityGroup has no GroupId until the group is made.
	types.SecurityGroup
}

func (p *provider) owns(g types.SecurityGroup, name string) bool {
	return aws.ToString(g.GroupName) == name && aws.ToString(g.Description) == p.owner.Mark()
}

func (s *site) group(name, vpc string) (*group, error) {
	g := &group{provider: s.provider, name: name, vpc: vpc}
	for _, listed := range s.groups {
		if aws.ToString(listed.GroupName) == name && aws.ToString(listed.VpcId) == vpc {
			if !s.owns(listed, name) {
				return nil, api.NameTaken("group", name)
			}
			g.SecurityGroup = listed
		}
	}
	return g, nil
}

func (g *group) id() string { return aws.ToString(g.GroupId) }

func (g *group) create(tags ...types.Tag) cloud.Change {
	return cloud.Change{Summary: fmt.Sprintf("create group %s in %s", g.name, g.vpc), Apply: func(ctx context.Context) error {
		in := &sdk.CreateSecurityGroupInput{GroupName: &g.name, VpcId: &g.vpc, Description: aws.String(g.owner.Mark())}
		if len(tags) > 0 {
			in.TagSpecifications = []types.TagSpecification{{ResourceType: types.ResourceTypeSecurityGroup, Tags: tags}}
		}
		// An earlier request may have made it, and lost its reply.
		if _, err := call(ctx, g.client.CreateSecurityGroup, in, "InvalidGroup.Duplicate"); err != nil {
			return err
		}
		return cloud.Retry(ctx, func() error {
			listed, err := g.listGroups(ctx, append(where("vpc-id", g.vpc), where("group-name", g.name)...))
			switch {
			case err != nil:
				return err
			case len(listed) == 0:
				return api.Busy("the new group is not listed yet")
			case !g.owns(listed[0], g.name):
				return api.NameTaken("group", g.name)
			}
			g.SecurityGroup = listed[0]
			return nil
		})
	}}
}

// compare returns what the group lacks of some traffic with its own members, and all else that it allows.
func (g *group) compare(direction cloud.Direction, wanted []cloud.Traffic) (missing []cloud.Traffic, surplus []types.IpPermission) {
	missing = slices.Clone(wanted)
	for _, permission := range permissionsOf(g.SecurityGroup, direction) {
		traffic := trafficOf(permission)
		permission.UserIdGroupPairs = slices.DeleteFunc(slices.Clone(permission.UserIdGroupPairs), func(pair types.UserIdGroupPair) bool {
			kept := aws.ToString(pair.GroupId) == g.id() && slices.Contains(wanted, traffic)
			missing = slices.DeleteFunc(missing, func(t cloud.Traffic) bool { return kept && t == traffic })
			return kept
		})
		if len(permission.UserIdGroupPairs)+len(permission.IpRanges)+len(permission.Ipv6Ranges)+len(permission.PrefixListIds) > 0 {
			surplus = append(surplus, permission)
		}
	}
	return missing, surplus
}

// allow returns the change, if one is due, after which the group allows some
// traffic with its own members and nothing else. A new group lets everything
// out, which would undo the limits of each machine that joins it.
func (g *group) allow(direction cloud.Direction, wanted []cloud.Traffic) []cloud.Change {
	missing, surplus := g.compare(direction, wanted)
	if len(missing)+len(surplus) == 0 && g.id() != "" {
		return nil
	}
	summary := fmt.Sprintf("set the %s of group %s: allow %s with its own members", direction, g.name, cloud.Describe(wanted))
	if len(wanted) == 0 {
		summary = fmt.Sprintf("set the %s of group %s: no rules", direction, g.name)
	}
	return []cloud.Change{{Summary: summary, Apply: func(ctx context.Context) error {
		missing, surplus := g.compare(direction, wanted)
		// One at a time, since one duplicate fails a whole request.
		for _, traffic := range missing {
			if err := g.authorize(ctx, direction, traffic); err != nil {
				return err
			}
		}
		return g.revoke(ctx, direction, surplus)
	}}}
}

func (g *group) authorize(ctx context.Context, direction cloud.Direction, traffic cloud.Traffic) (err error) {
	const duplicate = "InvalidPermission.Duplicate"
	rule := []types.IpPermission{{IpProtocol: aws.String("-1"), UserIdGroupPairs: []types.UserIdGroupPair{{GroupId: g.GroupId}}}}
	switch {
	case traffic.HasPorts():
		rule[0].IpProtocol, rule[0].FromPort, rule[0].ToPort = &traffic.Protocol, new(int32(traffic.First)), new(int32(traffic.Last))
	case traffic.Protocol != cloud.AnyProtocol:
		// ICMP has its type and code in place of ports, and -1 is all of them.
		rule[0].IpProtocol, rule[0].FromPort, rule[0].ToPort = &traffic.Protocol, aws.Int32(-1), aws.Int32(-1)
	}
	if direction == cloud.Egress {
		_, err = call(ctx, g.client.AuthorizeSecurityGroupEgress, &sdk.AuthorizeSecurityGroupEgressInput{GroupId: g.GroupId, IpPermissions: rule}, duplicate)
	} else {
		_, err = call(ctx, g.client.AuthorizeSecurityGroupIngress, &sdk.AuthorizeSecurityGroupIngressInput{GroupId: g.GroupId, IpPermissions: rule}, duplicate)
	}
	return err
}

func (g *group) revoke(ctx context.Context, direction cloud.Direction, rules []types.IpPermission) (err error) {
	const gone = "InvalidPermission.NotFound"
	for _, rule := range rules {
		// The SDK would send an empty list as a parameter, which EC2 refuses.
		one := []types.IpPermission{{
			IpProtocol: rule.IpProtocol, FromPort: rule.FromPort, ToPort: rule.ToPort, UserIdGroupPairs: orNil(rule.UserIdGroupPairs),
			IpRanges: orNil(rule.IpRanges), Ipv6Ranges: orNil(rule.Ipv6Ranges), PrefixListIds: orNil(rule.PrefixListIds),
		}}
		if direction == cloud.Egress {
			_, err = call(ctx, g.client.RevokeSecurityGroupEgress, &sdk.RevokeSecurityGroupEgressInput{GroupId: g.GroupId, IpPermissions: one}, gone)
		} else {
			_, err = call(ctx, g.client.RevokeSecurityGroupIngress, &sdk.RevokeSecurityGroupIngressInput{GroupId: g.GroupId, IpPermissions: one}, gone)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func orNil[T any](list []T) []T {
	if len(list) == 0 {
		return nil
	}
	return list
}

// attach reads the interface's groups afresh, since it must send them all.
func (g *group) attach(device string, wanted bool) cloud.Change {
	return cloud.Membership("group "+g.name, "interface "+device, wanted, func(ctx context.Context) error {
		fresh, err := g.listInterfaces(ctx, where("network-interface-id", device))
		if err != nil || len(fresh) == 0 {
			return err
		}
		others := slices.DeleteFunc(idsOf(fresh[0].Groups), func(id string) bool { return id == g.id() })
		if len(others) == 0 {
			return api.Failed("changing interface "+device, errors.New("it would be left with no other group"))
		}
		if wanted {
			others = append(others, g.id())
		}
		_, err = call(ctx, g.client.ModifyNetworkInterfaceAttribute, &sdk.ModifyNetworkInterfaceAttributeInput{NetworkInterfaceId: &device, Groups: others})
		return err
	})
}

// purgeGroups returns the changes that delete the owner's groups of one name.
func (p *provider) purgeGroups(ctx context.Context, name string) ([]cloud.Change, error) {
	listed, err := p.listGroups(ctx, where("group-name", name))
	if err != nil {
		return nil, err
	}
	var changes []cloud.Change
	for _, found := range slices.DeleteFunc(listed, func(g types.SecurityGroup) bool { return !p.owns(g, name) }) {
		g := &group{provider: p, name: name, SecurityGroup: found}
		devices, err := p.listInterfaces(ctx, where("group-id", g.id()))
		if err != nil {
			return nil, err
		}
		for _, device := range devices {
			changes = append(changes, g.attach(aws.ToString(device.NetworkInterfaceId), false))
		}
		changes = append(changes, cloud.Change{Summary: "delete group " + name, Apply: func(ctx context.Context) error {
			_, err := call(ctx, p.client.DeleteSecurityGroup, &sdk.DeleteSecurityGroupInput{GroupId: g.GroupId}, "InvalidGroup.NotFound")
			return err
		}})
	}
	return changes, nil
}
