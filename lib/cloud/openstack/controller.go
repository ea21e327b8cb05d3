package openstack

import (
	"cmp"
	"context"
	"path"
	"strconv"

	"github.com/gophercloud/gophercloud/v2"

	"leadline/lib/cloud"
	"leadline/lib/interfaces/cloudrel"
)

// Controller needs no tags: it finds a node by its provider ID.
func (s *site) Controller(_ context.Context, cluster cloud.Cluster) (cloud.Controller, error) {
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
	) + cloud.Section("LoadBalancer", "manage-security-groups", "true", "floating-network-id", cluster.BalancerNetwork)
	return cloud.Controller{OpensNodePorts: true, Files: map[string]string{cloudrel.ConfigFile: config}}, nil
}
