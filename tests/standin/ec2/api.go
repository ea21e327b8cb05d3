package ec2

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"leadline/tests/standin"
)

// reply holds the fields of every action's reply.
type reply struct {
	XMLName     xml.Name
	Instances   []reservation      `xml:"reservationSet>item"`
	Groups      []*Group           `xml:"securityGroupInfo>item"`
	ACLs        []ACL              `xml:"networkAclSet>item"`
	Interfaces  []Interface        `xml:"networkInterfaceSet>item"`
	VPCRange    string             `xml:"vpcSet>item>cidrBlockAssociationSet>item>cidrBlock,omitempty"`
	Zones       []availabilityZone `xml:"availabilityZoneInfo>item"`
	Subnets     []subnet           `xml:"subnetSet>item"`
	RouteTables []routeTable       `xml:"routeTableSet>item"`
	GroupID     string             `xml:"groupId,omitempty"`
	Next        string             `xml:"nextToken,omitempty"`
}

type reservation struct {
	Instance listedInstance `xml:"instancesSet>item"`
}

// listedInstance repeats the groups of its interface.
type listedInstance struct {
	*Instance
	Groups []GroupRef `xml:"groupSet>item"`
}

// errorCode is one of EC2's, and empty for none.
type errorCode string

func (c *Cloud) handle(w http.ResponseWriter, r *http.Request) {
	action := r.PostFormValue("Action")
	var code errorCode
	status, answer := http.StatusBadRequest, reply{XMLName: xml.Name{Local: action + "Response"}}
	switch c.Admit("ec2:"+action, strings.HasPrefix(r.Header.Get("Authorization"), "AWS4-HMAC-SHA256 Credential="+accessKey+"/")) {
	case standin.Rejected:
		status, code = http.StatusUnauthorized, "AuthFailure"
	case standin.Limited:
		status, code = http.StatusServiceUnavailable, "RequestLimitExceeded"
	case standin.Forbidden:
		status, code = http.StatusForbidden, "UnauthorizedOperation"
	default:
		if r.PostFormValue("Version") == balancerVersion {
			c.serveBalancer(w, action, form{r.PostForm})
			return
		}
		code = c.serve(action, form{r.PostForm}, &answer)
	}
	w.Header().Set("Content-Type", "text/xml")
	if code != "" {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Response><Errors><Error><Code>%s</Code><Message>The request was refused.</Message></Error></Errors><RequestID>1</RequestID></Response>", code)
		return
	}
	_ = xml.NewEncoder(w).Encode(answer) // The caller may be gone.
}

type form struct{ url.Values }

// list returns the values of a pattern such as "Tag.%d.Key".
func (f form) list(pattern string) []string {
	var values []string
	for i := 1; f.Has(fmt.Sprintf(pattern, i)); i++ {
		values = append(values, f.Get(fmt.Sprintf(pattern, i)))
	}
	return values
}

// admits reports whether one of some values passes the filter of this name, if there is one.
func (f form) admits(name string, values ...string) bool {
	i := slices.Index(f.list("Filter.%d.Name"), name)
	return i < 0 || slices.ContainsFunc(f.list(fmt.Sprintf("Filter.%d.Value.%%d", i+1)), func(pattern string) bool {
		return slices.ContainsFunc(values, func(value string) bool {
			matched, _ := path.Match(pattern, value)
			return matched
		})
	})
}

// names reports whether a list such as "GroupId.%d" has an ID, or is not given.
func (f form) names(pattern, id string) bool {
	return !f.Has(fmt.Sprintf(pattern, 1)) || slices.Contains(f.list(pattern), id)
}

func (f form) tags(prefix string) []Tag {
	var tags []Tag
	for i, key := range f.list(prefix + "Tag.%d.Key") {
		tags = append(tags, Tag{Key: key, Value: f.Get(fmt.Sprintf("%sTag.%d.Value", prefix, i+1))})
	}
	return tags
}

func (f form) permissions() (all []Permission) {
	for i, protocol := range f.list("IpPermissions.%d.IpProtocol") {
		prefix := fmt.Sprintf("IpPermissions.%d.", i+1)
		p := Permission{Protocol: protocol, From: f.Get(prefix + "FromPort"), To: f.Get(prefix + "ToPort")}
		for _, id := range f.list(prefix + "Groups.%d.GroupId") {
			p.Groups = append(p.Groups, GroupRef{ID: id})
		}
		for _, cidr := range f.list(prefix + "IpRanges.%d.CidrIp") {
			p.Ranges = append(p.Ranges, Range{cidr})
		}
		all = append(all, p)
	}
	return all
}

func page[T any](f form, all []T, keep func(T) bool) ([]T, string) {
	all = slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
	size, err := strconv.Atoi(f.Get("MaxResults"))
	if err != nil {
		size = len(all)
	}
	return standin.Page(all, f.Get("NextToken"), size)
}

func peersOf(permissions []Permission) (ids []string) {
	for _, permission := range permissions {
		for _, group := range permission.Groups {
			ids = append(ids, group.ID)
		}
	}
	return ids
}

