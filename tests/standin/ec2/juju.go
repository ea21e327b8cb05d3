package ec2

import "slices"

// ModelGroup is the name of the group that Juju gives each machine of the model.
const ModelGroup = "juju-0d1e5a90-3c57-4b1f-8e26-7f4a9c0b6d12"

func modelGroup(id, name string) *Group {
	self := []GroupRef{{ID: id}}
	return &Group{ID: id, Name: name, VPC: VPC, Egress: anywhere(), Ingress: []Permission{
		{Protocol: "tcp", From: "22", To: "22", Ranges: []Range{{"0.0.0.0/0"}}},
		{Protocol: "tcp", From: "0", To: "65535", Groups: self}, {Protocol: "udp", From: "0", To: "65535", Groups: self}, {Protocol: "icmp", From: "-1", To: "-1", Groups: self},
	}}
}

// MoveToAnotherModel makes a machine the only one of a second Juju model.
func (c *Cloud) MoveToAnotherModel(machine int) {
	other := modelGroup("sg-other", "juju-77b2c4de-91a0-4e63-b5d8-2c6e0f3a8b45")
	c.Groups, c.Instances[machine].Interface.Groups[1] = append(c.Groups, other), other.ref()
}

// MakeManual leaves some machines as if their owner had started them, with one group of the owner's.
func (c *Cloud) MakeManual(machines ...int) {
	own := modelGroup("sg-own", "servers")
	c.Groups = append(c.Groups, own)
	for _, machine := range machines {
		c.Instances[machine].Interface.Groups = []GroupRef{own.ref()}
	}
}

// RemoveMachine ends an instance as Juju does, which then deletes each of its
// groups but the model's. It returns those over which Juju would stall.
func (c *Cloud) RemoveMachine(machine int) (stalls []string) {
	c.Lock()
	defer c.Unlock()
	groups := c.Instances[machine].Interface.Groups
	c.Instances = slices.Delete(c.Instances, machine, machine+1)
	for _, group := range groups {
		if group.Name != ModelGroup && c.deleteGroup(c.Group(group.ID)) != "" {
			stalls = append(stalls, group.Name)
		}
	}
	return stalls
}
