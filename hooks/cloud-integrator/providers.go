package main

import (
	"context"

	"leadline/lib/cloud"
	"leadline/lib/cloud/ec2"
	"leadline/lib/cloud/gce"
	"leadline/lib/cloud/opennebula"
	"leadline/lib/cloud/openstack"
)

// openProvider is the only place that links the clouds' SDKs into a charm.
func openProvider(ctx context.Context, credentials cloud.Credentials, owner cloud.Owner) (cloud.Provider, error) {
	open := map[cloud.Kind]cloud.Opener{cloud.GCE: gce.Open, cloud.EC2: ec2.Open, cloud.OpenStack: openstack.Open, cloud.OpenNebula: opennebula.Open}
	return open[credentials.Kind](ctx, credentials, owner)
}
