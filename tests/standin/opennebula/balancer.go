package opennebula

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"leadline/tests/standin"
)

// router is a virtual router. Its one VM has the same ID.
type router struct {
	ID   int    `xml:"ID"`
	Name string `xml:"NAME"`
	VMs  []int  `xml:"VMS>ID"`
	// Settings are the template that its VM was last given.
	Settings string `xml:"-"`
}

func (c *Cloud) network(id int) *Network {
	if i := slices.IndexFunc(c.Networks, func(n Network) bool { return n.ID == id }); i >= 0 {
		return &c.Networks[i]
	}
	return nil
}

func (c *Cloud) serveNetwork(method string, params []param) outcome {
	n, given := c.network(params[0].Number), attributes(params[1].Text)
	if n == nil {
		return outcome{text: "Error getting virtual network.", code: missing}
	}
	id := n.ID
	at := slices.IndexFunc(n.Ranges, func(r Range) bool { return strconv.Itoa(r.ID) == given["AR_ID"] })
	switch {
	case method == "one.vn.info":
		return document("VNET", *n)
	case method == "one.vn.reserve" && at >= 0 && n.Ranges[at].Used < n.Ranges[at].Size:
		id = c.reserve(&n.Ranges[at], given)
	case method == "one.vn.update_ar" && at >= 0:
		n.Ranges[at].Service = given["LB_NAME"]
	case method == "one.vn.rm_ar":
		n.Ranges = slices.DeleteFunc(n.Ranges, func(r Range) bool { return r.ID == params[1].Number })
	case method == "one.vn.delete":
		c.Networks = slices.DeleteFunc(c.Networks, func(other Network) bool { return other.ID == id })
	case method != "one.vn.hold" && method != "one.vn.release":
		return outcome{text: "No such method or address range, or no free lease.", code: badRequest}
	}
	return outcome{number: id}
}

// reserve moves one lease to a network of its own, or to the one that is given, and returns that one's ID.
func (c *Cloud) reserve(from *Range, given map[string]string) int {
	taken := Range{ID: c.NewID(), Type: from.Type, Size: 1}
	if from.Used++; from.Address != "" {
		taken.Address = fmt.Sprint("10.77.4.", from.Used)
	}
	id, err := strconv.Atoi(given["NETWORK_ID"])
	if err != nil {
		id = c.NewID()
		c.Networks = append(c.Networks, Network{ID: id, Name: given["NAME"]})
	}
	c.network(id).Ranges = append(c.network(id).Ranges, taken)
	return id
}

func (c *Cloud) serveRouter(method string, params []param) outcome {
	id := params[0].Number
	switch r := c.routers[id]; {
	case method == "one.vrouterpool.info":
		return pool("VROUTER", slices.Collect(maps.Values(c.routers)), params)
	case method == "one.vrouter.allocate":
		id = c.NewID()
		c.routers[id] = &router{ID: id, Name: attributes(params[0].Text)["NAME"]}
	case method == "one.template.info":
		return document("VMTEMPLATE", slices.DeleteFunc(slices.Clone(c.Templates), func(t Template) bool { return t.ID != id })...)
	case r == nil:
		return outcome{text: "Error getting virtual router.", code: missing}
	case method == "one.vrouter.info":
		return document("VROUTER", r)
	case method == "one.vrouter.instantiate":
		r.VMs = []int{id}
	case method == "one.vm.info":
		return document("VM", Template{ID: id, Name: r.Name, Context: &Context{Network: "YES"}})
	case method == "one.vm.updateconf":
		r.Settings = params[1].Text
	case method == "one.vrouter.delete":
		delete(c.routers, id)
	default:
		return outcome{text: "No such method.", code: badRequest}
	}
	return outcome{number: id}
}

// Balancers implements part of standin.Cloud.
func (c *Cloud) Balancers() string { return standin.Listed(&c.Server, c.routers) }
