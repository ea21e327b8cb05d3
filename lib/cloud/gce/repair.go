package gce

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"
	compute "google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"

	"leadline/lib/cloud"
)

// A repair tags the members' instances, and allows traffic from that tag to that
// tag. Juju's tag would take in the model's other machines, and an address may
// pass to a stranger.

func (p *provider) ruleName(network string, direction cloud.Direction) string {
	sum := sha256.Sum256([]byte(nameOf(network)))
	return fmt.Sprintf("%s-%s-%x", p.owner.Name(), direction, sum[:3])
}

func (p *provider) owns(f *compute.Firewall) bool {
	return strings.HasPrefix(f.Name, p.owner.Name()+"-") && f.Description == p.owner.Mark()
}

func (s *site) Opened() (opened cloud.Opening) {
	for _, network := range s.networks() {
		for _, f := range s.firewalls[network] {
			// An operator who disables the rule wants it off.
			if traffic, err := trafficOf(f); s.owns(f) && !f.Disabled && err == nil {
				opened.Traffic, opened.Egress = cloud.Union(append(opened.Traffic, traffic...)), opened.Egress || directionOf(f.Direction) == cloud.Egress
			}
		}
	}
	return opened
}

func (s *site) Plan(opening cloud.Opening) ([]cloud.Change, error) {
	tag, members := s.owner.Name(), map[*compute.Instance]bool{}
	for _, member := range s.members.Found {
		members[member.instance] = true
	}
	var changes, tagging []cloud.Change
	var holders []*compute.Instance
	for _, instance := range s.instances {
		has := slices.Contains(tagsOf(instance), tag)
		wanted := members[instance] || has && !opening.Prune
		if wanted != has {
			tagging = append(tagging, s.setTag(instance, tag, wanted))
		}
		if wanted {
			holders = append(holders, instance)
		}
	}
	for _, network := range s.networks() {
		for _, want := range s.rulesFor(network, opening, holders) {
			i := slices.IndexFunc(s.firewalls[network], func(f *compute.Firewall) bool { return f.Name == want.Name })
			switch {
			case i < 0:
				changes = append(changes, s.insert(want))
			case !s.owns(s.firewalls[network][i]):
				return nil, api.NameTaken("rule", want.Name)
			case effectOf(s.firewalls[network][i]) != effectOf(want):
				changes = append(changes, s.update(want))
			}
		}
	}
	return append(changes, tagging...), nil
}

func (p *provider) rulesFor(network string, opening cloud.Opening, holders []*compute.Instance) []*compute.Firewall {
	tags := []string{p.owner.Name()}
	ingress := compute.Firewall{Description: p.owner.Mark(), Network: network, Priority: ownPriority, TargetTags: tags}
	for _, traffic := range opening.Traffic {
		entry := &compute.FirewallAllowed{IPProtocol: traffic.Protocol}
		if traffic.Limited() {
			entry.Ports = []string{traffic.Ports("-")}
		}
		ingress.Allowed = append(ingress.Allowed, entry)
	}
	egress := ingress
	ingress.Name, ingress.Direction, ingress.SourceTags = p.ruleName(network, cloud.Ingress), "INGRESS", tags
	// No tag can stand for a destination.
	var spans []cloud.Span
	for _, instance := range holders {
		for _, device := range instance.NetworkInterfaces {
			if addr, err := cloud.ParseSpans(device.NetworkIP); err == nil && device.Network == network {
				spans = append(spans, addr...)
			}
		}
	}
	egress.Name, egress.Direction, egress.DestinationRanges = p.ruleName(network, cloud.Egress), "EGRESS", cloud.CIDRs(cloud.Join(spans))
	if !opening.Egress || len(spans) == 0 {
		return []*compute.Firewall{&ingress}
	}
	return []*compute.Firewall{&ingress, &egress}
}

// effectOf is the same for rules that do the same, however GCE has ordered their lists.
func effectOf(f *compute.Firewall) string {
	traffic, _ := trafficOf(f)
	return fmt.Sprint(cloud.Union(traffic), f.Priority, f.Disabled, len(f.Denied), f.SourceTags, f.TargetTags, f.SourceRanges,
		slices.Sorted(slices.Values(f.DestinationRanges)))
}

func summary(verb string, f *compute.Firewall) string {
	traffic, _ := trafficOf(f)
	to := "tag " + f.TargetTags[0]
	if len(f.DestinationRanges) > 0 {
		to = strings.Join(f.DestinationRanges, ", ")
	}
	return fmt.Sprintf("%s rule %s in network %s: allow %s from tag %s to %s", verb, f.Name, nameOf(f.Network), cloud.Describe(traffic), f.TargetTags[0], to)
}

func (p *provider) insert(f *compute.Firewall) cloud.Change {
	project := projectOf(f.Network)
	return cloud.Change{Summary: summary("create", f), Apply: func(ctx context.Context) error {
		// The ID lets a request whose reply was lost be made again.
		return p.operate(ctx, project, "compute.firewalls.create", p.Firewalls.Insert(project, f).RequestId(uuid.NewString()).Context(ctx).Do)
	}}
}

