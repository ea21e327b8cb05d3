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
	"github.com/google/uuid"

	"leadline/lib/cloud"
)

// nic is a network interface with its instance.
type nic struct {
	id, vpc, subnet string
	groups          []string
	// model is the group of the Juju model that started the machine, if one did.
	model    string
	spans    []cloud.Span
	instance *types.Instance
}

func modelGroup(groups []types.GroupIdentifier) string {
	for _, g := range groups {
		if model, jujus := strings.CutPrefix(aws.ToString(g.GroupName), jujuPrefix); jujus && uuid.Validate(model) == nil {
			return aws.ToString(g.GroupId)
		}
	}
	return ""
}

type site struct {
	*provider
	cloud.Layout
	// all are the region's interfaces.
	all     []*nic
	members cloud.Members[nic]
	vpcs    []string
	groups  []types.SecurityGroup
}

// Survey reads the instances, and then the groups, ACLs and ranges of the VPCs that have members.
func (p *provider) Survey(ctx context.Context, machines []cloud.Machine) (cloud.Site, error) {
	instances, err := p.listInstances(ctx, nil)
	if err != nil {
		return nil, err
	}
	s, inventory := &site{provider: p}, cloud.Inventory[nic]{}
	for i := range instances {
		for _, device := range instances[i].NetworkInterfaces {
			n := &nic{
				id: aws.ToString(device.NetworkInterfaceId), vpc: aws.ToString(device.VpcId), subnet: aws.ToString(device.SubnetId),
				groups: idsOf(device.Groups), model: modelGroup(device.Groups), instance: &instances[i],
			}
			s.all = append(s.all, n)
			for _, address := range device.PrivateIpAddresses {
				spans, _ := cloud.ParseSpans(aws.ToString(address.PrivateIpAddress))
				n.spans = append(n.spans, spans...)
				inventory.Add(aws.ToString(address.PrivateIpAddress), aws.ToString(instances[i].PrivateDnsName), aws.ToString(device.MacAddress), n)
			}
		}
	}
	s.members, s.Hosts = inventory.Match(machines)
	for i, member := range s.members.Found {
		zone := aws.ToString(cmp.Or(member.instance.Placement, &types.Placement{}).AvailabilityZone)
		s.Hosts[i].Network, s.Hosts[i].Labels = "EC2 "+member.vpc, append([]string{member.subnet}, member.groups...)
		s.Hosts[i].ProviderID = fmt.Sprintf("aws:///%s/%s", zone, aws.ToString(member.instance.InstanceId))
		if !slices.Contains(s.vpcs, member.vpc) {
			s.vpcs = append(s.vpcs, member.vpc)
		}
	}
	if len(s.vpcs) == 0 {
		return s, nil
	}
	return s, cmp.Or(s.readRules(ctx), s.readRanges(ctx))
}

func (s *site) readRules(ctx context.Context) (err error) {
	if s.groups, err = s.listGroups(ctx, where("vpc-id", s.vpcs...)); err != nil {
		return err
	}
	acls, err := s.listACLs(ctx, where("vpc-id", s.vpcs...))
	if err != nil {
		return err
	}
	for _, direction := range []cloud.Direction{cloud.Ingress, cloud.Egress} {
		byGroup, groupErr := groupRules(s.groups, direction)
		bySubnet, aclErr := aclFilters(acls, direction)
		if err := cmp.Or(groupErr, aclErr); err != nil {
			return api.Failed("reading the rules", err)
		}
		groups := cloud.NewGroups(direction, byGroup)
		for i, member := range s.members.Found {
			if s.Hosts[i].Filters = append(s.Hosts[i].Filters, groups.Filter(member.groups)); bySubnet[member.subnet] != nil {
				s.Hosts[i].Filters = append(s.Hosts[i].Filters, bySubnet[member.subnet])
			}
		}
	}
	return nil
}

// readRanges finds where load balancers may be, which is anywhere in the VPC.
func (s *site) readRanges(ctx context.Context) error {
	reply, err := call(ctx, s.client.DescribeVpcs, &sdk.DescribeVpcsInput{Filters: where("vpc-id", s.vpcs...)})
	for _, vpc := range reply.Vpcs {
		for _, block := range vpc.CidrBlockAssociationSet {
			spans, _ := cloud.ParseSpans(aws.ToString(block.CidrBlock))
			s.Balancers = append(s.Balancers, spans...)
		}
	}
	return err
}

