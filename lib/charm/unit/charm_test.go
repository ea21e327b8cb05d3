package unit_test

import (
	"context"
	"fmt"
	"net/netip"
	"testing"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/flags"
	"leadline/lib/base/layout"
	"leadline/lib/base/options"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/supervisor"
)

// The tests run two small charms: a server, and a client that starts its kubelet
// only once it has reached one.
const (
	serverMetadata = `
name: server
provides: {api: {interface: api}}
resources: {payload: {type: file, filename: payload.tar.zst}}
storage: {data: {type: filesystem}}
`
	clientMetadata = `
name: client
requires: {api: {interface: api}}
resources: {payload: {type: file, filename: payload.tar.zst}}
`
	config = `
options:
  pods: {type: int, default: 110}
  extra-args: {type: string, default: ""}
  ignore-checks: {type: string, default: ""}
`
	actions = `
explain: {}
check-network: {}
open-firewall: {params: {dry-run: {type: boolean, default: false}, undo: {type: boolean, default: false}}}
forgotten: {}
`
	serverPort = 6443

	addressKey juju.Key[netip.Addr] = "address"
)

type rawOptions struct {
	unit.CommonOptions
	Pods      int    `json:"pods"`
	ExtraArgs string `json:"extra-args"`
}

type settings struct {
	pods  int
	extra options.Args
}

func (o rawOptions) Parse() (settings, error) {
	var p unit.Parser
	s := settings{pods: p.Between("pods", o.Pods, 1, 250), extra: p.Args("extra-args", o.ExtraArgs, "kubeconfig")}
	return s, p.Err()
}

type charm struct {
	*unit.Unit
	settings settings
}

func (c *charm) with(program string, rest ...flags.Flag) unit.Charm {
	return unit.Charm{
		Graph: append(flags.Graph{
			{Name: "options.valid", Step: c.readOptions},
			{Name: "payload.installed", Step: c.InstallPayload},
			{Name: "agent.running", Step: c.RunAgent, Needs: flags.Of("payload.installed")},
			{Name: "host.ready", Step: c.checkHost, Needs: flags.Of("agent.running")},
		}, rest...),
		Actions: unit.With(unit.NetworkActions()),
		Summary: func() string { return "ready" },
		Version: c.VersionOf("kubernetes", program),
	}
}

func newServer(u *unit.Unit) unit.Charm {
	c := &charm{Unit: u}
	return c.with("kube-apiserver",
		flags.Flag{Name: "server.started", Step: c.run("kube-apiserver"), Needs: flags.Of("options.valid", "agent.running")},
		flags.Flag{Name: "clients.served", Step: c.serve, Needs: flags.Of("server.started")})
}

func newClient(u *unit.Unit) unit.Charm {
	c := &charm{Unit: u}
	return c.with("kubelet",
		flags.Flag{Name: "runtime.running", Step: c.runRuntime, Needs: flags.Of("agent.running")},
		flags.Flag{Name: "network.reachable", Step: c.reach, Needs: flags.Of("agent.running")},
		flags.Flag{
			Name: "kubelet.started", Step: c.run("kubelet"), Needs: flags.Of("options.valid", "agent.running"),
			Gate: flags.Of("host.ready", "network.reachable"), Started: func() bool { return u.Services.Started("kubelet") },
		})
}

func (c *charm) readOptions(ctx context.Context) (err error) {
	c.settings, err = unit.ReadSettings[rawOptions](ctx, c.Unit)
	return err
}

func (c *charm) runRuntime(ctx context.Context) error {
	return c.Services.Ensure(ctx, c.Service(unit.Runtime))
}

func (c *charm) checkHost(ctx context.Context) error {
	return c.CheckHost(ctx, agentapi.HostPlan{Inbound: []probe.Port{probe.TCP(serverPort)}})
}

func (c *charm) run(program string) func(context.Context) error {
	return func(ctx context.Context) error {
		service := c.Service(program)
		service.Args = options.Args{{Name: "max-pods", Value: fmt.Sprint(c.settings.pods)}}
		service.Overrides = []supervisor.Override{{Option: "extra-args", Args: c.settings.extra}}
		service.Health.URL = "http://127.0.0.1/" + program
		if err := c.InstallTool(c.Paths.Program("ctr"), map[string]string{"CONTAINERD_NAMESPACE": "k8s.io"}); err != nil {
			return err
		}
		return c.Services.Ensure(ctx, service)
	}
}

func (c *charm) serve(ctx context.Context) error {
	binding, err := c.Bind(ctx, "api")
	if err != nil {
		return err
	}
	relations, err := c.Relations(ctx, "api")
	if err != nil {
		return err
	}
	for _, relation := range relations {
		if err := addressKey.Write(ctx, relation.Mine(), binding.Addr); err != nil {
			return err
		}
	}
	return c.AnswerComplaints(ctx, relations...)
}

func (c *charm) reach(ctx context.Context) error {
	relations, err := c.Require(ctx, "api", "kubernetes-master")
	if err != nil {
		return err
	}
	servers, err := addressKey.ReadAll(ctx, relations...)
	if err != nil {
		return err
	}
	if len(servers) == 0 {
		return fmt.Errorf("no server has joined %s", relations[0].ID)
	}
	var targets []probe.Target
	for _, server := range servers {
		targets = append(targets, probe.Target{Unit: string(server.Unit), Addr: server.Value, Port: serverPort})
	}
	paths, err := c.Reach(ctx, agentapi.APIGroup, relations[0], targets)
	if err != nil {
		return err
	}
	return c.AnyOf(paths)
}

// cluster is a server on machine 0 and a client on machine 1, related, before any hook.
type cluster struct {
	*unittest.Model
	servers, clients *unittest.Application
	server, client   *unittest.Unit
	relation         *jujutest.Relation
}

func deploy(t *testing.T) cluster {
	t.Helper()
	t.Parallel()
	c := cluster{Model: unittest.NewModel(t)}
	c.servers = c.Deploy("kubernetes-master", layout.Master, jujutest.ParseCharm(t, serverMetadata, config, actions), newServer)
	c.clients = c.Deploy("kubernetes-worker", layout.Worker, jujutest.ParseCharm(t, clientMetadata, config, actions), newClient)
	c.server, c.client = c.servers.AddUnit(), c.clients.AddUnit()
	c.relation = c.Integrate(c.servers.Application, c.clients.Application)
	return c
}

// running returns a cluster that has come up.
func running(t *testing.T) cluster {
	t.Helper()
	c := deploy(t)
	c.Settle()
	c.server.WantStatus(juju.Active, "ready")
	c.client.WantStatus(juju.Active, "ready")
	return c
}

func silence(probe.Target) probe.Observation { return probe.Observation{Outcome: probe.Timeout} }

func wantStarts(t *testing.T, u *unittest.Unit, program string, want int) {
	t.Helper()
	if got := u.Daemon.Starts(program); got != want {
		t.Fatalf("%s was started %d times on %s, want %d", program, got, u.Name, want)
	}
}
