// Package agent is the service that works between hooks. It carries out the
// unit's agentapi.Plan, and wakes the charm when what it finds has changed.
package agent

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/repair"
	"leadline/lib/machine/podnet"
)

// Agent is one unit's agent. Its exported fields may be changed before Run.
type Agent struct {
	// Parts are given each plan in this order.
	Parts   []Part
	Cluster Cluster
	// Collectors add to the metrics that every agent has.
	Collectors []prometheus.Collector

	paths   layout.Paths
	host    *hostCheck
	routes  pathCheck
	repairs *repairWatch
	asked   loop.Guarded[time.Time]

	// mu guards the plan, and is held while the parts adopt it.
	mu   sync.Mutex
	plan agentapi.Plan
}

// Cluster is what a node's agent knows beyond its plan. It is handed in, so that etcd's links nothing of Kubernetes.
type Cluster struct {
	// Network is nil on a unit that is no node. CheckPort names whatever else holds VXLAN's port.
	Network   *podnet.Network
	CheckPort func(layout.Paths, uint16) error
	// Nodes returns the addresses of all nodes, and Probes a survey of the others.
	Nodes  func() []netip.Addr
	Probes func(agentapi.Plan) []Probe
}

// New returns the agent of the unit whose files are at paths, with the parts that every agent has.
func New(paths layout.Paths) *Agent {
	a := &Agent{paths: paths, repairs: newRepairWatch(repair.Log{Paths: paths})}
	a.host = newHostCheck(paths, &a.Cluster)
	a.Parts = []Part{
		a.host,
		&a.routes,
		Task(func(p agentapi.Plan) []agentapi.StandIn { return p.StandIns }, standIn),
		newBalancer(agentapi.Balancer, a.routes.apiServers).part(namesAPIServers),
		Task(func(p agentapi.Plan) agentapi.Metrics { return p.Metrics }, a.serveMetrics),
		Always(checkHealth(paths)),
		Always(watchFiles(paths)),
		Always(a.repairs.work()),
	}
	a.Parts = append(a.Parts, newEtcdBalancer(agentapi.EtcdBalancer).parts()...)
	return a
}

// APIReady reports whether an API server was ready when last probed, or has only been slow since.
func (a *Agent) APIReady() bool { return a.routes.apiServes() }

// Run works until ctx ends.
func (a *Agent) Run(ctx context.Context) error {
	go watchdog{paths: a.paths, pid: os.Getpid(), patience: 10 * time.Second, alive: func() { a.currentPlan() }}.run(ctx)
	if err := a.adopt(ctx); err != nil {
		return err
	}
	go loop.Repeat(ctx, func() time.Duration { a.mendPlan(); a.host.check(ctx); return loop.Calm })
	wake := func(ctx context.Context) error { return wakeUnit(ctx, a.currentPlan().Unit) }
	go (&waker{paths: a.paths, report: func() agentapi.Report { return a.report().News() }, wake: wake, asked: a.asked.Get}).run(ctx)

	mux := http.NewServeMux()
	mux.Handle(agentapi.ReportRoute, serve(ctx, a, func(context.Context) agentapi.Report {
		a.asked.Set(time.Now())
		return a.report()
	}))
	mux.Handle(agentapi.SurveyRoute, serve(ctx, a, a.survey))
	mux.Handle(agentapi.OpeningsRoute, serve(ctx, a, a.host.openings))
	return serveSocket(ctx, a.paths, &http.Server{Handler: mux, ReadHeaderTimeout: time.Second})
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

// adopt reads the plan, and gives it to each part.
func (a *Agent) adopt(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	plan, err := a.loadPlan()
	if err != nil {
		return err
	}
	old := a.plan
	a.plan = plan
	for _, part := range a.Parts {
		part.Adopt(ctx, old, plan)
	}
	return nil
}

func (a *Agent) currentPlan() agentapi.Plan {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.plan
}

func (a *Agent) report() (report agentapi.Report) {
	for _, part := range a.Parts {
		part.Report(&report)
	}
	return report
}
