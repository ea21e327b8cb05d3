package opennebula

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"leadline/lib/base/reason"
	"leadline/lib/cloud"
	"leadline/lib/interfaces/cloudrel"
)

// The controller manager takes each Service's address from one range of the
// network and its router's MAC from another, whose IDs are fixed.
const (
	serviceRange = 0
	routerRange  = 1
)

type configuration struct {
	Endpoint struct {
		URL  string `yaml:"ONE_XMLRPC"`
		Auth string `yaml:"ONE_AUTH"`
	} `yaml:"endpoint"`
	Router struct {
		Template string `yaml:"templateName"`
	} `yaml:"virtualRouter"`
	Public  networkName `yaml:"publicNetwork,omitempty"`
	Private networkName `yaml:"privateNetwork"`
}

type networkName struct {
	Name string `yaml:"name"`
}

// Controller checks what the controller manager takes for granted, and would only log the lack of.
func (s *site) Controller(ctx context.Context, cluster cloud.Cluster) (controller cloud.Controller, err error) {
	var config configuration
	config.Endpoint.URL, config.Endpoint.Auth, config.Router.Template = s.config.Endpoint, s.config.Token, cluster.RouterTemplate
	if config.Private.Name = s.members[cluster.Nodes[0].Host].Network; cluster.BalancerNetwork != config.Private.Name {
		config.Public.Name = cluster.BalancerNetwork
	}
	if controller.Note, err = s.checkNetwork(ctx, cmp.Or(config.Public.Name, config.Private.Name), cluster.Name); err != nil {
		return controller, err
	}
	if err := cmp.Or(s.checkTemplate(ctx, cluster.RouterTemplate), s.checkVMs(cluster.Nodes)); err != nil {
		return controller, err
	}
	text, err := yaml.Marshal(map[string]configuration{"opennebula": config})
	controller.Files = map[string]string{cloudrel.ConfigFile: string(text)}
	return controller, err
}

func lacks(format string, args ...any) *reason.Reason {
	return reason.Blocked(cloud.CodeNotPrepared, format, args...)
}

func (s *site) networksNamed(name string) []network {
	return slices.DeleteFunc(slices.Clone(s.networks), func(n network) bool { return n.Name != name })
}

func (s *site) checkNetwork(ctx context.Context, name, cluster string) (note *reason.Reason, err error) {
	named := s.networksNamed(name)
	if len(named) != 1 {
		return nil, lacks("OpenNebula shows %d networks named %s", len(named), name).WithFix("set option load-balancer-network to one with a name of its own")
	}
	// Only this call counts the leases.
	n, err := read[network](ctx, s.provider, "one.vn.info", named[0].ID, false)
	if err != nil {
		return nil, err
	}
	// Once the controller has reserved its share of a range, the range may be full.
	reserved := func(suffix string) bool { return len(s.networksNamed(cluster+suffix)) > 0 }
	const another = "set option load-balancer-network"
	switch router, found := n.addressRange(routerRange); {
	case !found && len(n.Ranges) == 1 && n.Ranges[0].ID == serviceRange:
		return nil, lacks("network %s has no ETHER address range for the router", name).WithFix("onevnet addar %d --size 16", n.ID)
	case router.Type != "ETHER":
		return nil, lacks("the router needs address range 1 of network %s to be ETHER", name).WithFix(another)
	case router.full() && !reserved("-vr"):
		return nil, lacks("the ETHER range of network %s has no free lease", name).WithFix("raise SIZE with onevnet updatear %d 1", n.ID)
	}
	services, _ := n.addressRange(serviceRange)
	exhausted := lacks("network %s has no free address for Services", name).WithFix("raise SIZE with onevnet updatear %d 0", n.ID)
	switch {
	case services.Address == "":
		return nil, lacks("Services need address range 0 of network %s to be IPv4", name).WithFix(another)
	case !services.full():
		return nil, nil
	case reserved("-lb"):
		return exhausted.At(reason.LevelNote), nil
	}
	return nil, exhausted
}

func (n network) addressRange(id int) (addressRange, bool) {
	if i := slices.IndexFunc(n.Ranges, func(r addressRange) bool { return r.ID == id }); i >= 0 {
		return n.Ranges[i], true
	}
	return addressRange{}, false
}

func (r addressRange) full() bool {
	size, _ := strconv.ParseUint(r.Size, 10, 64)
	return uint64(r.Used) >= size
}

func (p *provider) checkTemplate(ctx context.Context, name string) error {
	type vmTemplate struct {
		ID      int       `xml:"ID"`
		Name    string    `xml:"NAME"`
		Context *struct{} `xml:"TEMPLATE>CONTEXT"`
	}
	templates, err := pool[vmTemplate](ctx, p, "one.templatepool.info")
	switch templates = slices.DeleteFunc(templates, func(t vmTemplate) bool { return t.Name != name }); {
	case err != nil:
		return err
	case len(templates) == 0:
		return lacks("no router template %s", name).
			WithFix("%s", cloud.Command{"onemarketapp", "export", "Service Virtual Router", cmp.Or(name, "NAME"), "-d", "default"})
	case len(templates) > 1:
		return lacks("%d templates are named %s", len(templates), name).WithFix("onetemplate rename %d NAME", templates[1].ID)
	case templates[0].Context == nil:
		return lacks("router template %s has no CONTEXT", name).WithFix("add one with onetemplate update %d", templates[0].ID)
	}
	return nil
}

// checkVMs covers how the controller finds a node's VM: it goes through all in
// order, and gives up at the first that has no UUID.
func (s *site) checkVMs(nodes []cloud.NodeHost) error {
	last := 0
	for _, node := range nodes {
		member := s.members[node.Host]
		if last = max(last, member.vm.ID); member.vm.ContextAddr != member.Address {
			// OpenNebula works it out from the NIC, and refuses an edit.
			return lacks("the cloud controller needs CONTEXT/ETH0_IP of VM %d to be %s", member.vm.ID, member.Address).WithFix("set controller-manager=false").
				WithDetail("or replace the VM by one with NETWORK=YES in its CONTEXT, and the node's address on its first NIC")
		}
	}
	for _, machine := range s.vms {
		if machine.ID <= last && machine.UUID == "" {
			return lacks("the cloud controller stops at VM %d, which has no OS/UUID", machine.ID).WithFix("set one with onevm updateconf %d", machine.ID)
		}
	}
	return nil
}
