package ec2

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"leadline/lib/cloud"
)

// Suggest adds rules only where they last. Juju revokes ingress in its own groups,
// but for that of a group from itself, and the integrator sets the rules of the owner's.
func (s *site) Suggest(shortfall cloud.Shortfall) []string {
	if model := s.commonModel(shortfall); model != "" {
		return []string{s.authorizing(shortfall, model, "UserIdGroupPairs=[{GroupId="+model+"}]")}
	}
	lasts := map[string]bool{}
	for _, g := range s.groups {
		jujus := strings.HasPrefix(aws.ToString(g.GroupName), jujuPrefix) && shortfall.Direction == cloud.Ingress
		lasts[aws.ToString(g.GroupId)] = !jujus && aws.ToString(g.Description) != s.owner.Mark()
	}
	peers := "IpRanges=[{CidrIp=" + strings.Join(cloud.CIDRs(shortfall.Peers), "},{CidrIp=") + "}]"
	var commands []string
	var memberships [][]string
	for _, host := range shortfall.At {
		device := s.members[host]
		lasting := slices.DeleteFunc(slices.Clone(device.groups), func(id string) bool { return !lasts[id] })
		if memberships = append(memberships, lasting); len(lasting) == 0 {
			commands = append(commands, s.addingGroup(shortfall, device, peers)...)
		}
	}
	for _, id := range cloud.Cover(memberships) {
		commands = append(commands, s.authorizing(shortfall, id, peers))
	}
	return commands
}

// commonModel returns the group of the Juju model that has both ends of a shortfall, if one does.
func (s *site) commonModel(shortfall cloud.Shortfall) string {
	model := s.members[shortfall.At[0]].model
	for i, member := range s.members.Found {
		peer := slices.ContainsFunc(shortfall.Peers, func(span cloud.Span) bool { return span.Contains(s.Hosts[i].Span) })
		if shortfall.Outside || member.model != model && (peer || slices.Contains(shortfall.At, i)) {
			return ""
		}
	}
	return model
}

func (s *site) cli(verb string, words ...string) cloud.Command {
	return append(cloud.Command{"aws", "ec2", verb, "--region", s.region}, words...)
}

// authorizing takes the group as a shell is to read it.
func (s *site) authorizing(shortfall cloud.Shortfall, group, peers string) string {
	command := s.cli("authorize-security-group-"+string(shortfall.Direction), "--ip-permissions")
	for _, t := range shortfall.Traffic {
		r, ports := rule{}.of(t), ""
		if r.protocol != allProtocols {
			ports = fmt.Sprintf(",FromPort=%d,ToPort=%d", r.from, r.to)
		}
		command = append(command, "IpProtocol="+r.protocol+ports+","+peers)
	}
	return fmt.Sprintf("%s --group-id %s", command, group)
}

// addingGroup makes one for this machine alone, for the reason that a family does.
func (s *site) addingGroup(shortfall cloud.Shortfall, device *nic, peers string) []string {
	const group = `"$GROUP"`
	name := shortfall.Name() + "-" + device.id
	return []string{
		fmt.Sprintf("GROUP=$(%s)", s.cli("create-security-group", "--vpc-id", device.vpc, "--group-name", name, "--description", name, "--query", "GroupId", "--output", "text")),
		// A new group lets everything out.
		fmt.Sprintf("%s --group-id %s", s.cli("revoke-security-group-egress", "--ip-permissions", "IpProtocol=-1,IpRanges=[{CidrIp=0.0.0.0/0}]"), group),
		s.authorizing(shortfall, group, peers),
		// The list replaces the interface's, which another of these commands may have changed.
		fmt.Sprintf("%s %s $(%s)", s.cli("modify-network-interface-attribute", "--network-interface-id", device.id, "--groups"), group,
			s.cli("describe-network-interfaces", "--filters", "Name=network-interface-id,Values="+device.id, "--query", "NetworkInterfaces[].Groups[].GroupId", "--output", "text")),
	}
}
