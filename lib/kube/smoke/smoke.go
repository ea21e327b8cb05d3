// Package smoke tries a cluster as a user would, with real pods on different nodes.
package smoke

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"leadline/lib/base/display"
	"leadline/lib/base/loop"
	"leadline/lib/kube"
)

// Limits are how long a Test tries before it gives up.
type Limits struct {
	// Start is for pods and programs to be ready, Cloud for a load balancer, and Step for every other step.
	Start, Cloud, Step time.Duration
}

// DefaultLimits suit a cluster that has just been deployed.
func DefaultLimits() Limits {
	return Limits{Start: 3 * time.Minute, Cloud: 5 * time.Minute, Step: 20 * time.Second}
}

// After extends the limits for an API server that was restarted so long ago. DNS,
// kube-proxy and the provisioner may each wait a minute, twice, before they watch it again.
func (l Limits) After(restart time.Duration) Limits {
	more := max(2*time.Minute-restart.Abs(), 0)
	return Limits{Start: l.Start + more, Cloud: l.Cloud, Step: l.Step + more}
}

// Test is one smoke test.
type Test struct {
	Client *kube.Client
	// Console reaches into pods: Kubelets, outside this package's tests.
	Console Console
	// Outside reaches the pool's addresses: Wire, outside this package's tests.
	Outside Outside
	// Image holds the smoke program, and is on every node already.
	Image string
	// Runner names who runs the Test, one at a time. What an earlier Test of the
	// same Runner left is cleared.
	Runner   string
	Limits   Limits
	Features Features
	// Progress, if set, hears of each step as it ends, one at a time.
	Progress func(Result)
}

// Result is how one step came out.
type Result struct {
	Name string
	Took time.Duration
	Err  error
}

// errNotRun is the error of a step that needs one that failed.
var errNotRun = errors.New("not run")

// errNoRoom is that of a step which would need an address of a pool that is used up. It fails no test.
var errNoRoom = hopeless{errors.New("the pool has no free address")}

// Verdict is "passed", "failed" or "not run".
func (r Result) Verdict() string {
	switch {
	case r.Err == nil:
		return "passed"
	case errors.Is(r.Err, errNotRun), errors.Is(r.Err, errNoRoom):
		return errNotRun.Error()
	}
	return "failed"
}

// Report is how a Test came out.
type Report struct {
	// Nodes are those that were given a pod.
	Nodes []string
	Steps []Result
}

// Err names the first step that failed, and its cause. Steps are in the order in which they depend on each other.
func (r Report) Err() error {
	for _, step := range r.Steps {
		if step.Err != nil && !errors.Is(step.Err, errNoRoom) {
			return fmt.Errorf("step %s failed: %w", step.Name, step.Err)
		}
	}
	return nil
}

// String returns the steps as a table.
func (r Report) String() string {
	var rows display.Table
	for _, step := range r.Steps {
		row := []string{step.Name, step.Verdict()}
		if !errors.Is(step.Err, errNotRun) {
			if row = append(row, fmt.Sprintf("%.1fs", step.Took.Seconds())); step.Err != nil {
				row = append(row, step.Err.Error())
			}
		}
		rows.Add(row...)
	}
	return rows.String()
}

type step struct {
	name  string
	limit time.Duration
	run   func(context.Context) error
}

// Run runs every step that can run, and removes what it made, even once ctx has ended.
func (t Test) Run(ctx context.Context) Report {
	s := &site{Test: t}
	report := Report{Steps: t.runAll(ctx, step{"pods-start", t.Limits.Start, s.start})}
	// A machine that is slow to start pods is slow at the rest too.
	limit := t.Limits.Step
	if report.Err() == nil {
		limit += report.Steps[0].Took
	}
	// A stage needs those before it, and its own steps run side by side.
	stages := [][]step{
		{{"exec", limit, s.exec}, {"logs", limit, s.logs}},
		{{"pod-to-pod", limit, s.podToPod}, {"service", limit, s.clusterIP}, {"dns", limit, s.dns}, {"node-port", limit, s.nodePort}},
	}
	if t.Features.Volumes {
		stages[1] = append(stages[1], step{"volume", t.Limits.Start + limit, s.volume})
	}
	if t.Features.LoadBalancers {
		stages[1] = append(stages[1], step{"load-balancer", t.Limits.Cloud, s.loadBalancer})
	}
	if t.Features.Pool {
		stages[1] = append(stages[1], step{"load-balancer", 2 * limit, s.loadBalancer})
	}
	if t.Features.Ingress {
		stages[1] = append(stages[1], step{"ingress", 2 * limit, s.ingress})
	}
	if t.Features.Policy {
		// The first policy starts an engine on each node.
		stages = append(stages, []step{{"policy-deny", t.Limits.Start + limit, s.policyDeny}}, []step{{"policy-allow", limit, s.policyAllow}})
	}
	for _, stage := range stages {
		if report.Err() == nil {
			report.Steps = append(report.Steps, t.runAll(ctx, stage...)...)
			continue
		}
		for _, skipped := range stage {
			report.Steps = append(report.Steps, Result{Name: skipped.name, Err: errNotRun})
		}
	}
	report.Steps = append(report.Steps, t.runAll(context.WithoutCancel(ctx), step{"clean-up", limit, s.cleanUp})...)
	for _, node := range s.nodes {
		report.Nodes = append(report.Nodes, node.Name)
	}
	return report
}

func (t Test) runAll(ctx context.Context, steps ...step) []Result {
	results := make([]Result, len(steps))
	var all sync.WaitGroup
	var speaking sync.Mutex
	for i, step := range steps {
		all.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, step.limit)
			defer cancel()
			began := time.Now()
			err := step.run(ctx)
			results[i] = Result{Name: step.name, Took: time.Since(began), Err: err}
			if t.Progress != nil {
				speaking.Lock()
				defer speaking.Unlock()
				t.Progress(results[i])
			}
		})
	}
	all.Wait()
	return results
}

// hopeless is an error that trying again will not mend.
type hopeless struct{ error }

// eventually repeats try until it passes or ctx ends. It returns the error of the
// last try that ran to its end, since one cut short says only that time ran out.
func eventually(ctx context.Context, try func() error) error {
	const interval = 100 * time.Millisecond
	var cause error
	for {
		began := time.Now()
		err := try()
		if _, final := errors.AsType[hopeless](err); final || err == nil {
			return err
		}
		if deadline, _ := ctx.Deadline(); cause == nil || ctx.Err() == nil && time.Until(deadline) > interval/10 {
			cause = err
		}
		// A slow machine gets as long as the try took, for what the try waits for.
		if !loop.Sleep(ctx, min(max(interval, time.Since(began)), loop.Calm)) {
			return cause
		}
	}
}
