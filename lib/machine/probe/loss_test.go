package probe

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"leadline/lib/machine/netnstest"
	"leadline/lib/machine/trace"
)

const traceFor = 1500 * time.Millisecond

func nft(hook, rule string) string {
	return "nft 'add table ip t; add chain ip t c { type filter hook " + hook + " priority 0; }; add rule ip t c " + rule + "'"
}

// tcDrop drops every packet, by a classic BPF program that returns TC_ACT_SHOT.
func tcDrop(direction, protocol string) string {
	return "tc qdisc add dev eth0 clsact; tc filter add dev eth0 " + direction + " protocol " + protocol + " bpf da bytecode '1,6 0 0 2'"
}

// lossCase is a fault here or at the peer, and what is seen of it here in one's own packets and in the peer's.
type lossCase struct{ here, there, outgoing, incoming string }

func lossCases() map[string]lossCase {
	const filter = "a tc filter on eth0"
	return map[string]lossCase{
		"healthy":            {},
		"dropped beyond":     {there: nft("input", "drop")},
		"rejected beyond":    {there: nft("input", "reject")},
		"the peer is silent": {there: "ip address flush dev eth0"},
		"a right ARP entry":  {there: "ip link set eth0 address 02:00:00:00:00:02;" + nft("input", "drop"), here: "ip neigh replace 192.0.2.2 lladdr 02:00:00:00:00:02 dev eth0"},
		"output rule":        {here: nft("output", "drop"), outgoing: "unsent", incoming: "unanswered"},
		"input rule":         {here: nft("input", "drop"), outgoing: "unread", incoming: "unanswered"},
		"egress filter":      {here: tcDrop("egress", "ip"), outgoing: "unsent " + filter, incoming: "unanswered " + filter},
		"ingress filter":     {here: tcDrop("ingress", "ip"), outgoing: "unread " + filter, incoming: "unanswered " + filter},
		"no ARP gets in":     {here: tcDrop("ingress", "arp") + "; ip neigh flush dev eth0", outgoing: "unsent " + filter, incoming: "unanswered " + filter},
		"qdisc":              {here: "tc qdisc add dev eth0 root pfifo limit 0", outgoing: "unsent tc qdisc pfifo on eth0", incoming: "unanswered tc qdisc pfifo on eth0"},
		"blackhole":          {here: "ip route add blackhole 192.0.2.2", outgoing: "unsent blackhole route 192.0.2.2/32", incoming: "unanswered blackhole route 192.0.2.2/32"},
		"rule":               {here: "ip rule add to 192.0.2.2 prohibit priority 7", outgoing: "unsent ip rule 7", incoming: "unanswered ip rule 7"},
		"route into lo":      {here: "ip route add 192.0.2.2 dev lo", outgoing: "unsent a route into lo", incoming: "unanswered a route into lo"},
		"dead gateway":       {here: "ip route add 192.0.2.2 via 192.0.2.9", outgoing: "unsent gateway 192.0.2.9 is silent", incoming: "unanswered gateway 192.0.2.9 is silent"},
		"xfrm":               {here: "ip xfrm policy add dst 192.0.2.2 dir out action block", outgoing: "unsent an IPsec policy", incoming: "unanswered an IPsec policy"},
		"wrong ARP entry": {
			here: "ip neigh replace 192.0.2.2 lladdr 02:00:00:00:00:99 dev eth0", outgoing: "unsent wrong ARP entry for 192.0.2.2", incoming: "unanswered wrong ARP entry for 192.0.2.2",
		},
		"device down": {here: "ip link set eth0 down", outgoing: "unsent eth0 is down", incoming: "unanswered eth0 is down"},
		"no carrier":  {there: "ip link set eth0 down", outgoing: "unsent eth0 has no carrier"},
	}
}

