package master

import (
	"context"
	"fmt"
	"slices"

	"leadline/lib/addons"
	"leadline/lib/addons/coredns"
	"leadline/lib/addons/metricsserver"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/charm/cos"
	"leadline/lib/controlplane"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/kube/localstorage"
	"leadline/lib/kube/workload"
)

// CodeAPINotReady is an API server that runs and fails its own readiness checks.
const CodeAPINotReady reason.Code = "api-not-ready"

func (m *master) runAPI(ctx context.Context) error {
	if !m.dataIsOurs {
		return nil // The one that runs goes on as it is.
	}
	urls, err := m.etcdServers()
	if err != nil {
		return err
	}
	service, err := m.plane.APIServer(urls, m.etcdFiles(), m.etcd.Generation)
	if err != nil {
		return err
	}
	service.Permit = m.turn.Take
	if err := m.SetPorts(ctx, juju.TCP(kube.APIPort)); err != nil {
		return err
	}
	return m.Services.Ensure(ctx, service)
}

func (m *master) awaitAPI(ctx context.Context) error {
	client, err := kube.Admin(m.Paths, m.Transport)
	if err != nil {
		return err
	}
	if !client.Ready(ctx) {
		return reason.Waiting(CodeAPINotReady, "%s runs and is not ready", controlplane.APIServer).WithDetail("see `kubectl get --raw '/readyz?verbose'` on this machine")
	}
	m.client, m.sets = client, &addons.Keeper{Client: client, Wait: m.Wait}
	m.census = &workload.Monitor{Client: client, Systems: []workload.System{coredns.System(), localstorage.System(), metricsserver.System()}}
	return nil
}

// announceAPI hurries the hook that first finds the API ready, since the workers hear of
// that only when it ends. What it starts from here on is left to come up by itself.
func (m *master) announceAPI(ctx context.Context) error {
	if m.Enrolled() {
		return nil
	}
	for _, relation := range m.workerRelations {
		told, _, err := control.ServerKey.Read(ctx, relation.Mine())
		if err != nil {
			return err
		}
		if !told.Listening || told.Cause != nil {
			m.Wait.Forgo()
			return reason.Working(CodeFounding, "telling the workers that the API is ready")
		}
	}
	return nil
}

func (m *master) offerMetrics(ctx context.Context) error {
	api := agentapi.MetricsSource{
		Name: "apiserver", URL: fmt.Sprintf("https://127.0.0.1:%d/metrics", kube.APIPort),
		TLS: pki.Files{CA: m.Paths.Cert("ca"), Cert: m.Paths.Cert("admin"), Key: m.Paths.Key("admin")},
	}
	return cos.Offer(ctx, m.Unit, append(m.MetricsSources(), api)...)
}

// testify answers the units that cannot reach this API server.
func (m *master) testify(ctx context.Context) error { return m.AnswerComplaints(ctx, m.relations()...) }

// relations returns those on which this master describes its server.
func (m *master) relations() []juju.Relation {
	if m.peers.ID == "" {
		return m.workerRelations
	}
	return append([]juju.Relation{m.peers}, m.workerRelations...)
}

func (m *master) runControllers(ctx context.Context) error {
	manager, scheduler := m.plane.ControllerManager(), m.plane.Scheduler()
	manager.Permit, scheduler.Permit = m.turn.Take, m.turn.Take
	return m.Services.Ensure(ctx, manager, scheduler)
}

// reachAPI is a worker's step, with this master among the servers.
func (m *master) reachAPI(ctx context.Context) error {
	me := juju.From[control.Server]{Unit: m.Unit.Unit, Value: control.Server{Addr: m.Member.Addr, Listening: true}}
	m.Servers = slices.SortedFunc(slices.Values(append(m.Servers, me)), func(a, b juju.From[control.Server]) int { return a.Unit.Compare(b.Unit) })
	return m.ReachAPI(ctx)
}
