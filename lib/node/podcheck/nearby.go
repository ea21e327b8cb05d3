package podcheck

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"sync"
	"syscall"

	"leadline/lib/base/reason"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/host"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
	"leadline/lib/node/containerd"
)

// way is one kind of packet to the machine's resolver or its gateway.
type way struct {
	to       netip.Addr
	protocol string
	send     func(ctx context.Context, from podnet.NetNS) error
}

// arrives takes a refusal for an answer too.
func (w way) arrives(ctx context.Context, from podnet.NetNS) error {
	if err := w.send(ctx, from); !errors.Is(err, syscall.ECONNREFUSED) {
		return err
	}
	return nil
}

// survey finds out what the machine itself can do outside the cluster.
func (r *round) survey(ctx context.Context) {
	var ways []way
	// The domain "invalid" is reserved, so no server of anyone's is asked.
	name := fmt.Sprintf("leadline-%08x.invalid", rand.Uint32())
	if server := (host.Machine{Root: r.Paths.Root}).NameServer(); server.IsValid() {
		ways = append(ways, way{server, "tcp", func(ctx context.Context, from podnet.NetNS) error {
			return r.Network.Connect(ctx, from, netip.AddrPortFrom(server, probe.DNSPort))
		}}, way{server, "udp", func(ctx context.Context, from podnet.NetNS) error {
			answer, err := r.Network.Ask(ctx, from, server, name)
			if from == podnet.Machine && err == nil && answer.Resolved() {
				r.outside = name
			}
			return err
		}})
	}
	if gateway := r.Network.Gateway(); gateway.IsValid() {
		ways = append(ways, way{gateway, "icmp", func(ctx context.Context, from podnet.NetNS) error { return r.Network.Ping(ctx, from, gateway) }})
	}
	errs := make([]error, len(ways))
	var all sync.WaitGroup
	for i, w := range ways {
		all.Go(func() { errs[i] = w.arrives(ctx, podnet.Machine) })
	}
	all.Wait()
	for i, w := range ways {
		if errs[i] == nil {
			r.nearby = append(r.nearby, w)
		} else if r.lostWay == nil {
			r.lostWay = r.whyLost(w.to)
		}
	}
}

// whyLost returns nil unless all packets to an address are lost. Many a gateway passes them on, and answers none itself.
func (r *round) whyLost(to netip.Addr) *reason.Reason {
	switch hop := r.Network.NextHop(to); {
	case hop.Wrong:
		return reason.Blocked(diagnose.CodeHostDrops, "this machine and its pods cannot reach %s (wrong ARP entry)", hop.Addr).WithFix("ip neigh del %s dev %s", hop.Addr, hop.Device)
	case hop.Silent && hop.Addr == r.Network.Gateway():
		// A network with no way out often has a default route all the same, since Services need one.
		return reason.Note(diagnose.CodeGateway, "gateway %s does not answer ARP, so pods have no way out", hop.Addr)
	}
	return nil
}

func (r *round) reachesNearby(ctx context.Context, pod containerd.Sandbox) *failure {
	for _, w := range r.nearby {
		if err := w.arrives(ctx, pod.NetNS); err != nil {
			// The firewall is judged for TCP and UDP alone. A rule against ICMP and nothing else stays unexplained.
			packets := r.fromPod(pod, strings.Replace(w.protocol, "icmp", "tcp", 1), w.to, probe.DNSPort)
			return &failure{step: fmt.Sprintf("a pod cannot reach %s (%s), though its machine can", w.to, w.protocol), err: err, code: diagnose.CodePodEgress, packets: packets}
		}
	}
	return nil
}
