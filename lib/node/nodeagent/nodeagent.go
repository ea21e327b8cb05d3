// Package nodeagent is what the agent does on a master or a worker: it keeps the
// images, runs and proves the pod network, and enforces network policies.
package nodeagent

import (
	"context"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"leadline/lib/agent"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/kube/confine"
	"leadline/lib/machine/host"
	"leadline/lib/node/mesh"
)

// Main is agent.Main for a node. The charm's own work runs beside the node's, until its context ends.
func Main(role layout.Role, own ...func(context.Context, layout.Paths)) {
	agent.Main(role, agent.Jobs{
		agentapi.Serve: func(ctx context.Context, paths layout.Paths) error {
			for _, work := range own {
				go work(ctx, paths)
			}
			a := agent.New(paths)
			a.Node = &duties{paths: paths, apiReady: a.APIReady, policy: policyWatch{paths: paths}}
			return a.Run(ctx)
		},
		policyJob: enforcePolicy,
	})
}

// duties implements agent.Node.
type duties struct {
	paths    layout.Paths
	apiReady func() bool

	images loop.Guarded[*imageWatch]
	node   loop.Guarded[*nodeWatch]
	policy policyWatch

	imageTask, nodeTask, policyTask, limitTask, markTask loop.Task
}

func (d *duties) Adopt(ctx context.Context, old, plan agentapi.Plan) {
	if !slices.Equal(old.Images, plan.Images) {
		watch := &imageWatch{paths: d.paths}
		d.images.Set(watch)
		d.imageTask.Replace(ctx, func(ctx context.Context) {
			loop.Repeat(ctx, func() time.Duration { return watch.keep(ctx, plan.Images) })
		})
	}
	if old.Node != plan.Node {
		watch := newNodeWatch(d.paths, plan.Node, d.apiReady)
		d.node.Set(watch)
		d.nodeTask.Replace(ctx, watch.run)
	}
	if old.Policy != plan.Policy {
		d.policyTask.Replace(ctx, func(ctx context.Context) {
			withAPI(ctx, d.apiReady, func(ctx context.Context) { d.policy.run(ctx, plan.Policy) })
		})
	}
	if !reflect.DeepEqual(old.Host, plan.Host) {
		d.limitTask.Replace(ctx, func(ctx context.Context) { d.raiseLimits(ctx, plan.Host.Sysctls) })
	}
	if !d.markTask.Started() {
		d.markTask.Replace(ctx, func(ctx context.Context) { withAPI(ctx, d.apiReady, d.markAccounts) })
	}
}

// raiseLimits keeps the kernel's limits high enough for pods. A node works without, so a failure is only logged.
func (d *duties) raiseLimits(ctx context.Context, chosen map[string]string) {
	loop.Repeat(ctx, func() time.Duration {
		if err := (host.Machine{Root: d.paths.Root}).RaiseInotify(chosen); err != nil {
			slog.Warn("cannot raise the limits of inotify", "error", err)
			return time.Hour
		}
		return loop.Calm
	})
}

// markAccounts, on a master, confines the ServiceAccounts that confined users can act as.
func (d *duties) markAccounts(ctx context.Context) {
	if admin := adminClient(d.paths); admin != nil {
		confine.Mark(ctx, admin)
	}
}

func (d *duties) Report(report *agentapi.Report) {
	report.Policy = d.policy.report()
	if images := d.images.Get(); images != nil {
		report.Images = images.loaded.Get()
	}
	if node := d.node.Get(); node != nil {
		report.Node = node.report()
	}
}

func (d *duties) Members() (addrs []netip.Addr) {
	for _, node := range d.nodes() {
		addrs = append(addrs, node.Addr, node.Lease.Addr)
	}
	return addrs
}

func (d *duties) nodes() []mesh.Peer {
	if watch := d.node.Get(); watch != nil {
		return watch.nodes.all()
	}
	return nil
}
