package agent

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/inventory"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/base/repair"
	"leadline/lib/base/stored"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/probe"
)

const scrapeTimeout = 30 * time.Second

func (a *Agent) serveMetrics(ctx context.Context, metrics agentapi.Metrics) {
	if metrics.Address == "" {
		return
	}
	mux := http.NewServeMux()
	mux.Handle("GET "+agentapi.MetricsPath, promhttp.HandlerFor(prometheus.GathererFunc(a.gather), promhttp.HandlerOpts{}))
	for _, source := range metrics.Sources {
		mux.HandleFunc("GET "+source.Path(), func(w http.ResponseWriter, r *http.Request) {
			if err := relayMetrics(r.Context(), w, source); err != nil {
				http.Error(w, err.Error(), http.StatusBadGateway)
			}
		})
	}
	server := &http.Server{Addr: metrics.Address, Handler: mux, ReadHeaderTimeout: time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	loop.Repeat(ctx, func() time.Duration {
		if err := server.ListenAndServe(); ctx.Err() == nil {
			slog.Warn("cannot serve metrics", "error", err)
		}
		return time.Minute
	})
}

// relayMetrics reads the certificate anew each time, since it is renewed in place.
func relayMetrics(ctx context.Context, w http.ResponseWriter, source agentapi.MetricsSource) error {
	config, err := source.TLS.TLS()
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source.URL, nil)
	if err != nil {
		return err
	}
	client := http.Client{Timeout: scrapeTimeout, Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	reply, err := client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", source.Name, reply.Status)
	}
	w.Header().Set("Content-Type", reply.Header.Get("Content-Type"))
	_, err = io.Copy(w, reply.Body)
	return err
}

func (a *Agent) gather() ([]*dto.MetricFamily, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(a.Collectors...)
	gauge := func(name, help string, labels ...string) func(bool, ...string) {
		vector := prometheus.NewGaugeVec(prometheus.GaugeOpts{Namespace: "leadline", Name: name, Help: help}, labels)
		registry.MustRegister(vector)
		return func(holds bool, values ...string) {
			if gauge := vector.WithLabelValues(values...); holds {
				gauge.Set(1)
			}
		}
	}
	flag := gauge("flag_up", "Whether the last hook left a flag up.", "flag")
	blocked := gauge("blocked", "Whether the unit is blocked, by reason code.", "code")
	probed := gauge("probe_success", "Whether the last probe of a server passed.", "peer", "port")
	checked := gauge("check_success", "Whether a check of the pod network finds no fault.", "check")
	failing := gauge("outcome_failing", "Whether work that users need fails, by reason code.", "outcome", "code")

	repairs := prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: "leadline", Name: "repairs_total", Help: "Repairs made, by the kind of thing."}, []string{"kind"})
	registry.MustRegister(repairs)
	// Each kind starts at zero, or its first repair would show no increase.
	for _, kind := range repair.Kinds() {
		repairs.WithLabelValues(string(kind)).Add(float64(a.repairs.counts.Get()[kind]))
	}

	gatherCertificates(registry, a.paths)
	verdict, _, err := stored.Load[agentapi.Verdict](a.paths.Verdict())
	if err != nil {
		return nil, err
	}
	for _, result := range verdict.Flags {
		flag(result.Up, result.Name)
	}
	if cause := cmp.Or(verdict.Flags.Cause(), verdict.Cause); cause != nil && cause.Level == reason.LevelBlocked {
		blocked(true, string(cause.Code))
	}
	report, plan := a.report(), a.currentPlan()
	for group, targets := range plan.Paths {
		for i, seen := range report.Paths[group] {
			if i < len(targets) && !targets[i].Incoming && seen.Outcome != probe.Unknown {
				probed(seen.Outcome == probe.OK, targets[i].Unit, probe.TCP(targets[i].Port).String())
			}
		}
	}
	for name, check := range map[string]agentapi.Check{"overlay": report.Node.Overlay, "partners": report.Node.Partners, "pods": report.Node.Pods} {
		if check.Known {
			checked(len(check.Causes) == 0, name)
		}
	}
	for name, check := range outcomes(report) {
		failures := slices.DeleteFunc(slices.Clone(check.Causes), func(cause *reason.Reason) bool {
			return cause.Level == reason.LevelNote || cause.Code == diagnose.CodeProbing || slices.Contains(plan.Pods.Ignored, cause.Code)
		})
		for _, cause := range failures {
			failing(true, name, string(cause.Code))
		}
		if check.Known && len(failures) == 0 {
			failing(false, name, "")
		}
	}
	return registry.Gather()
}

// outcomes names the agent's own trials. Unlike the last hook's verdict, they go on while Juju's controller is down.
func outcomes(report agentapi.Report) map[string]agentapi.Check {
	return map[string]agentapi.Check{
		"pods":           report.Outcomes.Pods,
		"cni":            report.Outcomes.CNI,
		"cluster":        report.Cluster.Work,
		"api-vip":        report.Address.Check,
		"load-balancers": report.Pool.Services,
		"dns-forwarders": report.Forwarders,
	}
}

func gatherCertificates(registry *prometheus.Registry, paths layout.Paths) {
	moment := func(name, help string) *prometheus.GaugeVec {
		vector := prometheus.NewGaugeVec(prometheus.GaugeOpts{Namespace: "leadline", Name: name, Help: help}, []string{"name", "id"})
		registry.MustRegister(vector)
		return vector
	}
	starts := moment("certificate_start_time_seconds", "When a certificate on the unit became good, in Unix time.")
	ends := moment("certificate_end_time_seconds", "When a certificate on the unit ends, in Unix time.")
	for _, item := range inventory.Certificates(paths) {
		starts.WithLabelValues(item.Name, item.ID).Set(float64(item.Starts.Unix()))
		ends.WithLabelValues(item.Name, item.ID).Set(float64(item.Ends.Unix()))
	}
}
