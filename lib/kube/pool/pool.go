// Package pool proves the addresses of LoadBalancer Services with real packets: that no machine has one
// of the pool's, that each Service gets one, and that they answer over the network.
package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/machine/arp"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/probe"
)

const (
	roundEvery = 15 * time.Second
	// grace outlasts an address's move from a dead node, and a new Service's wait for its own.
	grace = 20 * time.Second
	// fromPool is MetalLB's annotation on a Service that it has given an address.
	fromPool = "metallb.io/ip-allocated-from-pool"
)

// Network is what lies outside the cluster.
type Network interface {
	// Who returns the machines that answer for those of the addresses that are on this one's networks.
	Who(addrs ...netip.Addr) (map[netip.Addr][]arp.MAC, error)
	Knock(ctx context.Context, to netip.AddrPort) (answered bool, err error)
}

// Wire is the real Network.
type Wire struct{}

// Who implements Network.
func (Wire) Who(addrs ...netip.Addr) (map[netip.Addr][]arp.MAC, error) {
	answers := map[netip.Addr][]arp.MAC{}
	links, err := arp.Links()
	for _, link := range links {
		near := slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool { return !link.Own.Contains(addr) })
		if len(near) == 0 {
			continue
		}
		heard, failure := link.Ask("", near...)
		maps.Copy(answers, heard)
		err = errors.Join(err, failure)
	}
	return answers, err
}

// Knock implements Network.
func (Wire) Knock(ctx context.Context, to netip.AddrPort) (bool, error) {
	return probe.KnockWire(ctx, to)
}

// Watch holds what has been found, also while it does not run.
type Watch struct {
	agentapi.PoolPlan
	Network Network

	vacant, services loop.Guarded[agentapi.Check]
	// suspects are the addresses for which a machine may answer.
	suspects []netip.Addr
	// failingSince is when the Services' trouble began.
	failingSince time.Time
}

// Report returns what was last found.
func (w *Watch) Report() agentapi.PoolReport {
	return agentapi.PoolReport{Vacant: w.vacant.Get(), Services: w.services.Get()}
}

// Run watches until ctx ends.
func (w *Watch) Run(ctx context.Context, client *kube.Client) {
	changed := make(chan struct{}, 1)
	mirror, err := kube.Follow(ctx, client.CoreV1().Services(""), kube.Selection[*corev1.Service]{Fields: "spec.type=LoadBalancer", Changed: changed})
	if err != nil {
		return
	}
	if !w.vacant.Get().Known {
		w.suspects = w.Pool.Addresses()
	}
	loop.RepeatOr(ctx, changed, func() time.Duration {
		loop.Sleep(ctx, loop.Busy/4) // One change of a Service is several writes.
		if w.Round(ctx, Cluster{client}, mirror.All(), time.Now()) {
			return roundEvery
		}
		return loop.Calm
	})
}

// Source is what the cluster knows beyond its Services.
type Source interface {
	// Announcers returns the node that answers for each Service, by its Name.
	Announcers(context.Context) (map[string]string, error)
	// Nodes returns their names, by their addresses.
	Nodes(context.Context) (map[netip.Addr]string, error)
	// Refusal returns why a Service has been given no address, or "".
	Refusal(context.Context, *corev1.Service) string
}

// Round looks once, and reports whether all is well.
func (w *Watch) Round(ctx context.Context, source Source, services []*corev1.Service, now time.Time) (calm bool) {
	// One that names a class is another controller's.
	services = slices.DeleteFunc(services, func(s *corev1.Service) bool { return s.Spec.LoadBalancerClass != nil || s.DeletionTimestamp != nil })
	slices.SortFunc(services, func(a, b *corev1.Service) int { return cmp.Compare(Name(a), Name(b)) })
	if err := w.vet(services); err != nil {
		slog.Warn("cannot ask who has the pool's addresses", "error", err)
		w.vacant.Set(agentapi.Found(reason.Of(err)))
	}
	cause := w.pending(ctx, source, services)
	served := slices.DeleteFunc(slices.Clone(services), func(s *corev1.Service) bool { return !w.Pool.Contains(Address(s)) })
	if len(served) > 0 && (cause == nil || cause.Level == reason.LevelNote) {
		contested, contestedErr := w.contested(ctx, source, served)
		unreachable, unreachableErr := w.unreachable(ctx, source, served)
		if contestedErr != nil || unreachableErr != nil {
			return false
		}
		cause = cmp.Or(contested, unreachable, cause)
	}
	if cause == nil {
		w.failingSince = time.Time{}
	} else if w.failingSince = cmp.Or(w.failingSince, now); now.Sub(w.failingSince) < grace {
		return false
	}
	w.services.Set(w.services.Get().Keep(cause))
	return cause == nil && len(w.suspects) == 0
}

// vet asks for each address of the pool once, and then only for those that were answered.
func (w *Watch) vet(services []*corev1.Service) error {
	const tries = 2
	suspects := slices.DeleteFunc(slices.Clone(w.suspects), func(addr netip.Addr) bool {
		return slices.ContainsFunc(services, func(s *corev1.Service) bool { return Address(s) == addr })
	})
	var taken []netip.Addr
	var cause *reason.Reason
	for try := 0; try < tries && len(suspects) > 0 && cause == nil; try++ {
		answers, err := w.Network.Who(suspects...)
		if err != nil {
			return err
		}
		for _, addr := range suspects {
			if machines := answers[addr]; len(machines) > 0 {
				taken, cause = append(taken, addr), cmp.Or(cause, Overlap(addr, "the machine "+string(machines[0])))
			}
		}
	}
	w.suspects = taken
	w.vacant.Set(agentapi.Found(cause))
	return nil
}

