// Package ec2 stands in for EC2's query API.
package ec2

import (
	"fmt"
	"net/http"
	"slices"

	"leadline/tests/standin"
)

// Where the stand-in's machines are, and the key that it accepts.
const (
	VPC       = "vpc-0123456789abcdef0"
	Subnet    = "subnet-a"
	zone      = "lab-1a"
	accessKey = "AKIALEADLINELAB"
)

// Instance is a virtual machine.
type Instance struct {
	ID        string    `xml:"instanceId"`
	DNSName   string    `xml:"privateDnsName"`
	Type      string    `xml:"instanceType"`
	State     string    `xml:"instanceState>name"`
	Zone      string    `xml:"placement>availabilityZone"`
	Tags      []Tag     `xml:"tagSet>item" json:",omitempty"`
	Interface Interface `xml:"networkInterfaceSet>item"`
}

// Tag is a key with its value.
type Tag struct {
	Key   string `xml:"key"`
	Value string `xml:"value"`
}

// Interface is an instance's place in a subnet.
type Interface struct {
	ID      string     `xml:"networkInterfaceId"`
	VPC     string     `xml:"vpcId"`
	Subnet  string     `xml:"subnetId"`
	Status  string     `xml:"status"`
	MAC     string     `xml:"macAddress"`
	Address string     `xml:"privateIpAddressesSet>item>privateIpAddress"`
	Groups  []GroupRef `xml:"groupSet>item"`
}

// GroupRef names a security group.
type GroupRef struct {
	ID string `xml:"groupId"`
	// Name is not given in a rule.
	Name string `xml:"groupName,omitempty"`
}

// Group is a security group.
type Group struct {
	ID          string       `xml:"groupId"`
	Name        string       `xml:"groupName"`
	Description string       `xml:"groupDescription"`
	VPC         string       `xml:"vpcId"`
	Ingress     []Permission `xml:"ipPermissions>item"`
	Egress      []Permission `xml:"ipPermissionsEgress>item"`
	Tags        []Tag        `xml:"tagSet>item"`
}

// Permission is a group's rule, with one kind of peer.
type Permission struct {
	Protocol string     `xml:"ipProtocol"`
	From     string     `xml:"fromPort,omitempty"`
	To       string     `xml:"toPort,omitempty"`
	Groups   []GroupRef `xml:"groups>item"`
	Ranges   []Range    `xml:"ipRanges>item"`
	Lists    []List     `xml:"prefixListIds>item"`
}

// Range is a range of peers.
type Range struct {
	CIDR string `xml:"cidrIp"`
}

// List is a prefix list of peers.
type List struct {
	ID string `xml:"prefixListId"`
}

// ACL is a network ACL.
type ACL struct {
	ID      string  `xml:"networkAclId"`
	Subnet  string  `xml:"associationSet>item>subnetId"`
	Entries []Entry `xml:"entrySet>item"`
}

// Entry is a rule of an ACL.
type Entry struct {
	Number   int        `xml:"ruleNumber"`
	Protocol string     `xml:"protocol"`
	Action   string     `xml:"ruleAction"`
	Egress   bool       `xml:"egress"`
	CIDR     string     `xml:"cidrBlock"`
	Ports    *PortRange `xml:"portRange"`
}

// PortRange is the ports of an Entry.
type PortRange struct {
	From int `xml:"from"`
	To   int `xml:"to"`
}

// Cloud is one region with one VPC.
type Cloud struct {
	standin.Server
	Instances []*Instance
	// Groups begin with that of Juju's model, which every machine is in.
	Groups []*Group
	ACLs   []ACL

	balancers map[string]*balancer
}

func anywhere() []Permission { return []Permission{{Protocol: "-1", Ranges: []Range{{"0.0.0.0/0"}}}} }

// OpenACL returns the ACL that a subnet has by default.
func OpenACL(subnet string) ACL {
	acl := ACL{ID: "acl-" + subnet, Subnet: subnet}
	for _, egress := range []bool{false, true} {
		acl.Entries = append(acl.Entries,
			Entry{Number: 32767, Protocol: "-1", Action: "deny", Egress: egress, CIDR: "0.0.0.0/0"},
			Entry{Number: 100, Protocol: "-1", Action: "allow", Egress: egress, CIDR: "0.0.0.0/0"})
	}
	return acl
}

// New returns a region as Juju leaves it: one group for the model, and one for each machine.
func New(machines int) *Cloud {
	model := modelGroup("sg-model", ModelGroup)
	c := &Cloud{ACLs: []ACL{OpenACL(Subnet)}, Groups: []*Group{model}, balancers: map[string]*balancer{}}
	for i, machine := range standin.Machines(machines) {
		own := &Group{ID: fmt.Sprint("sg-machine", i), Name: fmt.Sprint(model.Name, "-", i), VPC: VPC, Egress: anywhere()}
		c.Groups = append(c.Groups, own)
		c.Instances = append(c.Instances, &Instance{
			ID: fmt.Sprint("i-", i), DNSName: machine.Name + ".ec2.internal", Type: "m7i.large", State: "running", Zone: zone,
			Interface: Interface{
				ID: fmt.Sprint("eni-", i), VPC: VPC, Subnet: Subnet, Status: "in-use", MAC: machine.MAC, Address: machine.Addr.String(),
				Groups: []GroupRef{own.ref(), model.ref()},
			},
		})
	}
	c.Handler = http.HandlerFunc(c.handle)
	return c
}

func (g *Group) ref() GroupRef { return GroupRef{ID: g.ID, Name: g.Name} }

// CutInternalTraffic implements part of standin.Cloud.
func (c *Cloud) CutInternalTraffic() {
	for _, group := range c.Groups {
		group.Ingress = slices.DeleteFunc(group.Ingress, func(p Permission) bool { return len(p.Groups) > 0 })
	}
}

// State implements part of standin.Cloud.
func (c *Cloud) State() string { return c.Snapshot(&c.Instances, &c.Groups) }

// Access implements part of standin.Cloud.
func (*Cloud) Access(url string) (string, map[string]string) {
	return url, map[string]string{"access-key": accessKey, "secret-key": "the/lab+key"}
}