func (p *provider) update(f *compute.Firewall) cloud.Change {
	project := projectOf(f.Network)
	return cloud.Change{Summary: summary("change", f), Apply: func(ctx context.Context) error {
		return p.operate(ctx, project, "compute.firewalls.update", p.Firewalls.Update(project, f.Name, f).Context(ctx).Do)
	}}
}

func (p *provider) remove(f *compute.Firewall) cloud.Change {
	project := projectOf(f.Network)
	return cloud.Change{Summary: "delete rule " + f.Name, Apply: func(ctx context.Context) error {
		return p.operate(ctx, project, "compute.firewalls.delete", func(...googleapi.CallOption) (*compute.Operation, error) {
			return doneIfGone(p.Firewalls.Delete(project, f.Name).Context(ctx).Do())
		})
	}}
}

func doneIfGone(operation *compute.Operation, err error) (*compute.Operation, error) {
	if hasStatus(err, http.StatusNotFound) {
		return &compute.Operation{Status: "DONE"}, nil
	}
	return operation, err
}

// setTag reads the instance's tags afresh, since it must send them all.
func (p *provider) setTag(instance *compute.Instance, tag string, wanted bool) cloud.Change {
	project, zone := p.key.Project, nameOf(instance.Zone)
	return cloud.Membership("tag "+tag, "instance "+instance.Name, wanted, func(ctx context.Context) error {
		return p.operate(ctx, project, "compute.instances.setTags", func(...googleapi.CallOption) (*compute.Operation, error) {
			fresh, err := p.Instances.Get(project, zone, instance.Name).Fields("tags").Context(ctx).Do()
			if err != nil {
				return doneIfGone(nil, err)
			}
			if fresh == nil || fresh.Tags == nil {
				return nil, fmt.Errorf("instance %s came without its tags", instance.Name)
			}
			tags := fresh.Tags
			if tags.Items = slices.DeleteFunc(tags.Items, func(t string) bool { return t == tag }); wanted {
				tags.Items = append(tags.Items, tag)
			}
			return doneIfGone(p.Instances.SetTags(project, zone, instance.Name, tags).Context(ctx).Do())
		})
	})
}

func (p *provider) Purge(ctx context.Context, part cloud.Part) ([]cloud.Change, error) {
	instances, err := p.listInstances(ctx)
	if err != nil {
		return nil, err
	}
	tag, projects := p.nodeTag(), []string(nil)
	if part == cloud.Repairs {
		tag, projects = p.owner.Name(), []string{p.key.Project}
	}
	var changes, untagging []cloud.Change
	for _, instance := range instances {
		if !slices.Contains(tagsOf(instance), tag) {
			continue
		}
		untagging = append(untagging, p.setTag(instance, tag, false))
		for _, device := range instance.NetworkInterfaces {
			if project := projectOf(device.Network); part == cloud.Repairs && !slices.Contains(projects, project) {
				projects = append(projects, project)
			}
		}
	}
	for _, project := range projects {
		firewalls, err := cloud.Pages(func(token string) ([]*compute.Firewall, string, error) {
			page, err := call(ctx, p, "compute.firewalls.list", p.Firewalls.List(project).PageToken(token).Context(ctx).Do)
			return page.Items, page.NextPageToken, err
		})
		if err != nil {
			return nil, err
		}
		for _, f := range firewalls {
			if p.owns(f) {
				changes = append(changes, p.remove(f))
			}
		}
	}
	// The tags go last, since they lead to the rules of a shared network.
	return append(changes, untagging...), nil
}

func (s *site) Suggest(shortfall cloud.Shortfall) []string {
	var rules []string
	for _, traffic := range shortfall.Traffic {
		if rules = append(rules, traffic.Protocol); traffic.HasPorts() {
			rules[len(rules)-1] += ":" + traffic.Ports("-")
		}
	}
	var commands []string
	for _, network := range s.networks() {
		var at []cloud.Span
		for _, host := range shortfall.At {
			if s.members[host].Network == network {
				at = append(at, s.Hosts[host].Span)
			}
		}
		if len(at) == 0 {
			continue
		}
		sources, destinations := shortfall.Peers, cloud.Join(at)
		if shortfall.Direction == cloud.Egress {
			sources, destinations = destinations, sources
		}
		commands = append(commands, cloud.Command{
			"gcloud", "compute", "firewall-rules", "create", fmt.Sprintf("%.40s-%s", nameOf(network), shortfall.Name()),
			"--project=" + projectOf(network), "--network=" + nameOf(network), "--direction=" + strings.ToUpper(string(shortfall.Direction)),
			"--allow=" + strings.Join(rules, ","),
			"--source-ranges=" + strings.Join(cloud.CIDRs(sources), ","), "--destination-ranges=" + strings.Join(cloud.CIDRs(destinations), ","),
		}.String())
	}
	return commands
}