// Overlap is the reason for an address of the pool that a machine has.
func Overlap(addr netip.Addr, whose string) *reason.Reason {
	return reason.Blocked(diagnose.CodePoolOverlap, "load-balancer-cidrs holds %s, the address of %s", addr, whose).WithFix("leave it out")
}

// pending names the first Service that has no address, or only one from a pool that is gone.
func (w *Watch) pending(ctx context.Context, source Source, services []*corev1.Service) *reason.Reason {
	i := slices.IndexFunc(services, func(s *corev1.Service) bool {
		return len(s.Status.LoadBalancer.Ingress) == 0 || s.Annotations[fromPool] == kube.PoolName && !w.Pool.Contains(Address(s))
	})
	if i < 0 || w.Cloud {
		return nil
	}
	name := Name(services[i])
	if len(w.Pool) == 0 {
		return reason.Note(diagnose.CodeBalancerPending, "Service %s has no address", name).WithFix("set load-balancer-cidrs")
	}
	free := slices.DeleteFunc(w.Pool.Addresses(), func(addr netip.Addr) bool {
		return !Usable(addr) || slices.ContainsFunc(services, func(s *corev1.Service) bool { return Address(s) == addr })
	})
	if len(free) == 0 {
		return reason.Blocked(diagnose.CodeBalancerPending, "the pool is used up, and Service %s waits", name).WithFix("widen load-balancer-cidrs")
	}
	// What one Service asks for is its owner's mistake, and no fault of the cluster's.
	if said := source.Refusal(ctx, services[i]); said != "" {
		return reason.Note(diagnose.CodeBalancerPending, "Service %s gets no address: %s", name, said).WithDetail("%s", said)
	}
	return reason.Waiting(diagnose.CodeBalancerPending, "MetalLB has yet to give Service %s an address", name)
}

// contested names an address for which two machines answer.
func (w *Watch) contested(ctx context.Context, source Source, services []*corev1.Service) (*reason.Reason, error) {
	addrs := make([]netip.Addr, len(services))
	for i, service := range services {
		addrs[i] = Address(service)
	}
	answers, err := w.Network.Who(addrs...)
	i := slices.IndexFunc(addrs, func(addr netip.Addr) bool { return len(answers[addr]) > 1 })
	if err != nil || i < 0 {
		return nil, err
	}
	nodes, err := source.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	own, err := w.Network.Who(slices.Collect(maps.Keys(nodes))...)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, machine := range answers[addrs[i]] {
		name := ""
		for addr, machines := range own {
			if slices.Contains(machines, machine) {
				name = nodes[addr]
			}
		}
		if name == "" {
			return Overlap(addrs[i], "the machine "+string(machine)), nil
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return reason.Blocked(diagnose.CodePoolUnreachable, "%s and %s both answer for %s", names[0], names[1], addrs[i]).
		WithFix("allow %d/tcp and udp between the nodes", kube.SpeakerPort), nil
}

// unreachable judges each range by any of its addresses that another node answers for. This one cannot hear its own answers.
func (w *Watch) unreachable(ctx context.Context, source Source, services []*corev1.Service) (*reason.Reason, error) {
	const mostKnocks = 3
	announcers, err := source.Announcers(ctx)
	if err != nil {
		return nil, err
	}
	answers := func(s *corev1.Service) bool {
		answered, unsent := w.Network.Knock(ctx, Door(s))
		return answered || unsent != nil
	}
	for _, r := range w.Pool {
		open := slices.DeleteFunc(slices.Clone(services), func(s *corev1.Service) bool {
			node := announcers[Name(s)]
			return !r.Contains(Address(s)) || node == "" || node == w.Node || !Door(s).IsValid() || len(s.Spec.LoadBalancerSourceRanges) > 0
		})
		if len(open) > 0 && !slices.ContainsFunc(open[:min(len(open), mostKnocks)], answers) {
			return reason.Blocked(diagnose.CodePoolUnreachable, "pool address %s on %s does not answer", Door(open[0]), announcers[Name(open[0])]).
				WithFix("use a range that the nodes' network carries").
				WithDetail("It is Service %s's. Most clouds, and switches that check addresses, drop one that they have not given out.", Name(open[0])), nil
		}
	}
	return nil, nil
}

// Usable reports whether MetalLB hands an address out. It passes over those that some machines take for a network's own or its broadcast.
func Usable(addr netip.Addr) bool { return addr.As4()[3] != 0 && addr.As4()[3] != 255 }

// Name returns a Service's namespace and name.
func Name(service *corev1.Service) string {
	return fmt.Sprintf("%s/%s", service.Namespace, service.Name)
}

// Address returns the one that a Service has been given, or the zero value.
func Address(service *corev1.Service) (addr netip.Addr) {
	if given := service.Status.LoadBalancer.Ingress; len(given) > 0 {
		addr, _ = netip.ParseAddr(given[0].IP)
	}
	return addr
}

// Door returns a Service's address with its first TCP port, or the zero value.
func Door(service *corev1.Service) netip.AddrPort {
	for _, port := range service.Spec.Ports {
		if port.Protocol == corev1.ProtocolTCP {
			return netip.AddrPortFrom(Address(service), uint16(port.Port))
		}
	}
	return netip.AddrPort{}
}
