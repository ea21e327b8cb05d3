// Package nodeagent is what the agent does on a master or a worker: it keeps the
// images, runs and proves the pod network, enforces network policies, and tries real pods.
package nodeagent

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"leadline/lib/agent"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/kube/confine"
	"leadline/lib/machine/host"
	"leadline/lib/machine/podnet"
	"leadline/lib/node"
	"leadline/lib/node/flannel"
	"leadline/lib/node/netpolicy"
	"leadline/lib/node/wireguard"
)

// Called reports whether the charm's program was started under one of the names that Main knows, and not as a hook.
func Called() bool {
	return slices.Contains([]string{layout.AgentName, podnet.GatePlugin, netpolicy.IpsetName}, filepath.Base(os.Args[0]))
}

// Main is agent.Main for a node. The charm's own work runs beside the node's, until its context ends.
func Main(role layout.Role, own ...func(context.Context, layout.Paths)) {
	switch filepath.Base(os.Args[0]) {
	case podnet.GatePlugin:
		netpolicy.Gate{Root: "/"}.ServePlugin()
	case netpolicy.IpsetName:
		if err := netpolicy.Ipset(os.Args[1:], os.Stdin, os.Stdout); err != nil {
			fmt.Fprint(os.Stderr, err)
			os.Exit(1)
		}
	default:
		agent.Main(role, agent.Jobs{
			agentapi.Serve: func(ctx context.Context, paths layout.Paths) error {
				return newAgent(paths, node.PodNetwork(), own...).Run(ctx)
			},
			policyJob:     runPolicyJob,
			wireguard.Job: wireguard.Serve,
		})
	}
}

// newAgent holds the list of a node's parts. A new check is a file, a row here, and its field in agentapi.Report.
func newAgent(paths layout.Paths, network podnet.Network, own ...func(context.Context, layout.Paths)) *agent.Agent {
	a := agent.New(paths)
	n := &nodeAgent{paths: paths, network: network, apiReady: a.APIReady, policy: policyWatch{paths: paths, due: make(chan struct{}, 1)}}
	a.Cluster = agent.Cluster{Network: &network, CheckPort: flannel.CheckPort, Nodes: n.addresses, Probes: n.probes}
	first := []agent.Part{&addressKeeper{nodes: n.addresses}} // They do not wait for the first check of the host.
	for _, work := range own {
		first = append(first, agent.Always(agent.Work{Run: func(ctx context.Context) { work(ctx, paths) }}))
	}
	a.Parts = slices.Concat(first, a.Parts, []agent.Part{
		agent.Check(func(p agentapi.Plan) []agentapi.Image { return p.Images }, n.keepImages),
		agent.Check(func(p agentapi.Plan) agentapi.NodePlan { return p.Node }, n.watchNode),
		agent.Check(func(p agentapi.Plan) agentapi.Policy { return p.Policy }, n.enforcePolicies),
		agent.Check(func(p agentapi.Plan) agentapi.PodPlan { return p.Pods }, n.tryPods),
		agent.Check(func(p agentapi.Plan) agentapi.ClusterPlan { return p.Cluster }, n.tryCluster),
		agent.Check(func(p agentapi.Plan) agentapi.ClusterPlan { return p.Cluster }, n.watchAddonPods),
		agent.Check(func(p agentapi.Plan) agentapi.PoolPlan { return p.Pool }, n.watchPool),
		agent.Check(func(p agentapi.Plan) []agentapi.Forwarders { return p.Forwarders }, askForwarders),
		agent.Check(func(p agentapi.Plan) agentapi.Archive { return p.Archive }, n.keepArchive),
		agent.Task(func(p agentapi.Plan) agentapi.NodePlan { return p.Node }, n.publish),
		agent.Task(func(p agentapi.Plan) agentapi.PodPlan { return p.Pods }, n.keepLabels),
		agent.Task(func(p agentapi.Plan) agentapi.HostPlan { return p.Host }, n.raiseLimits),
		agent.Always(agent.Work{Run: n.withAPI(n.markAccounts)}),
		agent.Always(n.watchResolvers()),
	})
	return a
}

// nodeAgent is what a node's parts share.
type nodeAgent struct {
	paths    layout.Paths
	network  podnet.Network
	apiReady func() bool
	// watch and trial are those of the current plan.
	trial  loop.Guarded[*podWatch]
	watch  loop.Guarded[*nodeWatch]
	policy policyWatch
}

// raiseLimits keeps the kernel's limits high enough for pods. A node works without, so a failure is only logged.
func (n *nodeAgent) raiseLimits(ctx context.Context, plan agentapi.HostPlan) {
	loop.Repeat(ctx, func() time.Duration {
		if err := (host.Machine{Root: n.paths.Root}).RaiseInotify(plan.Sysctls); err != nil {
			slog.Warn("cannot raise the limits of inotify", "error", err)
			return time.Hour
		}
		return loop.Calm
	})
}

// markAccounts, on a master, confines the ServiceAccounts that confined users can act as.
func (n *nodeAgent) markAccounts(ctx context.Context) {
	if admin := adminClient(n.paths); admin != nil {
		confine.Mark(ctx, admin)
	}
}
