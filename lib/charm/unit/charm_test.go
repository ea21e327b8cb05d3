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

type charm struct{ *unit.Unit }

type firstFlags struct {
	settings    flags.Flag[settings]
	payloads    flags.Flag[unit.Payloads]
	agent, host flags.Fact
}

func (c charm) with(program string, rest func(*flags.Graph, firstFlags)) unit.Charm {
	return unit.Charm{Actions: unit.NetworkActions(), Graph: func(g *flags.Graph) unit.Conclusion {
		var f firstFlags
		f.settings = flags.Add(g, "options.valid", func(ctx context.Context) (settings, error) { return unit.ReadSettings[rawOptions](ctx, c.Unit) })
		f.payloads = flags.Add(g, "payload.installed", func(ctx context.Context) (unit.Payloads, error) { return c.Install(ctx, c.Attached) })
		f.agent = flags.Do1(g, "agent.running", c.RunAgent, f.payloads)
		f.host = flags.Do(g, "host.ready", c.checkHost, f.agent)
		rest(g, f)
		return unit.Conclusion{Summary: "ready", Version: c.VersionOf(f.payloads.Value().Active, program)}
	}}
}

func newServer(u *unit.Unit) unit.Charm {
	c := charm{u}
	return c.with("kube-apiserver", func(g *flags.Graph, f firstFlags) {
		started := flags.Do2(g, "server.started", c.run("kube-apiserver"), f.settings, f.payloads, f.agent)
		flags.Do(g, "clients.served", c.serve, started)
	})
}

func newClient(u *unit.Unit) unit.Charm {
	c := charm{u}
	return c.with("kubelet", func(g *flags.Graph, f firstFlags) {
		flags.Do1(g, "runtime.running", c.runRuntime, f.payloads, f.agent)
		network := flags.Do(g, "network.reachable", c.reach, f.agent)
		flags.Do2(g, "kubelet.started", c.run("kubelet"), f.settings, f.payloads, f.agent,
			flags.Gate(func() bool { return u.Services.Started("kubelet") }, f.host, network))
	})
}

func (c charm) runRuntime(ctx context.Context, payloads unit.Payloads) error {
	return c.Services.Ensure(ctx, c.Service(payloads.Active, unit.Runtime))
}

func (c charm) checkHost(ctx context.Context) error {
	return c.CheckHost(ctx, agentapi.HostPlan{Inbound: []probe.Port{probe.TCP(serverPort)}})
}

func (c charm) run(program string) func(context.Context, settings, unit.Payloads) error {
	return func(ctx context.Context, s settings, payloads unit.Payloads) error {
		service := c.Service(payloads.Active, program)
		service.Args = options.Args{{Name: "max-pods", Value: fmt.Sprint(s.pods)}}
		service.Overrides = []supervisor.Override{{Option: "extra-args", Args: s.extra}}
		service.Health.URL = "http://127.0.0.1/" + program
		if err := c.InstallTool(c.Paths.Program("ctr"), map[string]string{"CONTAINERD_NAMESPACE": "k8s.io"}); err != nil {
			return err
		}
		return c.Services.Ensure(ctx, service)
	}
}

func (c charm) serve(ctx context.Context) error {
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

func (c charm) reach(ctx context.Context) error {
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
