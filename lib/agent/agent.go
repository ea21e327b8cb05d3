// Package agent is the service that works between hooks. It carries out the
// unit's duty.Plan, and wakes the charm when what it finds has changed.
package agent

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"reflect"
	"slices"
	"sync"
	"time"

	"leadline/lib/disk"
	"leadline/lib/duty"
	"leadline/lib/layout"
	"leadline/lib/stored"
)

const (
	// calmPause is the time between checks while all is well, and busyPause while it is not.
	calmPause = 5 * time.Second
	busyPause = time.Second
)

// Agent is one unit's agent.
type Agent struct {
	paths layout.Paths

	host   *hostWatch
	routes *pathWatch
	health guarded[map[string]bool]
	node   guarded[*nodeWatch]
	images guarded[*imageWatch]
	policy policyWatch
	asked  guarded[time.Time]

	// mu guards the plan and the tasks that carry it out.
	mu                                                               sync.Mutex
	plan                                                             duty.Plan
	standIns, balancer, imageTask, nodeTask, policyTask, metricsTask task
}

// New returns the agent of the unit whose files are at paths.
func New(paths layout.Paths) *Agent {
	a := &Agent{paths: paths, routes: newPathWatch(), policy: policyWatch{paths: paths}}
	a.host = newHostWatch(paths, a.overlayMembers)
	return a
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
	go repeat(ctx, func() time.Duration { a.host.check(ctx); return calmPause })
	go repeat(ctx, func() time.Duration { return a.checkHealth(ctx) })
	go (&waker{paths: a.paths, report: a.report, wake: a.wakeCharm, asked: a.asked.get}).run(ctx)

	mux := http.NewServeMux()
	mux.Handle(duty.ReportRoute, serve(ctx, a, func(context.Context) duty.Report {
		a.asked.set(time.Now())
		return a.report()
	}))
	mux.Handle(duty.SurveyRoute, serve(ctx, a, a.survey))
	mux.Handle(duty.OpeningsRoute, serve(ctx, a, a.host.openings))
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
	plan, _, err := stored.Load[duty.Plan](duty.PlanFile(a.paths))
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
		a.standIns.replace(ctx, func(ctx context.Context) { standIn(ctx, plan.StandIns) })
	}
	if _, wanted := plan.Paths[duty.APIGroup]; wanted && !a.balancer.started() {
		a.balancer.replace(ctx, (&balancer{address: duty.Balancer, backends: a.routes.apiServers}).run)
	}
	if !slices.Equal(old.Images, plan.Images) {
		watch := &imageWatch{paths: a.paths}
		a.images.set(watch)
		a.imageTask.replace(ctx, func(ctx context.Context) { repeat(ctx, func() time.Duration { return watch.keep(ctx, plan.Images) }) })
	}
	if old.Node != plan.Node {
		watch := newNodeWatch(a.paths, plan.Node, a.routes.apiReady)
		a.node.set(watch)
		a.nodeTask.replace(ctx, watch.run)
	}
	if !reflect.DeepEqual(old.Metrics, plan.Metrics) {
		a.metricsTask.replace(ctx, func(ctx context.Context) { a.serveMetrics(ctx, plan.Metrics) })
	}
	if old.Policy != plan.Policy {
		a.policyTask.replace(ctx, func(ctx context.Context) { a.policy.run(ctx, plan.Policy) })
	}
	return nil
}

func (a *Agent) currentPlan() duty.Plan {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.plan
}

func (a *Agent) report() duty.Report {
	report := duty.Report{Host: a.host.faults.get(), Paths: a.routes.observations(), Healthy: maps.Clone(a.health.get()), Policy: a.policy.report()}
	if images := a.images.get(); images != nil {
		report.Images = images.loaded.get()
	}
	if node := a.node.get(); node != nil {
		report.Node = node.report()
	}
	return report
}
