package ec2

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"leadline/lib/cloud"
)

// family is the owner's groups for one purpose. When Juju ends an instance it
// deletes every group of it but the model's, and tries for 24 minutes over one
// that is in use. So each machine that Juju started has a group of its own, to
// which no rule refers. The other machines of a VPC share one.
type family struct {
	*site
	name string
	tags []types.Tag
	// made are those that exist, by ID.
	made map[string]*group
}

// owns reports whether a group is the owner's, and has some name or is of that family.
func (p *provider) owns(g types.SecurityGroup, name string) bool {
	given := aws.ToString(g.GroupName)
	return (given == name || strings.HasPrefix(given, name+"-eni-")) && aws.ToString(g.Description) == p.owner.Mark()
}

func (s *site) family(name string, tags ...types.Tag) family {
	f := family{site: s, name: name, tags: tags, made: map[string]*group{}}
	for _, listed := range s.groups {
		if s.owns(listed, name) {
			f.made[aws.ToString(listed.GroupId)] = &group{provider: s.provider, name: aws.ToString(listed.GroupName), SecurityGroup: listed}
		}
	}
	return f
}

func (f family) heldBy(device *nic) (held []*group) {
	for _, id := range device.groups {
		if g := f.made[id]; g != nil {
			held = append(held, g)
		}
	}
	return held
}

// assign returns each holder's group, which may not exist yet, and each of those groups once.
func (f family) assign(holders []*nic) (due map[*nic]*group, groups []*group, err error) {
	type place struct{ vpc, name string }
	listed, chosen := map[place]types.SecurityGroup{}, map[place]*group{}
	for _, g := range f.groups {
		listed[place{aws.ToString(g.VpcId), aws.ToString(g.GroupName)}] = g
	}
	due = map[*nic]*group{}
	for _, device := range holders {
		at := place{device.vpc, f.name}
		if device.model != "" {
			at.name += "-" + device.id
		}
		if chosen[at] == nil {
			if existing, exists := listed[at]; exists && !f.owns(existing, at.name) {
				return nil, nil, api.NameTaken("group", at.name)
			}
			chosen[at] = &group{provider: f.provider, name: at.name, vpc: at.vpc, model: device.model, SecurityGroup: listed[at]}
			groups = append(groups, chosen[at])
			for _, held := range f.heldBy(device) {
				if held.name != at.name {
					chosen[at].replaces = held
				}
			}
		}
		due[device] = chosen[at]
	}
	return due, groups, nil
}

// arrange returns the changes after which the holders, and no others, have their
// groups, with the rules that setRules gives them. Nothing is closed on the way.
func (f family) arrange(holders []*nic, setRules func(*group, cloud.Direction) []cloud.Change) ([]cloud.Change, error) {
	due, groups, err := f.assign(holders)
	if err != nil {
		return nil, err
	}
	var creating, ruling, attaching, detaching, deleting []cloud.Change
	unwanted := maps.Clone(f.made)
	for _, g := range groups {
		if delete(unwanted, g.id()); g.id() == "" {
			creating = append(creating, g.create(f.tags...))
		}
		ruling = append(append(ruling, setRules(g, cloud.Egress)...), setRules(g, cloud.Ingress)...)
	}
	for _, device := range f.all {
		wanted := due[device]
		if wanted != nil && !slices.Contains(device.groups, wanted.id()) {
			attaching = append(attaching, wanted.attach(device.id, true))
		}
		for _, held := range f.heldBy(device) {
			if wanted == nil || held.id() != wanted.id() {
				detaching = append(detaching, held.attach(device.id, false))
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(unwanted)) {
		deleting = append(deleting, unwanted[id].delete())
	}
	return cloud.InTurn(creating, ruling, attaching, detaching, deleting), nil
}

// purgeFamily returns the changes that delete the groups of a family, in any VPC.
func (p *provider) purgeFamily(ctx context.Context, name string) ([]cloud.Change, error) {
	named := where("group-name", name, name+"-eni-*")
	listed, err := p.listGroups(ctx, named)
	if listed = slices.DeleteFunc(listed, func(g types.SecurityGroup) bool { return !p.owns(g, name) }); len(listed) == 0 {
		return nil, err
	}
	devices, err := p.listInterfaces(ctx, named)
	if err != nil {
		return nil, err
	}
	s := &site{provider: p, groups: listed}
	for _, device := range devices {
		s.all = append(s.all, &nic{id: aws.ToString(device.NetworkInterfaceId), groups: idsOf(device.Groups)})
	}
	return s.family(name).arrange(nil, nil)
}