func (c *Cloud) serve(action string, f form, answer *reply) errorCode {
	var instances []*Instance
	switch action {
	case "DescribeInstances":
		instances, answer.Next = page(f, c.Instances, func(i *Instance) bool {
			return f.names("InstanceId.%d", i.ID) && (f.admits("tag-key") || slices.ContainsFunc(i.Tags, func(tag Tag) bool { return f.admits("tag-key", tag.Key) }))
		})
		for _, instance := range instances {
			answer.Instances = append(answer.Instances, reservation{listedInstance{instance, instance.Interface.Groups}})
		}
	case "DescribeNetworkInterfaces":
		instances, answer.Next = page(f, c.Instances, func(i *Instance) bool {
			return f.admits("network-interface-id", i.Interface.ID) && slices.ContainsFunc(i.Interface.Groups, func(g GroupRef) bool { return f.admits("group-name", g.Name) })
		})
		for _, instance := range instances {
			answer.Interfaces = append(answer.Interfaces, instance.Interface)
		}
	case "DescribeSecurityGroups":
		// A group that was just made may not be listed yet.
		if !c.Unfinished() {
			answer.Groups, answer.Next = page(f, c.Groups, func(g *Group) bool {
				return f.names("GroupId.%d", g.ID) && f.admits("group-id", g.ID) && f.admits("vpc-id", g.VPC) && f.admits("group-name", g.Name) &&
					f.admits("ip-permission.group-id", peersOf(g.Ingress)...)
			})
		}
	case "DescribeNetworkAcls":
		answer.ACLs, answer.Next = page(f, c.ACLs, func(ACL) bool { return f.admits("vpc-id", VPC) })
	case "DescribeVpcs":
		answer.VPCRange = standin.Subnet
	case "DescribeAvailabilityZones", "DescribeSubnets", "DescribeRouteTables", "DescribeInstanceTopology":
		describeLayout(answer)
	case "CreateSecurityGroup":
		return c.createGroup(f, answer)
	case "ModifyNetworkInterfaceAttribute":
		return c.setGroups(f)
	case "CreateTags", "DeleteTags":
		c.setTags(f, action == "CreateTags")
	default:
		return c.changeGroup(action, f)
	}
	return ""
}

func (c *Cloud) createGroup(f form, answer *reply) errorCode {
	if slices.ContainsFunc(c.Groups, func(g *Group) bool { return g.Name == f.Get("GroupName") }) {
		return "InvalidGroup.Duplicate"
	}
	answer.GroupID = fmt.Sprint("sg-", c.NewID())
	c.Groups = append(c.Groups, &Group{
		ID: answer.GroupID, Name: f.Get("GroupName"), Description: f.Get("GroupDescription"), VPC: f.Get("VpcId"), Egress: anywhere(), Tags: f.tags("TagSpecification.1."),
	})
	return ""
}

func (c *Cloud) setGroups(f form) errorCode {
	const mostGroups = 5
	i := slices.IndexFunc(c.Instances, func(i *Instance) bool { return i.Interface.ID == f.Get("NetworkInterfaceId") })
	var groups []GroupRef
	for _, id := range f.list("SecurityGroupId.%d") {
		group := c.Group(id)
		if group == nil {
			return "InvalidGroup.NotFound"
		}
		groups = append(groups, group.ref())
	}
	switch {
	case i < 0:
		return "InvalidNetworkInterfaceID.NotFound"
	case len(groups) > mostGroups:
		return "SecurityGroupsPerInterfaceLimitExceeded"
	}
	c.Instances[i].Interface.Groups = groups
	return ""
}

func (c *Cloud) setTags(f form, add bool) {
	for _, instance := range c.Instances {
		if !slices.Contains(f.list("ResourceId.%d"), instance.ID) {
			continue
		}
		if instance.Tags = slices.DeleteFunc(instance.Tags, func(tag Tag) bool { return slices.Contains(f.list("Tag.%d.Key"), tag.Key) }); add {
			instance.Tags = append(instance.Tags, f.tags("")...)
		}
	}
}

// Group returns the group with an ID, or nil.
func (c *Cloud) Group(id string) *Group {
	if i := slices.IndexFunc(c.Groups, func(g *Group) bool { return g.ID == id }); i >= 0 {
		return c.Groups[i]
	}
	return nil
}

// deleteGroup refuses one that an interface has, or that another's rule names.
func (c *Cloud) deleteGroup(group *Group) errorCode {
	if slices.ContainsFunc(c.Instances, func(i *Instance) bool { return slices.Contains(i.Interface.Groups, group.ref()) }) ||
		slices.ContainsFunc(c.Groups, func(g *Group) bool {
			return g != group && slices.Contains(peersOf(slices.Concat(g.Ingress, g.Egress)), group.ID)
		}) {
		return "DependencyViolation"
	}
	c.Groups = slices.DeleteFunc(c.Groups, func(g *Group) bool { return g == group })
	return ""
}

func (c *Cloud) changeGroup(action string, f form) errorCode {
	group := c.Group(f.Get("GroupId"))
	verb, direction, _ := strings.Cut(action, "SecurityGroup")
	switch {
	case !slices.Contains([]string{"Delete", "Authorize", "Revoke"}, verb):
		return "InvalidAction"
	case group == nil:
		return "InvalidGroup.NotFound"
	case verb == "Delete":
		return c.deleteGroup(group)
	}
	rules := &group.Ingress
	if direction == "Egress" {
		rules = &group.Egress
	}
	for _, rule := range f.permissions() {
		switch at := slices.IndexFunc(*rules, func(p Permission) bool { return reflect.DeepEqual(p, rule) }); {
		case verb == "Authorize" && at >= 0:
			return "InvalidPermission.Duplicate"
		case verb == "Authorize":
			*rules = append(*rules, rule)
		case at < 0:
			return "InvalidPermission.NotFound"
		default:
			*rules = slices.Delete(*rules, at, at+1)
		}
	}
	return ""
}
