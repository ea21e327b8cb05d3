// Package openstack stands in for Keystone v3 and Neutron, and for what the controller manager asks of Nova and Octavia.
package openstack

import (
	"fmt"

	"leadline/tests/standin"
)

const (
	// Password has what an INI file would take for its own.
	Password = `the "lab";#\`
	network  = "network-1"
	subnet   = "subnet-1"
)

// Port is a server's place in a network.
type Port struct {
	ID       string    `json:"id"`
	Network  string    `json:"network_id"`
	Server   string    `json:"device_id"`
	Owner    string    `json:"device_owner"`
	Status   string    `json:"status"`
	MAC      string    `json:"mac_address"`
	IPs      []FixedIP `json:"fixed_ips"`
	Groups   []string  `json:"security_groups"`
	Secured  bool      `json:"port_security_enabled"`
	Revision int       `json:"revision_number"`
}

// FixedIP is an address of a port.
type FixedIP struct {
	Address string `json:"ip_address"`
	Subnet  string `json:"subnet_id"`
}

// Group is a security group.
type Group struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Description string `json:"description"`
	Stateful    bool   `json:"stateful"`
	Rules       []Rule `json:"security_group_rules"`
}

// Rule is a rule of a group. What is left out matches anything.
type Rule struct {
	ID           string `json:"id"`
	Group        string `json:"security_group_id"`
	Direction    string `json:"direction"`
	EtherType    string `json:"ethertype"`
	Protocol     string `json:"protocol,omitempty"`
	First        int    `json:"port_range_min,omitempty"`
	Last         int    `json:"port_range_max,omitempty"`
	RemoteGroup  string `json:"remote_group_id,omitempty"`
	Prefix       string `json:"remote_ip_prefix,omitempty"`
	AddressGroup string `json:"remote_address_group_id,omitempty"`
}

// Cloud is one project with one network.
type Cloud struct {
	standin.Server
	Ports []*Port
	// Groups begin with that of Juju's model, which every machine is in.
	Groups []*Group
	// QuotaSpent refuses new rules.
	QuotaSpent bool
	// Drivers are Octavia's providers. With none, the catalog has no Octavia.
	Drivers []string

	balancers map[string]*balancer
	floating  map[string]floatingIP
}

// newGroup returns a group as Neutron makes it, which lets everything out.
func newGroup(id, name string) *Group {
	return &Group{ID: id, Name: name, Stateful: true, Rules: []Rule{
		{ID: id + "-out4", Group: id, Direction: "egress", EtherType: "IPv4"}, {ID: id + "-out6", Group: id, Direction: "egress", EtherType: "IPv6"},
	}}
}

// New returns a project as Juju leaves it.
func New(machines int) *Cloud {
	model := newGroup("group-model", "juju-model")
	for _, rule := range []Rule{{Protocol: "tcp", First: 1, Last: 65535}, {Protocol: "udp", First: 1, Last: 65535}, {Protocol: "icmp"}} {
		rule.ID, rule.Group, rule.RemoteGroup, rule.Direction, rule.EtherType = "rule-"+rule.Protocol, model.ID, model.ID, "ingress", "IPv4"
		model.Rules = append(model.Rules, rule)
	}
	c := &Cloud{Groups: []*Group{model}, Drivers: []string{"amphora", "octavia"}, balancers: map[string]*balancer{}, floating: map[string]floatingIP{}}
	for i, machine := range standin.Machines(machines) {
		c.Ports = append(c.Ports, &Port{
			ID: fmt.Sprint("port-", i), Network: network, Server: fmt.Sprint("server-", i), Owner: "compute:nova", Status: "ACTIVE", MAC: machine.MAC,
			IPs: []FixedIP{{machine.Addr.String(), subnet}}, Groups: []string{model.ID}, Secured: true, Revision: 1,
		})
	}
	c.Handler = c.newRoutes()
	return c
}

// CutInternalTraffic implements part of standin.Cloud.
func (c *Cloud) CutInternalTraffic() { c.Groups[0].Rules = c.Groups[0].Rules[:2] }

// State implements part of standin.Cloud.
func (c *Cloud) State() string {
	c.Lock()
	defer c.Unlock()
	memberships := map[string][]string{}
	for _, port := range c.Ports {
		memberships[port.ID] = port.Groups
	}
	return standin.Dump(memberships) + standin.Dump(c.Groups)
}

// Access implements part of standin.Cloud.
func (*Cloud) Access(url string) (string, map[string]string) {
	return url + "/v3", map[string]string{"username": "integrator", "password": Password, "tenant-name": "lab", "domain-name": "users"}
}
