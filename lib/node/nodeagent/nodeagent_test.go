package nodeagent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/family"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
	"leadline/lib/node/mesh"
)

// network is a tunnel that touches nothing.
type network struct {
	podnet.Tunnel
	starts, running atomic.Int32
	refusal         loop.Guarded[error]
	damage          loop.Guarded[*podnet.Damage]
}

func (n *network) Start(ctx context.Context, _ podnet.Config, nodes podnet.Nodes) (podnet.Subnets, error) {
	n.starts.Add(1)
	n.running.Add(1)
	context.AfterFunc(ctx, func() { n.running.Add(-1) })
	n.damage.Set(nil)
	return nodes.AwaitSubnets(ctx), n.refusal.Get()
}

func (n *network) Inspect(podnet.Config, podnet.Leases, []podnet.Leases) (*podnet.Damage, error) {
	return n.damage.Get(), nil
}

func (*network) Claim(podnet.Config) error { return nil }
func (*network) Remove(layout.Paths) error { return nil }
func (*network) Annotations() []string     { return nil }
func (*network) Leases(map[string]string) podnet.Leases {
	return podnet.Leases{{Addr: netip.MustParseAddr("127.0.0.1")}}
}

func (*network) Lane(c podnet.Config, f family.Family) podnet.Lane {
	return podnet.Lane{Tunnel: podnet.VXLAN, Family: f, Port: probe.UDP(c.VXLANPort)}
}

func (n *network) whole() podnet.Network {
	return podnet.Network{Bridge: bridge{}, Tunnels: map[podnet.Kind]podnet.Tunnel{podnet.VXLAN: n, podnet.WireGuard: n}}
}

type bridge struct{ podnet.Bridge }

func (bridge) Device() string                                                      { return "" }
func (bridge) Configure(podnet.Config, podnet.Subnets, int) error                  { return nil }
func (bridge) Inspect(podnet.Config, podnet.Subnets, int, []string) *podnet.Damage { return nil }

// newWatch returns that of the node "self", in a pod range with room for two.
func newWatch(t *testing.T, pods *network) *nodeWatch {
	n := &nodeAgent{paths: layout.Paths{Root: t.TempDir(), Role: layout.Worker}, network: pods.whole(), apiReady: func() bool { return true }}
	n.watchNode(agentapi.NodePlan{Name: "self", PodRange: netip.MustParsePrefix("10.244.0.0/23"), VXLANPort: 4789, Overlay: netip.MustParseAddr("127.0.0.1")})
	n.tryPods(agentapi.PodPlan{})
	return n.watch.Get()
}

func newNode(name, subnet string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{kube.UnitAnnotation: name + "/0"}},
		Spec:       corev1.NodeSpec{PodCIDR: subnet},
	}
}

// later lets a bubble's time pass, and its goroutines come to rest.
func later(wait time.Duration) {
	time.Sleep(wait)
	synctest.Wait()
}

func wantCheck(t *testing.T, when string, got agentapi.Check, want string) {
	t.Helper()
	if text := fmt.Sprint(got.Known, got.Causes); !strings.HasPrefix(text, want) {
		t.Errorf("%s: got %s, want %s", when, text, want)
	}
}

