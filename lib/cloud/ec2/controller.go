package ec2

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"leadline/lib/cloud"
	"leadline/lib/interfaces/cloudrel"
)

// tagBatch is how many instances one request tags.
const tagBatch = 200

// nodeGroup is the family where the controller manager lets its load balancers in. It wants
// each node in exactly one group that has the cluster's tag.
func (p *provider) nodeGroup() string { return p.owner.Name() + "-nodes" }

func tagValue(tags []types.Tag, key string) (string, bool) {
	i := slices.IndexFunc(tags, func(tag types.Tag) bool { return aws.ToString(tag.Key) == key })
	if i < 0 {
		return "", false
	}
	return aws.ToString(tags[i].Value), true
}

func (s *site) Controller(_ context.Context, cluster cloud.Cluster) (cloud.Controller, error) {
	first, key := s.members[cluster.Nodes[0].Host], "kubernetes.io/cluster/"+cluster.Name
	clusterTag := types.Tag{Key: &key, Value: aws.String("shared")}
	f := s.family(s.nodeGroup(), clusterTag)
	theirs := map[string]bool{}
	for _, listed := range s.groups {
		_, tagged := tagValue(listed.Tags, key)
		theirs[aws.ToString(listed.GroupId)] = tagged && !s.owns(listed, s.nodeGroup())
	}
	nodes := map[*nic]bool{}
	var untagged []string
	for _, node := range cluster.Nodes {
		member := s.members[node.Host]
		if _, has := tagValue(member.instance.Tags, key); !has {
			untagged = append(untagged, aws.ToString(member.instance.InstanceId))
		}
		nodes[member] = member.vpc == first.vpc && !slices.ContainsFunc(member.groups, func(id string) bool { return theirs[id] })
	}
	// A hook may know only some of the nodes.
	holders := slices.DeleteFunc(slices.Clone(s.all), func(device *nic) bool { return !nodes[device] && len(f.heldBy(device)) == 0 })
	changes, err := f.arrange(holders, func(g *group, direction cloud.Direction) []cloud.Change {
		if direction == cloud.Egress {
			return g.allow(direction, nil, nil)
		}
		return g.inherit()
	})
	if err != nil {
		return cloud.Controller{}, err
	}
	// The second tag says that the first is the owner's to remove.
	tags := []types.Tag{clusterTag, {Key: aws.String(s.owner.Name()), Value: &key}}
	for ids := range slices.Chunk(untagged, tagBatch) {
		changes = append(changes, cloud.Change{Summary: fmt.Sprintf("add tag %s to %s", key, strings.Join(ids, ", ")), Apply: func(ctx context.Context) error {
			_, err := call(ctx, s.client.CreateTags, &sdk.CreateTagsInput{Resources: ids, Tags: tags})
			return err
		}})
	}
	return cloud.Controller{OpensNodePorts: true, Changes: changes, Files: map[string]string{
		cloudrel.KeyFile:    fmt.Sprintf("[default]\naws_access_key_id = %s\naws_secret_access_key = %s\n", s.key.AccessKeyID, s.key.SecretAccessKey),
		cloudrel.ConfigFile: cloud.Section("Global", "Region", s.region, "VPC", first.vpc, "SubnetID", first.subnet, "KubernetesClusterID", cluster.Name) + s.overrides(),
	}}, nil
}

// overrides send the controller manager to the option's endpoint. Only Amazon keeps its load balancers at another.
func (p *provider) overrides() (sections string) {
	endpoint := aws.ToString(p.client.Options().BaseEndpoint)
	services := []string{"EC2", "Elastic Load Balancing", "Elastic Load Balancing v2"}
	switch {
	case endpoint == "":
		return ""
	case strings.Contains(endpoint, ".amazonaws.com") || strings.Contains(endpoint, ".api.aws"):
		services = services[:1]
	}
	for i, service := range services {
		sections += cloud.Section(fmt.Sprintf(`ServiceOverride "%d"`, i+1), "Service", service, "Region", p.region, "URL", endpoint, "SigningRegion", p.region)
	}
	return sections
}

func (p *provider) purgeTags(ctx context.Context) ([]cloud.Change, error) {
	instances, err := p.listInstances(ctx, where("tag-key", p.owner.Name()))
	byKey := map[string][]string{}
	for _, instance := range instances {
		if key, has := tagValue(instance.Tags, p.owner.Name()); has {
			byKey[key] = append(byKey[key], aws.ToString(instance.InstanceId))
		}
	}
	var changes []cloud.Change
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		for ids := range slices.Chunk(byKey[key], tagBatch) {
			changes = append(changes, cloud.Change{Summary: fmt.Sprintf("remove tag %s from %s", key, strings.Join(ids, ", ")), Apply: func(ctx context.Context) error {
				_, err := call(ctx, p.client.DeleteTags, &sdk.DeleteTagsInput{Resources: ids, Tags: []types.Tag{{Key: &key}, {Key: aws.String(p.owner.Name())}}})
				return err
			}})
		}
	}
	return changes, err
}
