package nodeagent

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/kube/workload"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/firewall"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
	"leadline/lib/machine/supervisor"
	"leadline/lib/node"
	"leadline/lib/node/mesh"
	"leadline/lib/node/podcheck"
)

const (
	// podGrace outlasts kube-proxy's start, a repair, and a Service's last dead endpoint.
	podGrace = 12 * time.Second
	// outageGrace outlasts kube-proxy's longest wait before it asks the API again after an outage.
	outageGrace = time.Minute
	// proxyStart is how long kube-proxy may take over its first rules on a slow machine.
	proxyStart = 3 * time.Minute
	// realPodsPause is the time between tries while real pods pass theirs.
	realPodsPause = 20 * time.Second
	// sandboxLife has the plugins themselves tried again now and then.
	sandboxLife = 5 * time.Minute
	// reattachAfter is how soon a sandbox that fails is replaced.
	reattachAfter = 3 * time.Second
)

const checkFilters = "check what filters forwarded traffic"

// podCheck tries the network from where a pod would stand.
type podCheck struct {
	*nodeWatch
	sandbox    *podnet.Sandbox
	attachedAt time.Time
	// servedAt is when a pod last reached the kubernetes Service.
	servedAt time.Time
}

func (w *nodeWatch) provePods(ctx context.Context) {
	check := podCheck{nodeWatch: w}
	defer check.detach(ctx)
	var failingSince, lastOutage time.Time
	loop.RepeatOr(ctx, w.podsDue, func() time.Duration {
		if !w.apiReady() && w.pods.Get().Known {
			lastOutage = time.Now()
		}
		if !w.overlayUp() || !w.mesh.Get().Check.Known || !w.apiReady() {
			failingSince = time.Time{} // Whatever failed now would be a symptom.
			return loop.Busy
		}
		cause := check.try(ctx, !failingSince.IsZero())
		switch {
		case cause == nil:
			failingSince = time.Time{}
			w.pods.Set(agentapi.Found())
			if w.trial.Get().checker.Serving() {
				return realPodsPause
			}
			return loop.Calm
		case failingSince.IsZero():
			failingSince = time.Now()
		case time.Since(failingSince) > podGrace && time.Since(lastOutage) > outageGrace:
			w.pods.Set(agentapi.Found(cause))
			return loop.Busy
		}
		return loop.Busy / 4
	})
}

func (c *podCheck) detach(ctx context.Context) {
	if c.sandbox != nil {
		c.sandbox.Close(ctx)
		c.sandbox = nil
	}
}

func (c *podCheck) try(ctx context.Context, failing bool) *reason.Reason {
	network, err := podnet.InEffect(c.paths)
	if age := time.Since(c.attachedAt); err == nil && (c.sandbox == nil || !c.sandbox.Uses(network) || age > sandboxLife || failing && age > reattachAfter) {
		c.detach(ctx)
		c.sandbox, err = podnet.Attach(ctx, c.paths, network)
		c.attachedAt = time.Now()
	}
	if err != nil {
		file := cmp.Or(podnet.ForeignFile(c.paths, c.network), podnet.ConfigFolder)
		return reason.Blocked(diagnose.CodePodNetwork, "the CNI cannot attach a pod (%s)", workload.Gist(err.Error())).WithFix("check %s", file).WithDetail("%v", err)
	}
	if partners := c.mesh.Get().Reached; len(partners) > 0 && !c.reachesAny(ctx, partners) {
		return c.blame(ctx, partners[0].Gateway(),
			reason.Blocked(diagnose.CodePodNetwork, "a pod cannot reach %s, though this machine can", partners[0].Unit).WithFix(checkFilters))
	}
	if !c.reachesService(ctx) {
		return c.blame(ctx, c.plan.APIService, c.unserved(ctx))
	}
	c.servedAt = time.Now()
	return nil
}

// unserved is the reason for a Service that does not answer, by what kube-proxy has said since the failure began.
func (c *podCheck) unserved(ctx context.Context) *reason.Reason {
	pebble := supervisor.Pebble{Paths: c.paths}
	said := pebble.LastErrorAbout(ctx, node.Proxy, time.Now().Add(-time.Minute))
	// While it starts, it logs errors that pass.
	if _, started, _ := pebble.Started(ctx, node.Proxy); started.After(c.servedAt) && time.Since(started) < proxyStart {
		return reason.Waiting(supervisor.CodeStarting, "kube-proxy is starting, and Services do not answer yet").WithDetail("%s", said)
	}
	fix := checkFilters
	if said != "" {
		fix = "kube-proxy says " + reason.Cut(workload.Gist(said), 45)
	}
	return reason.Blocked(diagnose.CodePodNetwork, "a pod cannot reach the kubernetes Service %s", c.plan.APIService).WithFix("%s", fix)
}

// reachesAny tries two partners, so that one which has just died blames nothing.
func (c *podCheck) reachesAny(ctx context.Context, partners []mesh.Peer) bool {
	conn, err := podnet.Inside(c.sandbox, func() (*net.UDPConn, error) { return net.ListenUDP("udp4", nil) })
	if err != nil {
		return false
	}
	defer conn.Close()
	for _, partner := range partners[:min(len(partners), 2)] {
		ctx, cancel := context.WithTimeout(ctx, mesh.EchoTimeout)
		reply := probe.Echo{Key: []byte(c.plan.ProbeKey)}.Over(ctx, conn, partner.EchoAddr())
		cancel()
		if reply.Received {
			return true
		}
	}
	return false
}

func (c *podCheck) reachesService(ctx context.Context) bool {
	const https = 443
	ctx, cancel := context.WithTimeout(ctx, mesh.EchoTimeout)
	defer cancel()
	service := probe.Target{Addr: c.plan.APIService, Port: https, TLS: c.plan.TLS}
	conn, err := podnet.Inside(c.sandbox, func() (*net.TCPConn, error) {
		return new(net.Dialer).DialTCP(ctx, "tcp4", netip.AddrPort{}, service.AddrPort())
	})
	if err != nil {
		return false
	}
	defer conn.Close()
	return probe.Converse(ctx, conn, service).Outcome == probe.OK
}

// blame names the rule that stops a pod's packets, or else says what was seen.
func (c *podCheck) blame(ctx context.Context, to netip.Addr, seen *reason.Reason) *reason.Reason {
	if file := podnet.ForeignFile(c.paths, c.network); file != "" && !c.self().Lease.Subnet.Contains(c.sandbox.Addr) {
		return podcheck.ForeignCNI(file, "new pods are cut off").WithDetail("%s", seen.Summary)
	}
	if rules, err := firewall.Load(ctx); err == nil {
		_, bridge := c.network.Devices()
		for _, direction := range []firewall.Direction{firewall.Forwarded, firewall.Inbound} {
			packet := firewall.Packet{Direction: direction, Protocol: "tcp", From: c.sandbox.Addr, To: to, Port: kube.APIPort, Interface: bridge}
			// Only on a master does the Service lead to the machine itself.
			if direction == firewall.Inbound {
				if !c.self().Master {
					continue
				}
				packet.To = c.plan.Address
			}
			if cause := diagnose.Rule("pods' traffic", direction, rules.Judge(packet)); cause != nil {
				return cause
			}
		}
		if cause := diagnose.Untranslated(rules); cause != nil {
			return cause.WithDetail("%s", seen.Summary)
		}
	}
	return seen
}
