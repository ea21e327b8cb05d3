package flags_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
)

// worker returns a graph whose steps give the results and note that they ran.
func worker(results map[string]error, started bool, ran *[]string) flags.Graph {
	graph := flags.Graph{
		{Name: "payload"},
		{Name: "network", Needs: flags.Of("payload")},
		{Name: "kubelet", Needs: flags.Of("payload"), Gate: flags.Of("network"), Started: func() bool { return started }},
		{Name: "ready", Needs: flags.Of("kubelet")},
	}
	for i, flag := range graph {
		graph[i].Step = func(context.Context) error {
			*ran = append(*ran, flag.Name)
			return results[flag.Name]
		}
	}
	return graph
}

func TestEvaluate(t *testing.T) {
	cause, later := reason.Blocked("first", "the cause"), reason.Waiting("second", "a symptom")
	for name, test := range map[string]struct {
		results     map[string]error
		started     bool
		ran         string
		cause, last *reason.Reason
		notes       int
	}{
		"all up":                     {ran: "payload network kubelet ready"},
		"a need holds even a start":  {results: map[string]error{"payload": cause}, started: true, ran: "payload", cause: cause, last: cause},
		"the gate holds a first one": {results: map[string]error{"network": cause}, ran: "payload network", cause: cause, last: cause},
		"the gate holds no later one": {
			results: map[string]error{"network": cause}, started: true, ran: "payload network kubelet ready", cause: cause,
		},
		"a symptom hides no cause": {
			results: map[string]error{"network": fmt.Errorf("wrapped: %w", cause), "kubelet": later}, started: true,
			ran: "payload network kubelet", cause: cause, last: later,
		},
		"a last good value serves a need": {results: map[string]error{"payload": flags.Usable(cause)}, ran: "payload network kubelet ready", cause: cause},
		"a last good value opens no gate": {results: map[string]error{"network": flags.Usable(cause)}, ran: "payload network", cause: cause, last: cause},
		"a note holds nothing":            {results: map[string]error{"network": cause.At(reason.LevelNote)}, ran: "payload network kubelet ready", notes: 1},
		"usable of nothing is nothing":    {results: map[string]error{"network": flags.Usable(nil)}, ran: "payload network kubelet ready"},
	} {
		t.Run(name, func(t *testing.T) {
			var ran []string
			report := worker(test.results, test.started, &ran).Evaluate(t.Context())
			if got := strings.Join(ran, " "); got != test.ran {
				t.Errorf("ran %q, want %q", got, test.ran)
			}
			if report.Cause() != test.cause || report.CauseOf("ready") != test.last || len(report.Notes()) != test.notes {
				t.Errorf("cause %v, of the last flag %v, notes %v", report.Cause(), report.CauseOf("ready"), report.Notes())
			}
		})
	}
}

func TestPlainErrorIsAReasonToo(t *testing.T) {
	report := worker(map[string]error{"payload": errors.New("disk on fire")}, false, new([]string)).Evaluate(t.Context())
	if cause := report.Cause(); cause.Code != reason.Unexpected || cause.Summary != "disk on fire" {
		t.Errorf("got %+v", cause)
	}
}

func TestValidate(t *testing.T) {
	never := func() bool { return false }
	for want, graph := range map[string]flags.Graph{
		"declared twice":         {{Name: "a"}, {Name: "a"}},
		"a depends on b":         {{Name: "a", Needs: flags.Of("b")}, {Name: "b"}},
		"b depends on b":         {{Name: "b", Gate: flags.Of("b"), Started: never}},
		"b must have both Gate":  {{Name: "a"}, {Name: "b", Gate: flags.Of("a")}},
		"a must have both Gate ": {{Name: "a", Started: never}},
	} {
		if err := graph.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := worker(nil, false, nil).Validate(); err != nil {
		t.Error(err)
	}
}

func TestReportReadsAsATable(t *testing.T) {
	cause := reason.Blocked("no-traffic", "no traffic").WithFix("allow it").WithDetail("three SYNs lost")
	got := worker(map[string]error{"network": cause}, false, new([]string)).Evaluate(t.Context()).String()
	const want = `payload  up    -
network  down  [no-traffic] no traffic: allow it
kubelet  down  held by network
ready    down  held by kubelet

network: three SYNs lost
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
