package nodeagent

import (
	"bytes"
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/family"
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
	sandbox *podnet.Sandbox
	// inEffect is the configuration that was in effect at attachedAt.
	inEffect   []byte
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
		if !w.overlayUp() || !w.partners(false).Known || !w.apiReady() {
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
	if err := c.attach(ctx, failing); err != nil {
		file := cmp.Or(podnet.ForeignFile(c.paths, c.network.Bridge), podnet.ConfigFolder)
		return reason.Blocked(diagnose.CodePodNetwork, "the CNI cannot attach a pod (%s)", workload.Gist(err.Error())).WithFix("check %s", file).WithDetail("%v", err)
	}
	four := c.tryFamily(ctx, family.IPv4)
	if c.plan.PodRange6.IsValid() {
		switch six := c.tryFamily(ctx, family.IPv6); {
		case four == nil && six != nil:
			return six.Under(family.IPv6.String())
		case six == nil:
			four = four.Under(family.IPv4.String())
		}
	}
	if four == nil {
		c.servedAt = time.Now()
	}
	return four
}

// attach uses the configuration in effect. Multus needs a real pod, and so may a plugin that
// has come in a pod since kubelet started: there it uses ours alone, and leaves the rest to the real pods.
func (c *podCheck) attach(ctx context.Context, failing bool) error {
	network, err := podnet.InEffect(c.paths)
	if err != nil {
		return err
	}
	if age := time.Since(c.attachedAt); c.sandbox != nil && bytes.Equal(c.inEffect, network.Bytes) && age < sandboxLife && (!failing || age < reattachAfter) {
		return nil
	}
	c.detach(ctx)
	c.inEffect, c.attachedAt = network.Bytes, time.Now()
	if !podnet.Delegates(network) {
		if c.sandbox, err = podnet.Attach(ctx, c.paths, network); err == nil || !c.self().Started || !podnet.Installed(c.paths, network) {
			return err
		}
	}
	if network, err = c.network.Bridge.Plain(c.paths); err == nil {
		c.sandbox, err = podnet.Attach(ctx, c.paths, network)
	}
	return err
}

func (c *podCheck) tryFamily(ctx context.Context, f family.Family) *reason.Reason {
	partners := c.reached(f)
	// Two are tried, so that one which has just died blames nothing.
	if len(partners) > 0 && !slices.ContainsFunc(partners[:min(len(partners), 2)], func(p mesh.Peer) bool { return c.echoes(ctx, p.EchoAddr()) }) {
		return c.blame(ctx, partners[0].Gateway(),
			reason.Blocked(diagnose.CodePodNetwork, "a pod cannot reach %s, though this machine can", partners[0].Unit).WithFix(checkFilters))
	}
	if f == family.IPv4 && !c.reachesAPI(ctx) {
		return c.blame(ctx, c.plan.APIService, c.unserved(ctx, "the kubernetes Service "+c.plan.APIService.String()))
	}
	// Each try may be led to another master.
	if service := netip.AddrPortFrom(c.plan.EchoService6, probe.EchoPort); f == family.IPv6 && !c.echoes(ctx, service) && !c.echoes(ctx, service) {
		return c.blame(ctx, service.Addr(), c.unserved(ctx, "the Service "+service.Addr().String()))
	}
	return nil
}

// unserved is the reason for a Service that does not answer, by what kube-proxy has said since the failure began.
func (c *podCheck) unserved(ctx context.Context, service string) *reason.Reason {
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
	return reason.Blocked(diagnose.CodePodNetwork, "a pod cannot reach %s", service).WithFix("%s", fix)
}

func (c *podCheck) echoes(ctx context.Context, to netip.AddrPort) bool {
	ctx, cancel := context.WithTimeout(ctx, mesh.EchoTimeout)
	defer cancel()
	conn, err := podnet.Inside(c.sandbox, func() (*net.UDPConn, error) { return probe.ListenUDP(ctx, probe.Anywhere(to.Addr()), "") })
	if err != nil {
		return false
	}
	defer conn.Close()
	return probe.Echo{Key: []byte(c.plan.ProbeKey)}.Over(ctx, conn, to).Received
}

func (c *podCheck) reachesAPI(ctx context.Context) bool {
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
	f := family.Of(to)
	if file := podnet.ForeignFile(c.paths, c.network.Bridge); file != "" && !c.subnets()[f].Contains(c.sandbox.Addrs[f]) {
		return podcheck.ForeignCNI(file, "new pods are cut off").WithDetail("%s", seen.Summary)
	}
	if rules, err := firewall.Load(ctx); err == nil {
		for _, direction := range []firewall.Direction{firewall.Forwarded, firewall.Inbound} {
			packet := firewall.Packet{Direction: direction, Protocol: "tcp", From: c.sandbox.Addrs[f], To: to, Port: kube.APIPort, Interface: c.network.Bridge.Device()}
			// Only on a master does the Service lead to the machine itself.
			if direction == firewall.Inbound {
				if !c.self().Master || f == family.IPv6 {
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
