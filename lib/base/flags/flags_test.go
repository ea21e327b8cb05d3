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

// worker evaluates a graph whose steps give the results. It also returns which ran, and the last flag.
func worker(t *testing.T, results map[string]error, started bool) (report flags.Report, ran []string, last flags.Fact) {
	report = flags.Evaluate(t.Context(), func(g *flags.Graph) {
		add := func(name string, dependencies ...flags.Dependency) flags.Fact {
			return flags.Do(g, name, func(context.Context) error {
				ran = append(ran, name)
				return results[name]
			}, dependencies...)
		}
		payload := add("payload")
		network := add("network", payload)
		last = add("ready", add("kubelet", payload, flags.Gate(func() bool { return started }, network)))
	})
	return report, ran, last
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
			report, ran, last := worker(t, test.results, test.started)
			if got := strings.Join(ran, " "); got != test.ran {
				t.Errorf("ran %q, want %q", got, test.ran)
			}
			if report.Cause() != test.cause || last.Cause() != test.last || len(report.Notes()) != test.notes {
				t.Errorf("cause %v, of the last flag %v, notes %v", report.Cause(), last.Cause(), report.Notes())
			}
		})
	}
}

func TestPlainErrorIsAReasonToo(t *testing.T) {
	report, _, _ := worker(t, map[string]error{"payload": errors.New("disk on fire")}, false)
	if cause := report.Cause(); cause.Code != reason.Unexpected || cause.Summary != "disk on fire" {
		t.Errorf("got %+v", cause)
	}
}

func makes[T any](value T, err error) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return value, err }
}

func TestWhatAStepTakesIsWhatTheReportShows(t *testing.T) {
	unrelated := reason.Blocked("unrelated", "no master")
	var took string
	report := flags.Evaluate(t.Context(), func(g *flags.Graph) {
		name := flags.Add(g, "name", makes("one", nil))
		port := flags.Add(g, "port", makes(6443, unrelated))
		flags.Do1(g, "reach", func(context.Context, int) error { return nil }, port)
		flags.Do3(g, "host", func(_ context.Context, name string, port flags.Optional[int], cause *reason.Reason) error {
			took = fmt.Sprint(name, port, cause.Code)
			return nil
		}, name, flags.Maybe(port), flags.Cause(g, name, port))
	})
	want := flags.Report{
		{Name: "name", Up: true},
		{Name: "port", Reason: unrelated},
		{Name: "reach", Needs: []string{"port"}, HeldBy: []string{"port"}},
		{Name: "host", Up: true, Needs: []string{"name"}, Reads: []string{"port", "name", "port"}},
	}
	if diff := cmp.Diff(want, report); diff != "" || took != "one{6443 false}unrelated" {
		t.Errorf("the step took %s\n%s", took, diff)
	}
}

func TestAGraphThatLiesDoesNotRun(t *testing.T) {
	for want, declare := range map[string]func(*flags.Graph){
		"flag a is declared twice": func(g *flags.Graph) {
			flags.Add(g, "a", makes(1, nil))
			flags.Add(g, "a", makes(2, nil))
		},
		"the step of b reads a, which it does not declare": func(g *flags.Graph) {
			a := flags.Add(g, "a", makes(1, nil))
			flags.Add(g, "b", func(context.Context) (int, error) { return a.Value(), nil })
		},
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if got := recover(); got != want {
					t.Errorf("got %v", got)
				}
			}()
			flags.Evaluate(t.Context(), declare)
		})
	}
}

func TestReportReadsAsATable(t *testing.T) {
	cause := reason.Blocked("no-traffic", "no traffic").WithFix("allow it").WithDetail("three SYNs lost")
	report, _, _ := worker(t, map[string]error{"network": cause}, false)
	const want = `payload  up    -
network  down  [no-traffic] no traffic: allow it
kubelet  down  held by network
ready    down  held by kubelet

network: three SYNs lost
`
	if diff := cmp.Diff(want, report.String()); diff != "" {
		t.Error(diff)
	}
}

func TestAnswerLeadsWithTheCause(t *testing.T) {
	cause := reason.Blocked("no-traffic", "no traffic").WithFix("allow it").WithDetail("three SYNs\tlost \n\nno ICMP")
	report := flags.Report{
		{Name: "metrics", Up: true, Reason: reason.Note("starting", "starting").Quietly()},
		{Name: "host", Up: true, Reason: reason.Note("ignored", "ignoring mtu")},
		{Name: "network", Reason: reason.Waiting("probing", "before the cloud was asked")},
		{Name: "kubelet", HeldBy: []string{"network"}},
		{Name: "disk", Reason: reason.Blocked("disk-full", "full")},
		{Name: "images", Reason: reason.Blocked("disk-full", "full")},
	}
	const want = `Blocked until you act: no traffic
  To do:    allow it
  Evidence: three SYNs lost
            no ICMP
  Look up:  no-traffic, in docs/troubleshooting.md

Also, perhaps as a result: full
  Look up:  disk-full, in docs/troubleshooting.md

Note: ignoring mtu
  Look up:  ignored, in docs/troubleshooting.md
`
	if diff := cmp.Diff(want, flags.Outcome{Flags: report, Cause: cause}.Answer()); diff != "" {
		t.Error(diff)
	}
	if got := (flags.Outcome{Flags: report[:1]}).Answer(); got != "Nothing is wrong.\n" {
		t.Errorf("an active unit answers %q", got)
	}
}
