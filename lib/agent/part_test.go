package agent

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/family"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/stored"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
)

func TestAPartRestartsOnlyWhenItsShareChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events loop.Guarded[string]
		note := func(event string) { events.Set(events.Get() + event) }
		a := &Agent{paths: layout.Paths{Root: t.TempDir(), Role: layout.Worker}}
		a.Parts = []Part{
			Check(func(p agentapi.Plan) string { return p.Node.Name }, func(name string) Work {
				return Work{
					Run: func(ctx context.Context) {
						note("+" + name)
						if <-ctx.Done(); t.Context().Err() == nil {
							time.Sleep(time.Second) // The next must wait for it.
						}
						note("-" + name)
					},
					Report: func(r *agentapi.Report) { r.Node.Order = "of " + name },
				}
			}),
			Always(Work{Run: func(context.Context) { note("+always") }}),
		}
		for i, step := range []struct{ name, metrics, want string }{
			{"", "", "+always"},
			{"a", "", "+a"},
			{"a", "", ""},
			{"a", "changed", ""},
			{"b", "changed", "-a+b"},
		} {
			events.Set("")
			plan := agentapi.Plan{Unit: "worker/0", Node: agentapi.NodePlan{Name: step.name}, Metrics: agentapi.Metrics{Address: step.metrics}}
			if err := cmp.Or(stored.Save(agentapi.PlanFile(a.paths), plan), a.adopt(t.Context())); err != nil {
				t.Fatal(err)
			}
			if got := a.report().Node.Order; got != "of "+step.name {
				t.Errorf("plan %d: the hook gets the report %s", i, got)
			}
			if synctest.Wait(); events.Get() != step.want {
				t.Errorf("plan %d: got %q, want %q", i, events.Get(), step.want)
			}
		}
	})
}

type bridge struct{ podnet.Bridge }

func (bridge) Device() string { return "bridge0" }

type tunnel struct{ podnet.Tunnel }

func (tunnel) Lane(_ podnet.Config, f family.Family) podnet.Lane {
	return podnet.Lane{Device: fmt.Sprint("tunnel", int(f))}
}

func TestOpeningsAreForMembersNodesAndPods(t *testing.T) {
	one, two := netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2")
	four, six := netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("fd00::/56")
	node := Cluster{
		Network: &podnet.Network{Bridge: bridge{}, Tunnels: map[podnet.Kind]podnet.Tunnel{podnet.VXLAN: tunnel{}}},
		Nodes:   func() []netip.Addr { return []netip.Addr{two, {}, one, netip.MustParseAddr("fd77::1")} },
	}
	const members, both = "7 [10.0.0.1/32 10.0.0.2/32", "0 [10.244.0.0/16 fd00::/56] "
	for name, c := range map[string]struct {
		cluster Cluster
		node    agentapi.NodePlan
		want    []string
	}{
		"etcd":          {want: []string{"7 [10.0.0.2/32]"}},
		"a node":        {node, agentapi.NodePlan{PodRange: four}, []string{members + "]", "0 [10.244.0.0/16] tunnel0", "0 [10.244.0.0/16] bridge0"}},
		"dual stack":    {node, agentapi.NodePlan{PodRange: four, PodRange6: six}, []string{members + " fd77::1/128]", both + "tunnel0", both + "tunnel1", both + "bridge0"}},
		"another's CNI": {node, agentapi.NodePlan{PodRange: four, OwnCNI: true}, []string{members + "]", "0 [10.244.0.0/16]"}},
	} {
		h := &hostCheck{cluster: &c.cluster, node: c.node, plan: agentapi.HostPlan{Inbound: []probe.Port{probe.TCP(7)}, Members: []netip.Addr{two}}}
		var got []string
		for _, opening := range h.rules(true).Open {
			got = append(got, strings.TrimSpace(fmt.Sprintln(opening.Port, opening.From, opening.Interface)))
		}
		if unasked := h.rules(false).Open; !slices.Equal(got, c.want) || len(unasked) > 0 {
			t.Errorf("%s: got %q, want %q; unasked it opens %v", name, got, c.want, unasked)
		}
	}
}
