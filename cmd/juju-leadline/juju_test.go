package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/juju/cmd/v3"
	"k8s.io/client-go/tools/clientcmd/api"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/flags"
	"leadline/lib/base/handover"
	"leadline/lib/base/inventory"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
)

// fakeModel is a model in memory, with a master and some workers. Its clock is
// that of the test's bubble.
type fakeModel struct {
	name    string
	workers int
	foreign bool
	// cause, if set, says why the workers are not active at a time since the start.
	cause func(time.Duration) *reason.Reason
	// silent is a unit that never answers, and refusal what every task gets.
	silent  string
	refusal error
	// firstRelease is a unit whose explain takes no parameter, and always gives its JSON.
	firstRelease string
	// dropAt, if set, is when the connection breaks, once.
	dropAt time.Duration
	// chatter is in every log and setting.
	chatter string
	began   time.Time
}

func always(cause *reason.Reason) func(time.Duration) *reason.Reason {
	return func(time.Duration) *reason.Reason { return cause }
}

func noTraffic() *reason.Reason {
	return reason.Blocked("no-traffic", "no traffic to master/0 10.0.0.1 (6443/tcp, all ports)").WithFix("allow internal traffic").WithDetail("timeout\x1b[2J")
}

func (m *fakeModel) causeOf(unit string) *reason.Reason {
	if m.cause == nil || !strings.HasPrefix(unit, "worker/") {
		return nil
	}
	return m.cause(time.Since(m.began))
}

func (m *fakeModel) Model() model.Model {
	return model.Model{Controller: "home", Owner: "admin", Name: m.name}
}

func (m *fakeModel) Status(context.Context) (model.Status, error) {
	status := model.Status{Applications: []model.Application{{Name: "db", Charm: "postgresql", Units: []model.Unit{{Name: "db/0", Charm: "postgresql", State: model.Blocked}}}}}
	if m.foreign {
		return status, nil
	}
	machine := 0
	for i, name := range []string{"master", "worker"} {
		application := model.Application{Name: name, Charm: "leadline-" + name}
		for n := range []int{1, m.workers}[i] {
			unit := model.Unit{Name: fmt.Sprintf("%s/%d", name, n), Charm: application.Charm, State: model.Active, Agent: model.Idle, Machine: fmt.Sprint(machine)}
			if cause := m.causeOf(unit.Name); cause != nil {
				unit.State, unit.Message = model.State(cause.Level), cause.Line()
			}
			application.Units = append(application.Units, unit)
			machine++
		}
		status.Applications = append(status.Applications, application)
	}
	return status, nil
}

func (m *fakeModel) Watch(ctx context.Context) iter.Seq2[model.Status, error] {
	return func(yield func(model.Status, error) bool) {
		for ctx.Err() == nil {
			if m.dropAt > 0 && time.Since(m.began) >= m.dropAt {
				m.dropAt = 0
				break
			}
			if !yield(m.Status(ctx)) {
				return
			}
			time.Sleep(time.Second)
		}
		yield(model.Status{}, errors.New("connection is shut down"))
	}
}

func (m *fakeModel) answer(ctx context.Context, units []string, values func(unit string) map[string]string) []model.Result {
	var results []model.Result
	for _, unit := range units {
		result := model.Result{Unit: unit, Err: m.refusal}
		if unit == m.silent {
			<-ctx.Done()
			result.Err = fmt.Errorf("%s: %w", unit, context.Cause(ctx))
		}
		if result.Err == nil {
			result.Values = values(unit)
		}
		results = append(results, result)
	}
	return results
}