func TestTheListRestartsTheNetworkOnlyForItsOwnShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		paths, ownStarts := layout.Paths{Root: t.TempDir(), Role: layout.Worker}, 0
		a := newAgent(paths, new(network).whole(), func(context.Context, layout.Paths) { ownStarts++ })
		var plan agentapi.Plan
		adopt := func(change func()) (report agentapi.Report) {
			old := plan
			change()
			for _, part := range a.Parts {
				part.Adopt(t.Context(), old, plan)
				synctest.Wait()
				part.Report(&report)
			}
			return report
		}
		if report := adopt(func() {}); report.Node.Overlay.Known || report.Images.Known || !report.Policy.Pending {
			t.Errorf("with an empty plan: %+v", report)
		}
		// The network's part reads its kubeconfig as it starts, and fails by what it finds.
		report := adopt(func() { plan.Node.Kubeconfig = paths.Host("kubeconfig") })
		const missing = "no such file"
		if err := disk.Write(plan.Node.Kubeconfig, []byte("{"), disk.Private); err != nil {
			t.Fatal(err)
		}
		others := adopt(func() { plan.Images, plan.Policy.Enforce, plan.Host.MTU = []agentapi.Image{{Ref: "a"}}, true, 1400 })
		own := adopt(func() { plan.Node.MTU = 1400 })
		var stale []bool
		for _, r := range []agentapi.Report{report, others, own} {
			stale = append(stale, strings.Contains(fmt.Sprint(r.Node.Overlay.Causes[0], r.Node.Overlay.Causes[0].Detail), missing))
		}
		if !slices.Equal(stale, []bool{true, true, false}) || ownStarts != 1 {
			t.Errorf("the first run's cause stands: %v; the charm's own work started %d times", stale, ownStarts)
		}
	})
}

func TestThePodNetworkIsKeptRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pods, broken := new(network), errors.New("broken")
		w := newWatch(t, pods)
		go w.keepOverlay(t.Context())
		for _, step := range []struct {
			when   string
			do     func()
			wait   time.Duration
			starts int32
			want   string
		}{
			{"with no Node", func() {}, time.Minute, 0, "false []"},
			{"with no subnet", func() { w.nodes.put(newNode("self", "")); w.nodes.put(newNode("a", "10.244.0.0/24")) }, time.Minute, 1, "false []"},
			{"with none left", func() { w.nodes.put(newNode("b", "10.244.1.0/24")) }, 0, 1, "true [pod-cidr 10.244.0.0/23 has no /24 left"},
			{"with one", func() { w.nodes.put(newNode("self", "10.244.1.0/24")) }, time.Minute, 1, "true []"},
			{"while damage is new", func() { pods.damage.Set(&podnet.Damage{Text: "broken"}); loop.Nudge(w.overlayDue) }, time.Second, 1, "true []"},
			{"when it lasts", func() {}, time.Minute, 2, "true []"},
			{"with another subnet", func() { pods.refusal.Set(broken); w.nodes.put(newNode("self", "10.244.0.0/24")) }, 0, 3, "true [broken"},
			{"after a failed start", func() { pods.refusal.Set(nil) }, time.Minute, 4, "true []"},
		} {
			step.do()
			later(step.wait)
			wantCheck(t, step.when, w.report().Overlay, step.want)
			if starts, running := pods.starts.Load(), pods.running.Load(); starts != step.starts || running != min(starts, 1) {
				t.Errorf("%s: %d starts, want %d; %d run", step.when, starts, step.starts, running)
			}
		}
	})
}

func TestPodsAreBlamedOnlyAfterTheGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatch(t, new(network))
		w.overlay.Set(agentapi.Found())
		go w.provePods(t.Context()) // With no CNI configuration each try fails.
		later(time.Minute)
		wantCheck(t, "before the mesh has a verdict", w.report().Pods, "false []")
		w.lanes[0].outcome.Set(mesh.Outcome{Check: agentapi.Found()})
		later(podGrace - time.Second)
		wantCheck(t, "within the grace", w.report().Pods, "false []")
		later(3 * time.Second)
		wantCheck(t, "after it", w.report().Pods, "true [the CNI cannot attach a pod")
	})
}

func TestWorkStartsAfreshAfterEachOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ready atomic.Bool
		var starts atomic.Int32
		go (&nodeAgent{apiReady: ready.Load}).withAPI(func(ctx context.Context) { starts.Add(1); <-ctx.Done() })(t.Context())
		for i, want := range []int32{0, 1, 1, 2} {
			ready.Store(i%2 == 1)
			if later(time.Minute); starts.Load() != want {
				t.Errorf("step %d: %d starts, want %d", i, starts.Load(), want)
			}
		}
	})
}