func permissionsOf(group types.SecurityGroup, direction cloud.Direction) []types.IpPermission {
	if direction == cloud.Egress {
		return group.IpPermissionsEgress
	}
	return group.IpPermissions
}

func trafficOf(permission types.IpPermission) cloud.Traffic {
	return cloud.Between(aws.ToString(permission.IpProtocol), int(aws.ToInt32(permission.FromPort)), int(aws.ToInt32(permission.ToPort)))
}

func groupRules(groups []types.SecurityGroup, direction cloud.Direction) (map[string][]*cloud.Rule, error) {
	rules := map[string][]*cloud.Rule{}
	for _, group := range groups {
		id := aws.ToString(group.GroupId)
		rules[id] = nil
		for _, permission := range permissionsOf(group, direction) {
			var peers cloud.Selector
			for _, given := range permission.IpRanges {
				spans, err := cloud.ParseSpans(aws.ToString(given.CidrIp))
				if err != nil {
					return nil, fmt.Errorf("group %s: %w", id, err)
				}
				peers.Spans = append(peers.Spans, spans...)
			}
			for _, pair := range permission.UserIdGroupPairs {
				peers.Labels = append(peers.Labels, aws.ToString(pair.GroupId))
			}
			name, traffic := "group "+aws.ToString(group.GroupName), []cloud.Traffic{trafficOf(permission)}
			rules[id] = append(rules[id], &cloud.Rule{Name: name, Action: cloud.Allow, Traffic: traffic, Peers: []cloud.Selector{peers}})
			if len(permission.PrefixListIds) > 0 {
				rules[id] = append(rules[id], &cloud.Rule{Name: "a prefix list in " + name, Action: cloud.Allow, Traffic: traffic, Unsure: true})
			}
		}
	}
	return rules, nil
}

// aclFilters returns each subnet's network ACL, which judges only what leaves or enters the subnet.
func aclFilters(acls []types.NetworkAcl, direction cloud.Direction) (map[string]*cloud.Filter, error) {
	filters := map[string]*cloud.Filter{}
	for _, acl := range acls {
		id := aws.ToString(acl.NetworkAclId)
		var entries []*cloud.Rule
		for _, entry := range slices.SortedFunc(slices.Values(acl.Entries), func(a, b types.NetworkAclEntry) int {
			return cmp.Compare(aws.ToInt32(a.RuleNumber), aws.ToInt32(b.RuleNumber))
		}) {
			if aws.ToBool(entry.Egress) != (direction == cloud.Egress) || entry.CidrBlock == nil {
				continue
			}
			spans, err := cloud.ParseSpans(*entry.CidrBlock)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", id, err)
			}
			ports := cmp.Or(entry.PortRange, &types.PortRange{To: aws.Int32(65535)})
			rule := &cloud.Rule{
				Name: fmt.Sprintf("%s #%d", id, aws.ToInt32(entry.RuleNumber)), Action: cloud.Deny, Firm: true, Peers: []cloud.Selector{{Spans: spans}},
				Traffic: []cloud.Traffic{cloud.Between(aws.ToString(entry.Protocol), int(aws.ToInt32(ports.From)), int(aws.ToInt32(ports.To)))},
			}
			if entry.RuleAction == types.RuleActionAllow {
				rule.Action = cloud.Allow
			}
			entries = append(entries, rule)
		}
		for _, association := range acl.Associations {
			subnet := aws.ToString(association.SubnetId)
			within := &cloud.Rule{
				Name: "no ACL within " + subnet, Action: cloud.Allow, Implied: true,
				Peers: []cloud.Selector{{Labels: []string{subnet}}}, Traffic: []cloud.Traffic{cloud.Whole(cloud.AnyProtocol)},
			}
			filters[subnet] = &cloud.Filter{
				Direction: direction, Stateless: true, Tiers: [][]*cloud.Rule{{within}, entries}, Default: &cloud.Rule{Name: id, Action: cloud.Deny, Firm: true},
			}
		}
	}
	return filters, nil
}
