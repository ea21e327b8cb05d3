// Package ec2 is Amazon EC2 as a cloud.Provider.
package ec2

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"leadline/lib/cloud"
)

const (
	api cloud.API = "EC2"

	pageSize = 1000
	// jujuPrefix begins the name of each group of Juju's.
	jujuPrefix = "juju-"
)

type provider struct {
	client *sdk.Client
	key    aws.Credentials
	region string
	owner  cloud.Owner
}

// Open returns the provider. It makes no call.
func Open(_ context.Context, credentials cloud.Credentials, owner cloud.Owner) (cloud.Provider, error) {
	if err := credentials.Require("access-key", "secret-key"); err != nil {
		return nil, err
	}
	key := aws.Credentials{
		AccessKeyID: strings.TrimSpace(credentials.Fields["access-key"]), SecretAccessKey: strings.TrimSpace(credentials.Fields["secret-key"]),
	}
	switch {
	case strings.ContainsAny(key.AccessKeyID+key.SecretAccessKey, " \t\r\n"):
		return nil, credentials.Invalid("a key holds a space or a line break")
	case credentials.Region == "":
		return nil, credentials.Needs("region")
	}
	client, err := credentials.Client()
	if err != nil {
		return nil, err
	}
	options := sdk.Options{
		Region: credentials.Region, HTTPClient: plainBodies{client}, Retryer: aws.NopRetryer{},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return key, nil }),
	}
	if credentials.Endpoint != "" {
		options.BaseEndpoint = &credentials.Endpoint
	}
	return &provider{client: sdk.New(options), key: key, region: credentials.Region, owner: owner}, nil
}

// plainBodies hides the WriteTo of the SDK's request bodies. It fails once a quick
// answer has closed the body, on which net/http drops the connection under that answer.
type plainBodies struct{ client *http.Client }

func (p plainBodies) Do(request *http.Request) (*http.Response, error) {
	if request.ContentLength > 0 {
		request.Body = struct{ io.ReadCloser }{request.Body}
	}
	return p.client.Do(request)
}

// call makes a request. An error gives an empty reply, and is none if it has one of the harmless codes.
func call[In, Out any](ctx context.Context, do func(context.Context, *In, ...func(*sdk.Options)) (*Out, error), in *In, harmless ...string) (out *Out, err error) {
	err = cloud.Retry(ctx, func() error {
		out, err = do(ctx, in)
		if refusal, ok := errors.AsType[smithy.APIError](err); ok && slices.Contains(harmless, refusal.ErrorCode()) {
			return nil
		}
		return failure(err)
	})
	return cmp.Or(out, new(Out)), err
}

func failure(err error) error {
	if err == nil {
		return nil
	}
	permission := "a call"
	if operation, ok := errors.AsType[*smithy.OperationError](err); ok {
		permission, err = "ec2:"+operation.OperationName, operation.Err
	}
	refusal, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return api.Failed(permission, err)
	}
	code, said := refusal.ErrorCode(), cmp.Or(refusal.ErrorMessage(), refusal.ErrorCode())
	switch code {
	case "AuthFailure", "InvalidClientTokenId", "SignatureDoesNotMatch", "ExpiredToken", "RequestExpired", "OptInRequired":
		return api.Rejected(code).WithDetail("%s", said)
	case "UnauthorizedOperation":
		return api.Forbidden(permission, said)
	// EC2 takes a moment to know of a new group, and to forget one that was detached.
	case "RequestLimitExceeded", "InvalidGroup.NotFound", "InvalidSecurityGroupID.NotFound", "DependencyViolation":
		return api.Busy(said)
	}
	if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && reply.HTTPStatusCode() >= http.StatusInternalServerError {
		return api.Busy(said)
	}
	return api.Failed(permission, errors.New(code+": "+said))
}

func where(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}

// optional leaves the first page's empty token out of a request.
func optional(token string) *string {
	if token == "" {
		return nil
	}
	return &token
}

func (p *provider) listInstances(ctx context.Context, filters []types.Filter) ([]types.Instance, error) {
	return cloud.Pages(func(token string) (instances []types.Instance, _ string, _ error) {
		page, err := call(ctx, p.client.DescribeInstances, &sdk.DescribeInstancesInput{Filters: filters, MaxResults: aws.Int32(pageSize), NextToken: optional(token)})
		for _, reservation := range page.Reservations {
			instances = append(instances, reservation.Instances...)
		}
		return instances, aws.ToString(page.NextToken), err
	})
}

func (p *provider) listGroups(ctx context.Context, filters []types.Filter) ([]types.SecurityGroup, error) {
	return cloud.Pages(func(token string) ([]types.SecurityGroup, string, error) {
		page, err := call(ctx, p.client.DescribeSecurityGroups, &sdk.DescribeSecurityGroupsInput{Filters: filters, MaxResults: aws.Int32(pageSize), NextToken: optional(token)})
		return page.SecurityGroups, aws.ToString(page.NextToken), err
	})
}

func (p *provider) listACLs(ctx context.Context, filters []types.Filter) ([]types.NetworkAcl, error) {
	return cloud.Pages(func(token string) ([]types.NetworkAcl, string, error) {
		page, err := call(ctx, p.client.DescribeNetworkAcls, &sdk.DescribeNetworkAclsInput{Filters: filters, MaxResults: aws.Int32(pageSize), NextToken: optional(token)})
		return page.NetworkAcls, aws.ToString(page.NextToken), err
	})
}

func (p *provider) listInterfaces(ctx context.Context, filters []types.Filter) ([]types.NetworkInterface, error) {
	return cloud.Pages(func(token string) ([]types.NetworkInterface, string, error) {
		page, err := call(ctx, p.client.DescribeNetworkInterfaces, &sdk.DescribeNetworkInterfacesInput{Filters: filters, MaxResults: aws.Int32(pageSize), NextToken: optional(token)})
		return page.NetworkInterfaces, aws.ToString(page.NextToken), err
	})
}

func idsOf(groups []types.GroupIdentifier) []string {
	ids := make([]string, len(groups))
	for i, group := range groups {
		ids[i] = aws.ToString(group.GroupId)
	}
	return ids
}
