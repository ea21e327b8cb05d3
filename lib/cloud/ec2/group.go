package ec2

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"leadline/lib/cloud"
)

// group is a security group of the owner's. Juju would revoke what is added to its own.
type group struct {
	*provider
	name, vpc string
	// model is Juju's group of the one machine that has this group. It is empty if machines share this one.
	model string
	// replaces is the shared group that the machine has until it gets this one.
	replaces *group
	// SecurityGroup has no GroupId until the group is made.
	types.SecurityGroup
}

func (g *group) id() string { return aws.ToString(g.GroupId) }

func (g *group) create(tags ...types.Tag) cloud.Change {
	return cloud.Change{Summary: fmt.Sprintf("create group %s in %s", g.name, g.vpc), Apply: func(ctx context.Context) error {
		in := &sdk.CreateSecurityGroupInput{GroupName: &g.name, VpcId: &g.vpc, Description: aws.String(g.owner.Mark())}
		if len(tags) > 0 {
			in.TagSpecifications = []types.TagSpecification{{ResourceType: types.ResourceTypeSecurityGroup, Tags: tags}}
		}
		// An earlier request may have made it, and lost its reply.
		if _, err := call(ctx, g.client.CreateSecurityGroup, in, "InvalidGroup.Duplicate"); err != nil {
			return err
		}
		return cloud.Retry(ctx, func() error {
			listed, err := g.listGroups(ctx, append(where("vpc-id", g.vpc), where("group-name", g.name)...))
			switch {
			case err != nil:
				return err
			case len(listed) == 0:
				return api.Busy("the new group is not listed yet")
			case !g.owns(listed[0], g.name):
				return api.NameTaken("group", g.name)
			}
			g.SecurityGroup = listed[0]
			return nil
		})
	}}
}

// attach reads the interface's groups afresh, since it must send them all.
func (g *group) attach(device string, wanted bool) cloud.Change {
	return cloud.Membership("group "+g.name, "interface "+device, wanted, func(ctx context.Context) error {
		fresh, err := g.listInterfaces(ctx, where("network-interface-id", device))
		if err != nil || len(fresh) == 0 {
			return err
		}
		others := slices.DeleteFunc(idsOf(fresh[0].Groups), func(id string) bool { return id == g.id() })
		if len(others) == 0 {
			return api.Failed("changing interface "+device, errors.New("it would be left with no other group"))
		}
		if wanted {
			others = append(others, g.id())
		}
		_, err = call(ctx, g.client.ModifyNetworkInterfaceAttribute, &sdk.ModifyNetworkInterfaceAttributeInput{NetworkInterfaceId: &device, Groups: others})
		return err
	})
}

func (g *group) delete() cloud.Change {
	return cloud.Change{Summary: "delete group " + g.name, Apply: func(ctx context.Context) error {
		_, err := call(ctx, g.client.DeleteSecurityGroup, &sdk.DeleteSecurityGroupInput{GroupId: g.GroupId}, "InvalidGroup.NotFound")
		return err
	}}
}