// eachLoss causes each fault after setUp, and compares what the two functions that it returns see.
func eachLoss(t *testing.T, setUp func(*testing.T, netnstest.Pair) (outgoing, incoming func(context.Context) trace.Loss)) {
	t.Parallel()
	// The cases mostly wait, so more run at once than there are processors.
	var cases errgroup.Group
	cases.SetLimit(6)
	for name, c := range lossCases() {
		run := func(t *testing.T) {
			netnstest.Run(t, func(p netnstest.Pair) {
				outgoing, incoming := setUp(t, p)
				// The peer's packets arrive whatever becomes of ARP here.
				p.PeerSh("ip neigh replace 192.0.2.1 dev eth0 lladdr " + must(net.InterfaceByName("eth0")).HardwareAddr.String())
				p.PeerSh(c.there)
				p.Sh(c.here)
				want := func(of string, see func(context.Context) trace.Loss, want string) {
					ctx, cancel := context.WithTimeout(t.Context(), traceFor)
					defer cancel()
					if loss := see(ctx); strings.TrimSpace(string(loss.Way)+" "+loss.By) != want {
						t.Errorf("%s: got %+v, want %q", of, loss, want)
					}
				}
				want("outgoing", outgoing, c.outgoing)
				want("incoming", incoming, c.incoming)
			})
		}
		cases.Go(func() error { t.Run(name, run); return nil })
	}
	must(0, cases.Wait())
}

func TestLossOfConnections(t *testing.T) {
	eachLoss(t, func(t *testing.T, p netnstest.Pair) (outgoing, incoming func(context.Context) trace.Loss) {
		// Nothing listens at the peer, whose refusal is an answer too.
		here := mute(t, p.Addr.String()+":6443")
		return func(ctx context.Context) trace.Loss { return Probe(ctx, Target{Addr: p.PeerAddr, Port: 6443}).Loss },
			func(ctx context.Context) trace.Loss {
				seen := make(chan Observation)
				go func() { seen <- Probe(ctx, Target{Addr: p.PeerAddr, Port: here.Port, Incoming: true}) }()
				p.InPeer(func() error {
					for ctx.Err() == nil {
						attempt, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
						Knock(attempt, here.AddrPort())
						<-attempt.Done()
						cancel()
					}
					return nil
				})
				return (<-seen).Loss
			}
	})
}

func TestLossOfEchoesInATunnel(t *testing.T) {
	eachLoss(t, func(t *testing.T, p netnstest.Pair) (outgoing, incoming func(context.Context) trace.Loss) {
		const script = `ip link add vx address 02:00:00:00:01:0A up type vxlan id 1 dstport 4789 local 192.0.2.A remote 192.0.2.B
			ip address add 198.51.100.A/24 dev vx; ip neigh add 198.51.100.B lladdr 02:00:00:00:01:0B dev vx`
		p.Sh(strings.NewReplacer("A", "1", "B", "2").Replace(script))
		p.PeerSh(strings.NewReplacer("A", "2", "B", "1").Replace(script))
		here, there, echo := netip.MustParseAddr("198.51.100.1"), netip.MustParseAddr("198.51.100.2"), Echo{Key: []byte("key")}
		respond := func() error {
			conn, err := net.ListenUDP("udp4", &net.UDPAddr{Port: EchoPort})
			if err == nil {
				t.Cleanup(func() { _ = conn.Close() })
				go Responder{Key: echo.Key, Heard: func(netip.Addr, bool) Outcome { return Unknown }}.Serve(conn)
			}
			return err
		}
		must(0, respond())
		p.InPeer(respond)
		flow := EchoFlow(there, trace.Tunnel{Local: p.Addr, Peer: p.PeerAddr, Port: 4789, Overhead: 50})
		return func(ctx context.Context) trace.Loss { return echo.Trace(ctx, flow) },
			func(ctx context.Context) trace.Loss {
				seen := make(chan trace.Loss)
				go func() { seen <- trace.Incoming(ctx, flow) }()
				p.InPeer(func() error {
					for ; ctx.Err() == nil; time.Sleep(resend) {
						echo.To(ctx, netip.AddrPortFrom(here, EchoPort))
					}
					return nil
				})
				return <-seen
			}
	})
}
