// Package clustercheck tries what users need of the cluster as a whole: that what they
// submit is admitted and acted on, and that what they delete goes away.
//
// That a pod then runs is tried on each node, with the pods of package probes.
package clustercheck

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/base/repair"
	"leadline/lib/machine/probe"
)

const (
	roundEvery = 20 * time.Second
	// grace is how long a refusal must last. A webhook's pod may just be restarting.
	grace = 12 * time.Second
	// patience is how long a controller has for its part. It outlasts the election of another.
	patience = 25 * time.Second
	// stuckAfter is when a controller that only takes long blocks.
	stuckAfter = 2 * time.Minute
	// catchUp is how long the controllers may take to watch the API again after an outage.
	catchUp = 45 * time.Second
)

// Cluster is all that a Checker sees.
type Cluster struct {
	agentapi.ClusterPlan
	Client kubernetes.Interface
	Nodes  func() []*corev1.Node
	// Probes returns the probe pods, and Refusal why the last could not be made.
	Probes  func() []*corev1.Pod
	Refusal func() error
	// Claims returns all of them.
	Claims      func() []*corev1.PersistentVolumeClaim
	APIServices func(context.Context) ([]APIService, error)
	// Ask puts a question to a name server.
	Ask       func(ctx context.Context, server netip.Addr, name string) (probe.Answer, error)
	LastError func(ctx context.Context, program string, since time.Time, words ...string) string
	Repairs   repair.Log
}

// Checker holds what has been found, also while it does not run.
type Checker struct {
	Cluster
	verdict loop.Guarded[agentapi.Check]
	since   time.Time
	// claims wait for a volume on their node, and namespaces for their deletion to begin.
	claims, namespaces queue
}

// failure is the first step that has failed.
type failure struct {
	// step says what does not work, and err is its own error, if it has one.
	step string
	err  error
	// program is the one that should have acted, and since is when it was asked.
	program string
	since   time.Time
	// cause is set by a step that reads it from Kubernetes.
	cause *reason.Reason
}

// Verdict returns what was last found.
func (c *Checker) Verdict() agentapi.Check { return c.verdict.Get() }

// Run tries the cluster until ctx ends.
func (c *Checker) Run(ctx context.Context) {
	c.since = time.Now()
	var failingSince time.Time
	loop.Repeat(ctx, func() time.Duration {
		began := time.Now()
		f := c.try(ctx)
		if ctx.Err() != nil {
			return 0
		}
		if f == nil {
			failingSince = time.Time{}
			c.verdict.Set(agentapi.Found())
			return roundEvery
		}
		failingSince = cmp.Or(failingSince, began)
		lasted := time.Since(failingSince)
		if f.cause == nil && lasted < grace || time.Since(c.since) < catchUp {
			return loop.Busy
		}
		cause := c.explain(ctx, *f, lasted)
		c.verdict.Set(c.verdict.Get().Keep(cause))
		if cause.Level == reason.LevelNote {
			return roundEvery
		}
		return loop.Calm
	})
}

// try reads what Kubernetes knows before it spends a write. A refusal by the users' own policy ends nothing but the trial.
func (c *Checker) try(ctx context.Context) *failure {
	for _, step := range []func(context.Context) *failure{
		c.apiServicesAnswer, c.admits, c.schedules, c.namespacesGo, c.claimsBind, c.nodesMayWatch, c.runsWorkload, c.makesProbes, c.claimsHaveClass,
	} {
		if f := step(ctx); f != nil {
			return f
		}
	}
	return nil
}
