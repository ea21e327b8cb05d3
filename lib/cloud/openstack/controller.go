package openstack

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strconv"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/providers"

	"leadline/lib/base/reason"
	"leadline/lib/cloud"
	"leadline/lib/interfaces/cloudrel"
)

// Controller needs no tags: it finds a node by its provider ID.
func (s *site) Controller(ctx context.Context, cluster cloud.Cluster) (cloud.Controller, error) {
	balancers, lack, err := s.balancerOptions(ctx)
	if err != nil {
		return cloud.Controller{}, err
	}
	account, scope, caFile := s.account, cmp.Or(s.account.Scope, &gophercloud.AuthScope{}), ""
	if len(s.credentials.CACertificates) > 0 {
		caFile = path.Join(cloudrel.ConfigFolder, cloudrel.CAFile)
	}
	config := cloud.Section("Global",
		"auth-url", account.IdentityEndpoint, "region", s.credentials.Region,
		"username", account.Username, "password", account.Password, "user-domain-name", account.DomainName,
		"tenant-id", scope.ProjectID, "tenant-name", scope.ProjectName, "tenant-domain-name", scope.DomainName,
		"application-credential-id", account.ApplicationCredentialID, "application-credential-secret", account.ApplicationCredentialSecret,
		"ca-file", caFile, "tls-insecure", strconv.FormatBool(s.credentials.SkipVerify),
	) + cloud.Section("LoadBalancer", append(balancers, "floating-network-id", cluster.BalancerNetwork)...)
	return cloud.Controller{OpensNodePorts: true, NoBalancers: lack != nil, Note: lack, Files: map[string]string{cloudrel.ConfigFile: config}}, nil
}

// balancerOptions returns those that suit the cloud's Octavia. Without one it
// turns load balancers off, since the controller would end at once, and says what the cloud lacks.
func (p *provider) balancerOptions(ctx context.Context) (pairs []string, lack *reason.Reason, err error) {
	off := []string{"enabled", "false"}
	drivers, err := p.octaviaDrivers(ctx)
	switch {
	case errors.Is(err, errNoOctavia):
		return off, reason.Note(cloud.CodeNotPrepared, "OpenStack has no Octavia, and so no load balancers").WithFix("set the masters' load-balancer-cidrs").
			WithDetail("Keystone's catalog has no public load-balancer service in this region; the nodes are initialised all the same"), nil
	case err != nil && reason.Of(err).Code == cloud.CodeForbidden:
		return off, reason.Note(cloud.CodeForbidden, "the OpenStack credentials may not use Octavia").WithFix("grant role load-balancer_member").WithDetail("%s", reason.Of(err).Detail), nil
	case err != nil:
		return nil, nil, err
	}
	pairs = []string{"manage-security-groups", "true"}
	switch {
	case len(drivers) == 0 || slices.Contains(drivers, "amphora"):
		return pairs, nil, nil
	case slices.Contains(drivers, "ovn"):
		// It has no other method.
		return append(pairs, "lb-provider", "ovn", "lb-method", "SOURCE_IP_PORT"), nil, nil
	}
	return append(pairs, "lb-provider", drivers[0]), nil, nil
}

var errNoOctavia = errors.New("the catalog has no Octavia")

func (p *provider) octaviaDrivers(ctx context.Context) (names []string, err error) {
	const policy = "os_load-balancer_api:provider:get_all"
	missing := false
	err = call(ctx, policy, func() error {
		octavia, err := openstack.NewLoadBalancerV2(p.neutron.ProviderClient, gophercloud.EndpointOpts{Region: p.credentials.Region})
		if _, missing = errors.AsType[*gophercloud.ErrEndpointNotFound](err); err != nil {
			return err
		}
		pages, err := providers.List(octavia, nil).AllPages(ctx)
		if err != nil {
			return err
		}
		listed, err := providers.ExtractProviders(pages)
		for _, driver := range listed {
			names = append(names, driver.Name)
		}
		return err
	})
	if missing {
		return nil, errNoOctavia
	}
	return names, err
}