func (m *fakeModel) RunActionOn(ctx context.Context, units []string, name string, params model.Params) []model.Result {
	results := m.answer(ctx, units, func(unit string) map[string]string {
		if recipient, ok := params[handover.Param].(string); ok {
			who := fmt.Sprint(name, ":", params["name"])
			kubeconfig, _ := kube.Kubeconfig(m.name, "", api.Cluster{Server: "https://" + m.name}, api.AuthInfo{Token: who})
			sealed, _ := handover.Recipient(recipient).Seal(kubeconfig)
			return map[string]string{handover.Result: sealed, "username": who}
		}
		cause := m.causeOf(unit)
		if name == "inventory" {
			ca := inventory.Item{Name: "ca", Kind: inventory.Authority, Subject: m.name, Starts: time.Now(), Ends: time.Now().AddDate(20, 0, 0)}
			if cause != nil {
				ca.Starts, ca.Ends = time.Now().AddDate(-1, 0, 0), time.Now().AddDate(0, 0, 7)
			}
			data, _ := json.Marshal(inventory.Inventory{Items: []inventory.Item{ca}, Programs: []inventory.Program{{Name: "runc", Version: "1.5"}}})
			return map[string]string{"json": string(data)}
		}
		if name == "check-network" {
			probe := agentapi.Probe{From: unit, To: "master/0", Port: "6443/tcp", Result: "ok", Detail: m.chatter}
			if cause != nil {
				probe.Result = "timeout"
			}
			data, _ := json.Marshal([]agentapi.Probe{probe})
			return map[string]string{"json": string(data)}
		}
		report := flags.Evaluate(ctx, func(g *flags.Graph) {
			network := flags.Do(g, "network.reachable", func(context.Context) error { return cause.Err() })
			flags.Do(g, "worker.started", func(context.Context) error { return nil }, network)
		})
		data, _ := json.Marshal(flags.Outcome{Flags: report, Cause: cause})
		if params["full"] != true && unit != m.firstRelease {
			return map[string]string{"flags": report.String()}
		}
		return map[string]string{"json": string(data), "flags": report.String(), "settings.kubelet": m.chatter}
	})
	if old := slices.Index(units, m.firstRelease); old >= 0 && len(params) > 0 {
		results[old] = model.Result{Unit: m.firstRelease, Err: errors.New(`validation failed: additional property "full" is not allowed`)}
	}
	return results
}

func (m *fakeModel) Exec(ctx context.Context, units []string, _ string) []model.Result {
	return m.answer(ctx, units, func(string) map[string]string { return map[string]string{"stdout": m.chatter} })
}

func (m *fakeModel) Log(context.Context, uint, ...string) (string, error) {
	return "unit-master-0: " + m.chatter + "\n", nil
}

func (*fakeModel) User() string { return "al" }

func (*fakeModel) Close() error { return nil }

// controller holds models, of which the first is the current one.
type controller []*fakeModel

func (c controller) Connect(_ context.Context, options model.Options) (client, error) {
	at := slices.IndexFunc(c, func(m *fakeModel) bool {
		return slices.Contains([]string{"", m.name, m.Model().String()}, options.Model)
	})
	if at < 0 {
		return nil, fmt.Errorf("cannot find model %s", options.Model)
	}
	return c[at], nil
}

func (c controller) List(context.Context, model.Options) ([]model.Model, error) {
	var list []model.Model
	for _, m := range c {
		list = append(list, m.Model())
	}
	return list, nil
}

// outcome is what a user sees of one run of the plugin.
type outcome struct {
	code           int
	stdout, stderr string
	took           time.Duration
}

func (c controller) run(t *testing.T, dir, line string) outcome {
	began := time.Now()
	for _, m := range c {
		m.began = began
	}
	var stdout, stderr bytes.Buffer
	code := cmd.Main(newPlugin(c), &cmd.Context{Context: t.Context(), Dir: dir, Stdout: &stdout, Stderr: &stderr}, strings.Fields(line))
	return outcome{code, stdout.String(), stderr.String(), time.Since(began)}
}

func (o outcome) expect(t *testing.T, code int, texts ...string) {
	t.Helper()
	all := o.stdout + o.stderr
	if o.code != code || strings.Contains(all, "\x1b") || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(all, text) }) {
		t.Errorf("want exit code %d, no colour, and %q; got %d and:\n%s", code, texts, o.code, all)
	}
}
