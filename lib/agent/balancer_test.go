package agent

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/machine/probe"
)

func loopback(t *testing.T) (net.Listener, netip.AddrPort) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener, netip.MustParseAddrPort(listener.Addr().String())
}

// backend starts a server that answers one line with its name and that line.
func backend(t *testing.T, name string) netip.AddrPort {
	listener, at := loopback(t)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			line, _ := bufio.NewReader(conn).ReadString('\n')
			fmt.Fprint(conn, name, line)
			_ = conn.Close()
		}
	}()
	return at
}

// dead returns a port at which nothing listens: a connection of the test's own holds it.
func dead(t *testing.T) netip.AddrPort {
	_, at := loopback(t)
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp4", at.String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return netip.MustParseAddrPort(conn.LocalAddr().String())
}

// ask returns the name of the server behind an address, or "" if the connection just ends.
func ask(t *testing.T, at netip.AddrPort) string {
	t.Helper()
	var conn net.Conn
	var err error
	if !loop.NewBudget(time.Minute).Until(t.Context(), func() bool {
		conn, err = new(net.Dialer).DialContext(t.Context(), "tcp4", at.String())
		return err == nil
	}) {
		t.Fatal(err)
	}
	defer conn.Close()
	const question = " was asked\n"
	fmt.Fprint(conn, question)
	answer, _ := io.ReadAll(conn)
	name, echoed := strings.CutSuffix(string(answer), question)
	if name != "" && !echoed {
		t.Fatalf("the answer is %q", answer)
	}
	return name
}

func TestBalancer(t *testing.T) {
	type servers = []netip.AddrPort
	a, b, off := backend(t, "a"), backend(t, "b"), dead(t)
	var backends loop.Guarded[[2]servers]
	holder, at := loopback(t)
	part := newBalancer(at.String(), func() (ready, others servers) { return slices.Clone(backends.Get()[0]), backends.Get()[1] }).part(namesAPIServers)
	part.Adopt(t.Context(), agentapi.Plan{}, planWith())
	part.Adopt(t.Context(), planWith(), agentapi.Plan{}) // It stays.
	_ = holder.Close()                                   // It takes its port as soon as another program lets go.

	for name, c := range map[string]struct {
		ready, others servers
		want          []string
	}{
		"it spreads over the ready": {servers{a, b}, nil, []string{"a", "b"}},
		"it prefers the ready":      {servers{b}, servers{a}, []string{"b"}},
		"it passes over the dead":   {servers{off, a}, servers{b}, []string{"a"}},
		"any is better than none":   {nil, servers{off, b}, []string{"b"}},
		"with none it hangs up":     {servers{off}, nil, []string{""}},
	} {
		backends.Set([2]servers{c.ready, c.others})
		answered := map[string]bool{}
		for range 40 {
			answered[ask(t, at)] = true
		}
		if got := slices.Sorted(maps.Keys(answered)); !slices.Equal(got, c.want) {
			t.Errorf("%s: %q answered, want %q", name, got, c.want)
		}
	}
}

// A server that restarts listens long before it answers, while its last probe still says that it is ready.
func TestAServerThatHasJustFailedComesLast(t *testing.T) {
	up, off := backend(t, "a"), dead(t)
	holder, at := loopback(t)
	_ = holder.Close()
	b := newBalancer(at.String(), func() (ready, others []netip.AddrPort) { return []netip.AddrPort{off}, []netip.AddrPort{up} })
	b.part(namesAPIServers).Adopt(t.Context(), agentapi.Plan{}, planWith())
	before := b.choices()
	ask(t, at)
	if after := b.choices(); before[0] != off || after[0] != up {
		t.Errorf("the order was %v, and is %v", before, after)
	}
}

func planWith(targets ...probe.Target) agentapi.Plan {
	return agentapi.Plan{Paths: map[string][]probe.Target{agentapi.APIGroup: targets}}
}

func TestPathCheckKeepsWhatItKnowsOfTargetsThatStay(t *testing.T) {
	target := func(at netip.AddrPort) probe.Target { return probe.Target{Addr: at.Addr(), Port: at.Port()} }
	up, off := target(backend(t, "a")), target(dead(t))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	watch := new(pathCheck)
	outcomes := func() (outcomes []probe.Outcome) {
		var report agentapi.Report
		watch.Report(&report)
		for _, seen := range report.Paths[agentapi.APIGroup] {
			outcomes = append(outcomes, seen.Outcome)
		}
		return outcomes
	}
	watch.Adopt(ctx, agentapi.Plan{}, planWith(up, off))
	loop.NewBudget(time.Minute).Until(ctx, func() bool { return !slices.Contains(outcomes(), probe.Unknown) })
	cancel()
	watch.Adopt(ctx, planWith(up, off), planWith(off, target(dead(t)), up))
	if got, want := outcomes(), []probe.Outcome{probe.Refused, probe.Unknown, probe.OK}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOneTimeOutIsNoOutage(t *testing.T) {
	ready, stalled := probe.Observation{Outcome: probe.OK, Ready: true}, probe.Observation{Outcome: probe.Stalled}
	for name, c := range map[string]struct {
		verdict, latest probe.Observation
		serves          bool
	}{
		"a time-out":          {ready, stalled, true},
		"many":                {stalled, stalled, false},
		"a restart":           {ready, probe.Observation{Outcome: probe.Refused}, false},
		"no etcd":             {ready, probe.Observation{Outcome: probe.OK}, false},
		"the first good word": {stalled, ready, true},
	} {
		p := new(path)
		p.verdict.Set(c.verdict)
		p.latest.Set(c.latest)
		if check := (&pathCheck{groups: map[string][]*path{agentapi.APIGroup: {p}}}); check.apiServes() != c.serves {
			t.Errorf("%s: the API serves: %t", name, !c.serves)
		}
	}
}
