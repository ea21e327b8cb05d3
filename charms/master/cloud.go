package master

import (
	"context"

	"leadline/lib/addons/cloudcontroller"
	"leadline/lib/base/reason"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/juju"
	"leadline/lib/kube"
)

func (m *master) consultCloud(ctx context.Context, cause *reason.Reason) *reason.Reason {
	member := m.Flows()
	member.Cluster = m.Cluster.Name
	member.Listens = append(member.Listens, cloudrel.Flow{Purpose: cloudrel.API, Addr: m.Member.Addr, Ports: cloudrel.TCP(kube.APIPort)})
	member.Calls = append(member.Calls, cloudrel.Flow{Purpose: cloudrel.Kubelet, Addr: m.Member.Addr})
	if m.etcdSource.IsValid() {
		member.Calls = append(member.Calls, cloudrel.Flow{Purpose: cloudrel.EtcdClients, Addr: m.etcdSource})
	}
	return m.Cloud.Consult(ctx, member, cause)
}

// runCloudController, on the leader, runs the controller manager that the integrator offers.
func (m *master) runCloudController(ctx context.Context) error {
	if !m.leader {
		return nil
	}
	offered := m.Cloud.Offer.Controller
	if offered == nil {
		return m.withdrawCloudController(ctx)
	}
	configuration, found, err := juju.ReadGranted[cloudrel.Configuration](ctx, m.Hook, offered.Secret)
	if err != nil {
		return err
	}
	if !found || len(configuration.Files) == 0 {
		m.Retry()
		return reason.Note(cloudcontroller.CodeUnavailable, "the cloud controller awaits its configuration")
	}
	m.plane.Shared.CloudController = true
	manager := cloudcontroller.Manager{Controller: *offered, Configuration: configuration, Cluster: m.Cluster.Name, Kubernetes: m.Member.Version}
	if err = manager.Keep(ctx, m.sets, m.Now()); err != nil {
		// No hook tells that a pod has started.
		m.Retry()
	}
	return err
}

func (m *master) withdrawCloudController(ctx context.Context) error {
	if !m.plane.Shared.CloudController {
		return nil
	}
	err := cloudcontroller.Withdraw(ctx, m.sets)
	m.plane.Shared.CloudController = err != nil
	return err
}
