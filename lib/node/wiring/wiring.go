// Package wiring keeps a node's running pods connected: their links, their
// addresses, their hostPorts and the rules that lead to Services.
package wiring

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/base/layout"
	"leadline/lib/base/reason"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/podnet"
	"leadline/lib/node/containerd"
)

// Runtime is what runs the pods.
type Runtime interface {
	Sandboxes(context.Context) ([]containerd.Sandbox, error)
	Replace(ctx context.Context, id string) error
}

// Table is the machine's nat table. firewall.NATWatch implements it.
type Table interface {
	Current(context.Context) (*firewall.NAT, error)
	Forget()
}

// Keeper mends one node. Pass is called from one goroutine.
type Keeper struct {
	Paths layout.Paths
	// Network is nil if the operator's CNI wires the pods.
	Network podnet.Wiring
	Runtime Runtime
	// Tables are by family.
	Tables []Table
	// Spec returns a pod of this node as the API has it, or nil.
	Spec func(namespace, name string) *corev1.Pod
	// RestartProxy has kube-proxy write all of its rules.
	RestartProxy func(context.Context) error
	// ProxyBehind is the function of that name, and ProxyError returns what kube-proxy last complained of.
	ProxyBehind func(context.Context) bool
	ProxyError  func(context.Context) string

	cutOff     suspects[string]
	leaked     suspects[netip.Addr]
	unreserved suspects[netip.Addr]
	mendedAt   map[string]time.Time
	rules      serviceRules
}

// Pass looks at everything once, and mends what has been wrong for long enough. It returns what it
// cannot mend, and whether all is well, so that the next pass can wait.
func (k *Keeper) Pass(ctx context.Context, subnets podnet.Subnets) (lost []*reason.Reason, calm bool) {
	var nat natTables
	for f, table := range k.Tables {
		var err error
		if nat[f], err = table.Current(ctx); err != nil {
			slog.Warn("cannot read the nat table", "error", err)
		}
	}
	if !slices.Contains(nat[:len(k.Tables)], nil) {
		k.keepServices(ctx, nat[:len(k.Tables)])
	}
	stuck := k.watchProxy(ctx)
	// With containerd away nothing is known of the pods, and its own check says why.
	if sandboxes, err := k.Runtime.Sandboxes(ctx); err == nil && k.Network != nil {
		k.freeAddresses(sandboxes)
		k.reserveAddresses(subnets, sandboxes)
		lost = k.keepPods(ctx, subnets, sandboxes, nat)
	}
	calm = len(k.cutOff) <= len(lost) && len(k.unreserved) == 0 && !k.rules.suspect()
	if stuck != nil {
		lost = append(lost, stuck)
	}
	return lost, calm
}

// natTables are by family. One that is not known just now is nil.
type natTables [2]*firewall.NAT

func (k *Keeper) forgetTables() {
	for _, table := range k.Tables {
		table.Forget()
	}
}

// suspects remembers since when things have looked wrong, so that one which is just being made or removed is left alone.
type suspects[K comparable] map[K]time.Time

// update takes those that look wrong now.
func (s *suspects[K]) update(wrong []K) {
	next := suspects[K]{}
	for _, key := range wrong {
		if next[key] = (*s)[key]; next[key].IsZero() {
			next[key] = time.Now()
		}
	}
	*s = next
}

func (s suspects[K]) lasted(key K) time.Duration { return time.Since(s[key]) }
