// Package agent is the service that works between hooks. It carries out the
// unit's agentapi.Plan, and wakes the charm when what it finds has changed.
package agent

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"sync"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
)

// Node is the part of an agent that only masters and workers have. It is
// apart so that etcd's charm links nothing of Kubernetes.
type Node interface {
	// Adopt starts anew each of its duties that has changed.
	Adopt(ctx context.Context, old, plan agentapi.Plan)
	// Report adds its findings.
	Report(*agentapi.Report)
	// Members returns the addresses of the cluster's nodes.
	Members() []netip.Addr
	// Probes returns its part of a survey.
	Probes(agentapi.Plan) []Probe
}

// NoNode is the Node of a unit that runs none.
type NoNode struct{}

// Adopt implements Node.
func (NoNode) Adopt(context.Context, agentapi.Plan, agentapi.Plan) {}

// Report implements Node.
func (NoNode) Report(*agentapi.Report) {}

// Members implements Node.
func (NoNode) Members() []netip.Addr { return nil }

// Probes implements Node.
func (NoNode) Probes(agentapi.Plan) []Probe { return nil }

// Agent is one unit's agent.
type Agent struct {
	// Node may be replaced before Run.
	Node  Node
	paths layout.Paths

	host   *hostWatch
	routes *pathWatch
	health loop.Guarded[map[string]bool]
	asked  loop.Guarded[time.Time]

	// mu guards the plan and the tasks that carry it out.
	mu                              sync.Mutex
	plan                            agentapi.Plan
	standIns, balancer, metricsTask loop.Task
}

// New returns the agent of the unit whose files are at paths.
func New(paths layout.Paths) *Agent {
	a := &Agent{Node: NoNode{}, paths: paths, routes: newPathWatch()}
	a.host = newHostWatch(paths, func() []netip.Addr { return a.Node.Members() })
	return a
}

// APIReady reports whether an API server was ready when last probed.
func (a *Agent) APIReady() bool {
	ready, _ := a.routes.apiServers()
	return len(ready) > 0
}

// Run works until ctx ends.
func (a *Agent) Run(ctx context.Context) error {
	if err := a.adopt(ctx); err != nil {
		return err
	}
	if err := disk.Remove(a.paths.AgentSocket()); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", a.paths.AgentSocket())
	if err != nil {
		return err
	}
	if err := os.Chmod(a.paths.AgentSocket(), disk.Private); err != nil {
		return err
	}
	go loop.Repeat(ctx, func() time.Duration { a.mendPlan(); a.host.check(ctx); return loop.Calm })
	go loop.Repeat(ctx, func() time.Duration { return a.checkHealth(ctx) })
	go (&waker{paths: a.paths, report: a.report, wake: a.wakeCharm, asked: a.asked.Get}).run(ctx)

	mux := http.NewServeMux()
	mux.Handle(agentapi.ReportRoute, serve(ctx, a, func(context.Context) agentapi.Report {
		a.asked.Set(time.Now())
		return a.report()
	}))
	mux.Handle(agentapi.SurveyRoute, serve(ctx, a, a.survey))
	mux.Handle(agentapi.OpeningsRoute, serve(ctx, a, a.host.openings))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// serve answers a hook, after taking up whatever it has just put in the plan.
func serve[T any](ctx context.Context, a *Agent, answer func(context.Context) T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := a.adopt(ctx); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		if err := json.NewEncoder(w).Encode(answer(r.Context())); err != nil {
			slog.Warn("cannot answer a hook", "error", err)
		}
	}
}

// adopt reads the plan, and starts anew each duty that has changed.
func (a *Agent) adopt(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	plan, err := a.loadPlan()
	if err != nil {
		return err
	}
	old := a.plan
	a.plan = plan

	if !reflect.DeepEqual(old.Host, plan.Host) || old.Node.PodRange != plan.Node.PodRange {
		a.host.assign(ctx, plan.Host, plan.Node.PodRange)
	}
	a.routes.assign(ctx, plan.Paths)
	if !slices.Equal(old.StandIns, plan.StandIns) {
		a.standIns.Replace(ctx, func(ctx context.Context) { standIn(ctx, plan.StandIns) })
	}
	if _, wanted := plan.Paths[agentapi.APIGroup]; wanted && !a.balancer.Started() {
		a.balancer.Replace(ctx, (&balancer{address: agentapi.Balancer, backends: a.routes.apiServers}).run)
	}
	if !reflect.DeepEqual(old.Metrics, plan.Metrics) {
		a.metricsTask.Replace(ctx, func(ctx context.Context) { a.serveMetrics(ctx, plan.Metrics) })
	}
	a.Node.Adopt(ctx, old, plan)
	return nil
}

func (a *Agent) currentPlan() agentapi.Plan {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.plan
}

func (a *Agent) report() agentapi.Report {
	report := agentapi.Report{Host: a.host.faults.Get(), Paths: a.routes.observations(), Healthy: maps.Clone(a.health.Get())}
	a.Node.Report(&report)
	return report
}
