package master

import (
	"context"

	"leadline/lib/addons/cloudcontroller"
	"leadline/lib/base/reason"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/juju"
	"leadline/lib/kube"
)

func (o outcome) consultCloud(ctx context.Context, cause *reason.Reason) *reason.Reason {
	self := o.machine.self.Value()
	settings, described := o.machine.settings.Value(), o.plane.cluster.Value().Cluster.Cluster
	if !described.PodRange.IsValid() {
		described = settings.Cluster(settings.Identity, o.machine.members.Value().shared.Tunnels)
	}
	request := self.Flows(described)
	request.Cluster = o.plane.cluster.Value().Name
	request.Listens = append(request.Listens, cloudrel.Flow{Purpose: cloudrel.API, Addr: self.Addr, Ports: cloudrel.TCP(kube.APIPort)})
	request.Calls = append(request.Calls, cloudrel.Flow{Purpose: cloudrel.Kubelet, Addr: self.Addr})
	if source := o.plane.etcd.Value().source; source.IsValid() {
		request.Calls = append(request.Calls, cloudrel.Flow{Purpose: cloudrel.EtcdClients, Addr: source})
	}
	return o.machine.cloud.Value().Consult(ctx, request, cause)
}

// runCloudController, on the leader, runs the controller manager that the integrator offers.
// It returns what the peers are to be told, if it has started or withdrawn one.
func (m master) runCloudController(ctx context.Context, a api, cloud cloudrel.Link) (*controlplane.Shared, error) {
	offered, shared := cloud.Offer.Controller, a.shared
	if !a.leader || offered == nil && !shared.CloudController {
		return nil, nil
	}
	if offered == nil {
		err := cloudcontroller.Withdraw(ctx, a.sets)
		shared.CloudController = err != nil
		return &shared, err
	}
	configuration, found, err := juju.ReadGranted[cloudrel.Configuration](ctx, m.Hook, offered.Secret)
	if err != nil {
		return nil, err
	}
	if !found || len(configuration.Files) == 0 {
		m.Retry()
		return nil, reason.Note(cloudcontroller.CodeUnavailable, "the cloud controller awaits its configuration")
	}
	shared.CloudController = true
	manager := cloudcontroller.Manager{
		Controller: *offered, Configuration: configuration, Cluster: a.Name, Kubernetes: a.self.Version(), CADropped: a.plane.Keys.Rotations.Dropped,
	}
	if err = manager.Keep(ctx, a.sets, m.Now()); err != nil {
		// No hook tells that a pod has started.
		m.Retry()
	}
	return &shared, err
}
