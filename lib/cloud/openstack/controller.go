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
	pairs = []string{"manage-security-groups", "true"}
	switch {
	case err != nil && reason.Of(err).Code == cloud.CodeForbidden:
		return off, reason.Note(cloud.CodeForbidden, "Octavia refuses the credentials").WithFix("grant load-balancer_member").WithDetail("%s", reason.Of(err).Detail), nil
	case err != nil:
		return nil, nil, err
	case len(drivers) == 0:
		return off, reason.Note(cloud.CodeNotPrepared, "OpenStack has no Octavia").WithFix("use load-balancer-cidrs").
			WithDetail("the cloud controller initialises the nodes, and gives Services no address; the masters' pool can"), nil
	case slices.Contains(drivers, "amphora"):
		return pairs, nil, nil
	case slices.Contains(drivers, "ovn"):
		// It has no other method.
		return append(pairs, "lb-provider", "ovn", "lb-method", "SOURCE_IP_PORT"), nil, nil
	}
	return append(pairs, "lb-provider", drivers[0]), nil, nil
}

// octaviaDrivers returns none if the catalog has no Octavia in the region.
func (p *provider) octaviaDrivers(ctx context.Context) (names []string, err error) {
	err = call(ctx, "os_load-balancer_api:provider:get_all", func() error {
		octavia, err := openstack.NewLoadBalancerV2(p.neutron.ProviderClient, gophercloud.EndpointOpts{Region: p.credentials.Region})
		if _, absent := errors.AsType[*gophercloud.ErrEndpointNotFound](err); absent {
			return nil
		} else if err != nil {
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
	return names, err
}
