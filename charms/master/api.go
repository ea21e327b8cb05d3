package master

import (
	"context"
	"fmt"
	"slices"

	"leadline/lib/addons"
	"leadline/lib/addons/builtin"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/options"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/kube/workload"
	"leadline/lib/node"
)

// CodeAPINotReady is an API server that runs and fails its own readiness checks.
const CodeAPINotReady reason.Code = "api-not-ready"

func (m master) runAPI(ctx context.Context, c cluster, etcd *etcdReach, outside options.Args) error {
	if etcd == nil {
		return nil // The one that runs goes on as it is.
	}
	urls, err := m.etcdServers(ctx, etcd.etcdLink)
	if err != nil {
		return err
	}
	service, err := c.plane.APIServer(urls, etcd.tls, etcd.Generation)
	if err != nil {
		return err
	}
	service.Args = append(service.Args, outside...)
	service.Permit, service.Steps.Etcd = m.permitAPI, etcd.Step
	ports := []juju.PortRange{juju.TCP(kube.APIPort)}
	if node.TakesPods(c.self.Settings.Taints()) {
		ports = node.Exposed(c.Cluster.Cluster, kube.APIPort)
	}
	if err := m.SetPorts(ctx, ports...); err != nil {
		return err
	}
	return m.Services.Ensure(ctx, service)
}

// api is a cluster whose API server on this master is ready.
type api struct {
	cluster
	client  *kube.Client
	sets    *addons.Keeper
	monitor *workload.Monitor
}

func (m master) awaitAPI(ctx context.Context, c cluster) (api, error) {
	client, err := kube.Admin(m.Paths, m.Transport)
	if err != nil {
		return api{}, err
	}
	if err := client.Ready(ctx); err != nil {
		return api{}, reason.Waiting(CodeAPINotReady, "%s runs and is not ready: %v", controlplane.APIServer, err)
	}
	return api{
		cluster: c, client: client, sets: &addons.Keeper{Client: client, Wait: m.Wait, Mended: m.recordMended},
		monitor: &workload.Monitor{Client: client, Systems: builtin.Systems(), Now: m.Now},
	}, nil
}

func (m master) offerMetrics(ctx context.Context, self node.Self) error {
	return m.OfferMetrics(ctx, self, agentapi.MetricsSource{
		Name: "apiserver", URL: fmt.Sprintf("https://127.0.0.1:%d/metrics", kube.APIPort),
		TLS: pki.Files{CA: m.Paths.Cert("ca"), Cert: m.Paths.Cert("admin"), Key: m.Paths.Key("admin")},
	})
}

// answerComplaints answers the units that cannot reach this API server.
func (m master) answerComplaints(ctx context.Context, a api) error {
	return m.AnswerComplaints(ctx, a.relations()...)
}

func (m master) runControllers(ctx context.Context, a api) error {
	manager, scheduler := a.plane.ControllerManager(), a.plane.Scheduler()
	manager.Permit, scheduler.Permit = m.turn.Take, m.turn.Take
	return m.Services.Ensure(ctx, manager, scheduler)
}

// reachAPI is a worker's step, with this master among the servers.
func (m master) reachAPI(ctx context.Context, c cluster) (bool, error) {
	servers := append(slices.Clone(c.Masters.Servers), juju.From[control.Server]{Unit: m.Unit.Unit, Value: control.Server{Addr: c.self.Addr, Listening: true}})
	slices.SortFunc(servers, func(a, b juju.From[control.Server]) int { return a.Unit.Compare(b.Unit) })
	c.Masters.Servers = servers
	return m.ReachAPI(ctx, c.Cluster)
}