func TestTheViewIsWrittenOnlyWhileItSaysSomething(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, api := newWatch(t, new(network)), fake.NewClientset(newNode("self", ""))
		w.nodes.put(newNode("self", ""))
		go w.publishViews(t.Context(), &kube.Client{Interface: api})
		complaint := mesh.View{Complaints: map[string]uint32{"a": 3}}
		for i, step := range []struct {
			view   mesh.View
			writes int
		}{{mesh.View{}, 0}, {complaint, 1}, {complaint, 0}, {mesh.View{}, 1}} {
			synctest.Wait()
			api.ClearActions()
			w.lanes[0].outcome.Set(mesh.Outcome{View: step.view})
			loop.Nudge(w.viewDue)
			synctest.Wait()
			writes := len(api.Actions())
			self, err := api.CoreV1().Nodes().Get(t.Context(), "self", metav1.GetOptions{})
			if err != nil {
				t.Fatal(err)
			}
			w.nodes.put(self)
			_, annotated := self.Annotations[mesh.ViewAnnotation]
			if want := step.view.Complaints["a"]; writes != step.writes || w.self().Views[""].Complaints["a"] != want || annotated != (want > 0) {
				t.Errorf("step %d: %d writes leave %v", i, writes, self.Annotations)
			}
		}
	})
}

func TestOnlyAMasterNamesTheNodesThatAreNotReady(t *testing.T) {
	w := newWatch(t, new(network))
	self, unwell := newNode("self", ""), newNode("unwell", "")
	unwell.Status.NodeInfo.KubeletVersion = "v1.34.3"
	for _, node := range []*corev1.Node{self, unwell, newNode("new", "")} {
		w.nodes.put(node)
	}
	asWorker := w.report().NotReady
	self.Labels = map[string]string{kube.ControlPlaneLabel: ""}
	w.nodes.put(self)
	asMaster := w.report().NotReady
	w.nodes.drop(func(name string) bool { return name == "unwell" })
	if got := fmt.Sprint(asWorker, asMaster, w.report().NotReady); got != "[] [unwell/0] []" {
		t.Errorf("as a worker, as a master, and once the Node is deleted: %s", got)
	}
}

func TestSurveyRows(t *testing.T) {
	w := newWatch(t, new(network))
	for seen, want := range map[diagnose.Echoes]string{
		{}:                                    "me>other 4789/udp timeout;",
		{Pass: true, PathMTU: 1300}:           "me>other 4789/udp stalled;packets over 1300 bytes are dropped",
		{Pass: true, CallBack: probe.Refused}: "me>other 4789/udp ok;other>me 10250/tcp refused;",
	} {
		got := ""
		for _, row := range w.survey("me", w.lanes[0].Lane, mesh.Peer{Unit: "other"}, seen) {
			got += fmt.Sprintf("%s>%s %s %s;%s", row.From, row.To, row.Port, row.Result, row.Detail)
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestACauseInOneFamilyOfTwoNamesIt(t *testing.T) {
	w := newWatch(t, new(network))
	w.plan.PodRange6 = netip.MustParsePrefix("fd00::/56")
	w.watchNode(w.plan)
	w = w.watch.Get()
	good, bad := agentapi.Found(), agentapi.Found(reason.Of(errors.New("lost")))
	for want, checks := range map[string][2]agentapi.Check{
		"true []": {good, good}, "false []": {good, {}}, "true [IPv4: lost]": {bad, good}, "true [IPv6: lost]": {good, bad}, "true [lost lost]": {bad, bad}, "true [lost]": {bad, {}},
	} {
		for i, check := range checks {
			w.lanes[i].outcome.Set(mesh.Outcome{Check: check})
		}
		wantCheck(t, want, w.report().Partners, want)
	}
}
