// Package oracle does what a user of a cluster does, and says which step failed.
// It judges the charms' own checks, and so shares no code with them.
package oracle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Step is one thing that users need from a node.
type Step string

// The steps of the node's standing pod, then those that make something new.
const (
	ClusterName Step = "cluster name"
	OutsideName Step = "outside name"
	Service     Step = "Service"
	API         Step = "API"
	PodToPod    Step = "pod to pod"
	HostPort    Step = "hostPort"
	WayOut      Step = "way out"
	Volume      Step = "volume"

	NewPod          Step = "new pod"
	NewPodNames     Step = "new pod's names"
	NewPodReached   Step = "new pod reached"
	NewService      Step = "new Service"
	DeletePod       Step = "pod deleted"
	NewClaim        Step = "new claim"
	DeleteNamespace Step = "namespace deleted"
)

// Standing are the steps that make nothing, and take about a second.
func Standing() []Step {
	return []Step{ClusterName, OutsideName, Service, API, PodToPod, HostPort, WayOut, Volume}
}

// deploymentSteps share one new Deployment.
func deploymentSteps() []Step {
	return []Step{NewPod, NewPodNames, NewPodReached, NewService, DeletePod}
}

// OnNode are the steps that depend on the node.
func OnNode() []Step { return slices.Concat(Standing(), deploymentSteps(), []Step{NewClaim}) }

// All are the steps of a node, and those of the cluster.
func All() []Step { return append(OnNode(), DeleteNamespace) }

// Failures holds each step that failed, with its own error.
type Failures map[Step]error

// Steps returns the steps that failed.
func (f Failures) Steps() []Step { return slices.Sorted(maps.Keys(f)) }

// Err returns the failures on one line, or nil if there are none.
func (f Failures) Err() error {
	if len(f) == 0 {
		return nil
	}
	var parts []string
	for _, step := range f.Steps() {
		parts = append(parts, fmt.Sprintf("%s: %s", step, strings.Join(strings.Fields(f[step].Error()), " ")))
	}
	return errors.New(strings.Join(parts, "; "))
}

// Config is what a user knows of the cluster and its surroundings.
type Config struct {
	// REST must have Dial set, which also reaches the nodes' hostPorts.
	REST *rest.Config
	// Image is the payload's smoke image.
	Image string
	// Nodes each get a standing pod. The first is the peer of all others, and the second is its peer.
	Nodes []string
	// OutsideName is known only to the machines' resolver.
	OutsideName string
	// OutsideURL is served outside the cluster.
	OutsideURL string
	// Patience is how long something new may take to start, or to go.
	Patience time.Duration
}

// Oracle is safe for concurrent use, except for changes to its Config.
type Oracle struct {
	Config
	client kubernetes.Interface
}

// New returns an oracle, which needs Install before it is asked.
func New(config Config) (*Oracle, error) {
	if len(config.Nodes) < 2 {
		return nil, errors.New("the oracle needs two nodes")
	}
	config.REST = rest.CopyConfig(config.REST)
	config.REST.QPS = -1
	config.REST.WarningHandler = rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config.REST)
	return &Oracle{Config: config, client: client}, err
}

// trial is one call of Try.
type trial struct {
	*Oracle
	node   string
	wanted []Step

	mu       sync.Mutex
	failures Failures
}

// Try runs the steps on a node side by side.
func (o *Oracle) Try(ctx context.Context, node string, steps ...Step) Failures {
	t := &trial{Oracle: o, node: node, wanted: steps, failures: Failures{}}
	var running sync.WaitGroup
	running.Go(func() { t.tryStanding(ctx) })
	running.Go(func() { t.tryDeployment(ctx) })
	running.Go(func() { t.step(ctx, NewClaim, t.newClaim) })
	running.Go(func() { t.step(ctx, DeleteNamespace, t.deleteNamespace) })
	running.Wait()
	return t.failures
}

func (t *trial) wants(steps ...Step) bool {
	return slices.ContainsFunc(steps, func(step Step) bool { return slices.Contains(t.wanted, step) })
}

func (t *trial) step(ctx context.Context, step Step, do func(context.Context) error) {
	if t.wants(step) {
		t.record(step, do(ctx))
	}
}

func (t *trial) record(step Step, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.failures[step] = err
	}
}

// together runs steps side by side, and tries each again until the limit.
func (t *trial) together(ctx context.Context, limit time.Duration, steps map[Step]func(context.Context) error) {
	var running sync.WaitGroup
	for step, do := range steps {
		running.Go(func() {
			t.step(ctx, step, func(ctx context.Context) error { return until(ctx, limit, do) })
		})
	}
	running.Wait()
}

// until calls try until it passes. The limit cuts no call short, so that the error is try's own.
func until(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	const pause, callLimit = 500 * time.Millisecond, 10 * time.Second
	for deadline := time.Now().Add(limit); ; {
		call, cancel := context.WithTimeout(ctx, callLimit)
		err := try(call)
		cancel()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}
