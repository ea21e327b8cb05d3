// Package opennebula stands in for OpenNebula's XML-RPC API.
package opennebula

import (
	"fmt"
	"net/http"

	"leadline/tests/standin"
)

// Password has what XML and YAML would take for their own.
const Password = `<lab>: "&#`

// VM is a virtual machine.
type VM struct {
	ID          int    `xml:"ID"`
	Name        string `xml:"NAME"`
	UUID        string `xml:"TEMPLATE>OS>UUID,omitempty"`
	ContextAddr string `xml:"TEMPLATE>CONTEXT>ETH0_IP,omitempty"`
	NIC         NIC    `xml:"TEMPLATE>NIC"`
}

// NIC is a VM's place in a network.
type NIC struct {
	ID      int    `xml:"NIC_ID"`
	Address string `xml:"IP"`
	MAC     string `xml:"MAC"`
	Network string `xml:"NETWORK"`
	Driver  string `xml:"VN_MAD"`
	Groups  string `xml:"SECURITY_GROUPS,omitempty"`
}

// Group is a security group.
type Group struct {
	ID          int    `xml:"ID"`
	Name        string `xml:"NAME"`
	Updating    []int  `xml:"UPDATING_VMS>ID"`
	Failed      []int  `xml:"ERROR_VMS>ID"`
	Description string `xml:"TEMPLATE>DESCRIPTION,omitempty"`
	VMs         string `xml:"TEMPLATE>LEADLINE_VMS,omitempty"`
	Rules       []Rule `xml:"TEMPLATE>RULE"`
}

// Rule is a rule of a group.
type Rule struct {
	Protocol string `xml:"PROTOCOL"`
	Type     string `xml:"RULE_TYPE"`
	Ports    string `xml:"RANGE,omitempty"`
	Address  string `xml:"IP,omitempty"`
	Size     string `xml:"SIZE,omitempty"`
	Network  string `xml:"NETWORK_ID,omitempty"`
}

// Network is a virtual network.
type Network struct {
	ID     int     `xml:"ID"`
	Name   string  `xml:"NAME"`
	Ranges []Range `xml:"AR_POOL>AR"`
}

// Range is an address range.
type Range struct {
	ID      int    `xml:"AR_ID"`
	Type    string `xml:"TYPE"`
	Address string `xml:"IP,omitempty"`
	Size    int    `xml:"SIZE"`
	Used    int    `xml:"USED_LEASES,omitempty"`
	// Service is the controller manager's mark.
	Service string `xml:"LB_NAME,omitempty"`
}

// Template is a VM template.
type Template struct {
	ID      int      `xml:"ID"`
	Name    string   `xml:"NAME"`
	Context *Context `xml:"TEMPLATE>CONTEXT"`
}

// Context is what a VM is told when it boots.
type Context struct {
	Network string `xml:"NETWORK"`
}

// Cloud is what one user sees.
type Cloud struct {
	standin.Server
	VMs []*VM
	// Groups begin with the default one, which every machine is in.
	Groups    []*Group
	Networks  []Network
	Templates []Template

	routers map[int]*router
}

// New returns a cloud that has all that the controller manager needs.
func New(machines int) *Cloud {
	c := &Cloud{
		routers: map[int]*router{},
		Groups:  []*Group{{Name: "default", Rules: []Rule{{Protocol: "ALL", Type: "OUTBOUND"}, {Protocol: "ALL", Type: "INBOUND"}}}},
		Networks: []Network{{ID: 7, Name: "private", Ranges: []Range{
			{ID: 1, Type: "ETHER", Size: 16}, {Type: "IP4", Address: "10.77.0.2", Size: 2000, Used: machines},
		}}},
		Templates: []Template{{ID: 3, Name: "virtual-router", Context: &Context{Network: "YES"}}},
	}
	for i, machine := range standin.Machines(machines) {
		address := machine.Addr.String()
		c.VMs = append(c.VMs, &VM{
			ID: 40 + i, Name: fmt.Sprint("vm-", i), UUID: fmt.Sprint("uuid-", i), ContextAddr: address,
			NIC: NIC{Address: address, MAC: machine.MAC, Network: "private", Driver: "vxlan", Groups: "0"},
		})
	}
	c.Handler = http.HandlerFunc(c.handle)
	return c
}

// CutInternalTraffic implements part of standin.Cloud.
func (c *Cloud) CutInternalTraffic() { c.Groups[0].Rules = c.Groups[0].Rules[:1] }

// State implements part of standin.Cloud.
func (c *Cloud) State() string { return c.Snapshot(&c.VMs, &c.Groups) }

// Access implements part of standin.Cloud.
func (*Cloud) Access(url string) (string, map[string]string) {
	return url + "/RPC2", map[string]string{"username": "integrator", "password": Password}
}
