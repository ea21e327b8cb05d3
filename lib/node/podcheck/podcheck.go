// Package podcheck tries, with real pods, what users need of a node.
//
// The steps that steps.go lists and the starter in starter.go decide whether something is wrong.
// Only then do the explainers in explain.go look for why. What none explains is reported as it was seen.
package podcheck

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/kube/probes"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/podnet"
	"leadline/lib/node/containerd"
)

const (
	// grace is how long a step must fail. It outlasts a repair, and any run of lost packets.
	grace = 15 * time.Second
	// catchUp is how long kube-proxy and CoreDNS may take to watch the API again after an outage.
	catchUp = 45 * time.Second
	// absence is how long a node may be without a probe pod before the status says so.
	absence = 45 * time.Second
)

// Node is all that a Checker sees of its machine and its cluster.
type Node struct {
	agentapi.PodPlan
	Paths   layout.Paths
	Client  kubernetes.Interface
	Network Network
	// Wiring is nil under the operator's own CNI.
	Wiring podnet.Wiring
	// Nodes returns all of the cluster's, sorted by name, and Pods those of this node.
	Nodes     func() []*corev1.Node
	Pods      func() []*corev1.Pod
	Sandboxes func(context.Context) ([]containerd.Sandbox, error)
	ReadLog   func(ctx context.Context, pod string) error
	// Sound reports whether the checks that come before this one pass. While they do not, a failure is their symptom.
	Sound func() bool
	// Echoes reports whether the overlay carries packets to another node.
	Echoes    func(ctx context.Context, node string) bool
	Firewall  func(context.Context) (*firewall.Rules, error)
	LastError func(ctx context.Context, program string, since time.Time, words ...string) string
}

func (n Node) self() *corev1.Node {
	nodes := n.Nodes()
	if i := slices.IndexFunc(nodes, func(node *corev1.Node) bool { return node.Name == n.Node }); i >= 0 {
		return nodes[i]
	}
	return &corev1.Node{}
}

// pod returns the role's, or nil.
func (n Node) pod(role probes.Role) *corev1.Pod {
	for _, pod := range n.Pods() {
		if pod.Namespace == kube.ProbeNamespace && pod.Name == role.On(n.Node) {
			return pod
		}
	}
	return nil
}

// Checker holds what has been found, also while it does not run.
type Checker struct {
	Node
	since time.Time

	// start is whether a new pod starts and goes, and standing what can be told with no pod.
	start, standing loop.Guarded[agentapi.Check]
	traffic         loop.Guarded[map[probes.Role]agentapi.Check]
	unreached       loop.Guarded[[]string]
	lostWay         loop.Guarded[*reason.Reason]
	// connection and resident are kept under the operator's own CNI alone.
	connection loop.Guarded[agentapi.Check]
	resident   loop.Guarded[*string]
}

// Run tries the node until ctx ends. The signal says that one of its pods has changed.
func (c *Checker) Run(ctx context.Context, podsChanged <-chan struct{}) {
	c.since = time.Now()
	started := make(chan struct{}, 1)
	starter, rounds := &starter{Checker: c, started: started}, newRounds(c)
	var loops sync.WaitGroup
	loops.Go(func() { loop.RepeatOr(ctx, podsChanged, func() time.Duration { return starter.tend(ctx) }) })
	loops.Go(func() { loop.RepeatOr(ctx, started, func() time.Duration { return rounds.next(ctx) }) })
	if c.OwnCNI {
		connector := &connector{Checker: c}
		loops.Go(func() { loop.Repeat(ctx, func() time.Duration { return connector.next(ctx) }) })
	}
	loops.Wait()
}

// settled reports whether a failure can be believed.
func (c *Checker) settled() bool { return time.Since(c.since) >= catchUp }

// Verdict is known once everything has passed, or something has failed.
func (c *Checker) Verdict() agentapi.Check {
	traffic := c.traffic.Get()
	verdict := agentapi.Check{Known: true}
	for _, part := range []agentapi.Check{c.standing.Get(), c.start.Get(), traffic[probes.Resident], traffic[probes.Starter]} {
		verdict.Known = verdict.Known && part.Known
		for _, cause := range part.Causes {
			if !slices.ContainsFunc(verdict.Causes, func(other *reason.Reason) bool { return other.Code == cause.Code }) {
				verdict.Causes = append(verdict.Causes, cause)
			}
		}
	}
	verdict.Known = verdict.Known || len(verdict.Causes) > 0
	// It says nothing of whether pods have been tried.
	if lost := c.lostWay.Get(); lost != nil {
		verdict.Causes = append(verdict.Causes, lost)
	}
	return verdict
}

// Serving reports whether the resident has passed every step, so that other nodes may call it.
func (c *Checker) Serving() bool {
	resident := c.traffic.Get()[probes.Resident]
	return resident.Known && len(resident.Causes) == 0
}

// Unreached returns the nodes whose pods this one cannot reach, for a cause that is not here.
func (c *Checker) Unreached() []string { return c.unreached.Get() }

func untried() *reason.Reason {
	return reason.Note(diagnose.CodePodsUntried, "pods are not tried here: the node has no probe pod").
		WithDetail("The leading master makes them, in namespace %s. It may have an older charm, or the node may be full.", kube.ProbeNamespace)
}

// steady keeps to the words of a cause that still holds, since each change wakes the charm.
func steady(last agentapi.Check, cause *reason.Reason) agentapi.Check {
	var same *reason.Reason
	if len(last.Causes) > 0 && last.Causes[0].Line() == cause.Line() && last.Causes[0].Level == cause.Level {
		same = last.Causes[0]
	}
	return agentapi.Found(cmp.Or(same, cause))
}
