package gce

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	compute "google.golang.org/api/compute/v1"

	"leadline/lib/cloud"
)

// nic is an interface with its instance.
type nic struct {
	*compute.NetworkInterface
	instance *compute.Instance
}

type site struct {
	*provider
	cloud.Layout
	instances []*compute.Instance
	members   cloud.Members[nic]
	// firewalls are the VPC rules, by the URL of their network.
	firewalls map[string][]*compute.Firewall
}

func (p *provider) listInstances(ctx context.Context) ([]*compute.Instance, error) {
	return cloud.Pages(func(token string) (instances []*compute.Instance, _ string, _ error) {
		page, err := call(ctx, p, "compute.instances.list", p.Instances.AggregatedList(p.key.Project).PageToken(token).
			Fields("items/*/instances(name,hostname,zone,tags,networkInterfaces,serviceAccounts)", "nextPageToken").Context(ctx).Do)
		for _, zone := range slices.Sorted(maps.Keys(page.Items)) {
			instances = append(instances, page.Items[zone].Instances...)
		}
		return instances, page.NextPageToken, err
	})
}

// Survey reads the instances, and then the rules of each network in each region that has members.
func (p *provider) Survey(ctx context.Context, machines []cloud.Machine) (cloud.Site, error) {
	instances, err := p.listInstances(ctx)
	if err != nil {
		return nil, err
	}
	inventory := cloud.Inventory[nic]{}
	for _, instance := range instances {
		for _, device := range instance.NetworkInterfaces {
			inventory.Add(device.NetworkIP, cmp.Or(instance.Hostname, instance.Name), "", &nic{device, instance})
		}
	}
	s := &site{provider: p, instances: instances, firewalls: map[string][]*compute.Firewall{}}
	s.members, s.Hosts = inventory.Match(machines)
	s.Balancers, _ = cloud.ParseSpans("35.191.0.0/16", "130.211.0.0/22") // Google's proxies and health checks.
	filters := map[[2]string][]*cloud.Filter{}
	for i, member := range s.members.Found {
		host, zone := &s.Hosts[i], nameOf(member.instance.Zone)
		place := [2]string{member.Network, zone[:max(strings.LastIndex(zone, "-"), 0)]}
		if filters[place] == nil {
			if filters[place], err = s.readFilters(ctx, place[0], place[1]); err != nil {
				return nil, err
			}
		}
		host.Network, host.Filters, host.Labels = "GCE network "+nameOf(member.Network), filters[place], member.labels()
		host.ProviderID = fmt.Sprintf("gce://%s/%s/%s", p.key.Project, zone, member.instance.Name)
	}
	return s, nil
}

func (n *nic) labels() []string {
	labels := labelsIn(n.Network, tagsOf(n.instance)...)
	for _, account := range n.instance.ServiceAccounts {
		labels = append(labels, labelsIn(n.Network, account.Email)...)
	}
	return labels
}

// labelsIn ties tags and service accounts to a network, beyond which they select nothing.
func labelsIn(network string, names ...string) []string {
	labels := make([]string, len(names))
	for i, name := range names {
		labels[i] = projectOf(network) + "/" + nameOf(network) + "/" + name
	}
	return labels
}

func tagsOf(instance *compute.Instance) []string {
	return cmp.Or(instance.Tags, &compute.Tags{}).Items
}

func (s *site) readFilters(ctx context.Context, link, region string) ([]*cloud.Filter, error) {
	project := projectOf(link)
	network, err := call(ctx, s.provider, "compute.networks.get", s.Networks.Get(project, nameOf(link)).Context(ctx).Do)
	if err != nil {
		return nil, err
	}
	effective, err := call(ctx, s.provider, "compute.networks.getRegionEffectiveFirewalls",
		s.RegionNetworkFirewallPolicies.GetEffectiveFirewalls(project, region, link).Context(ctx).Do)
	if err != nil {
		return nil, err
	}
	s.firewalls[link] = effective.Firewalls
	rules := ruleSet{
		network: link, firewalls: effective.Firewalls, policies: effective.FirewallPolicys,
		policiesFirst: network.NetworkFirewallPolicyEnforcementOrder == "BEFORE_CLASSIC_FIREWALL",
	}
	var filters []*cloud.Filter
	for _, direction := range []cloud.Direction{cloud.Ingress, cloud.Egress} {
		filter, err := rules.filter(direction)
		if err != nil {
			return nil, api.Failed("reading the rules of network "+nameOf(link), err)
		}
		filters = append(filters, filter)
	}
	return filters, nil
}

// networks returns the URLs of those that have members.
func (s *site) networks() []string { return slices.Sorted(maps.Keys(s.firewalls)) }
