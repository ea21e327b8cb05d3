package enrol

import (
	"context"
	"encoding/pem"
	"errors"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"leadline/lib/base/options"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/kube/access"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type cluster struct {
	Registry
	t   *testing.T
	api *fake.Clientset
	// goal is the master's goal state.
	goal juju.Goal
}

func setUp(t *testing.T) *cluster {
	c := &cluster{t: t, api: fake.NewSimpleClientset()}
	c.goal.Relations = map[string]map[juju.UnitName]juju.GoalUnit{control.Endpoint: {"worker": {}}}
	now := time.Now()
	c.Registry = Registry{
		Client: c.api, CA: must(pki.NewAuthority("test", now)), APIHosts: []string{"10.77.0.11"}, Now: now,
		Cluster: control.Cluster{Identity: control.Identity{ServiceRange: netip.MustParsePrefix("10.96.0.0/16")}},
		Model:   "model-1", Ledger: &access.Ledger{}, Goal: func(context.Context) (juju.Goal, error) { return c.goal, nil },
	}
	return c
}

func (c *cluster) applicant(unit juju.UnitName, node, address string) Applicant {
	c.related()[unit] = juju.GoalUnit{}
	request := must(pki.EnsureRequest(filepath.Join(c.t.TempDir(), "key")))
	return Applicant{Unit: unit, Registration: control.Registration{Node: node, Addr: netip.MustParseAddr(address), Request: request}}
}

func (c *cluster) related() map[juju.UnitName]juju.GoalUnit {
	return c.goal.Relations[control.Endpoint]
}

// sync runs as many hooks as a removal takes, and checks that one more writes nothing.
func (c *cluster) sync(applicants ...Applicant) (again bool) {
	c.t.Helper()
	c.Now = c.Now.Add(time.Second)
	for range 3 {
		c.api.ClearActions()
		again = must(c.Sync(c.t.Context(), applicants))
	}
	for _, action := range c.api.Actions() {
		if verb := action.GetVerb(); verb != "get" && verb != "list" {
			c.t.Fatalf("a repeat does %s %s", verb, action.GetResource().Resource)
		}
	}
	return again
}

func (c *cluster) cert(a Applicant) pki.PEM {
	return must(Fetch(c.t.Context(), c.api, a.Name(), a.Node))
}

func (c *cluster) node(name string) *corev1.Node {
	return must(c.api.CoreV1().Nodes().Get(c.t.Context(), name, metav1.GetOptions{}))
}

func (c *cluster) wantNodes(want ...string) {
	c.t.Helper()
	var got []string
	for _, node := range must(c.api.CoreV1().Nodes().List(c.t.Context(), metav1.ListOptions{})).Items {
		got = append(got, node.Name+"="+node.Annotations[kube.UnitAnnotation])
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		c.t.Fatalf("the nodes are %q, want %q", got, want)
	}
}

func (c *cluster) wantRefused(a Applicant, level reason.Level, text string) {
	c.t.Helper()
	cert, err := Fetch(c.t.Context(), c.api, a.Unit, a.Node)
	if cause := reason.Of(err); cert != "" || cause == nil || cause.Level != level || !strings.Contains(cause.Line(), text) {
		c.t.Fatalf("%s gets %q and %v, want %s with %q", a.Unit, cert, err, level, text)
	}
}

func TestCertificateIsForTheNodeAlone(t *testing.T) {
	c := setUp(t)
	worker := c.applicant("worker/0", "one", "10.77.0.12")
	c.wantRefused(worker, reason.LevelWaiting, "has yet to sign")
	c.sync(worker)
	c.wantNodes("one=worker/0")
	cert := must(c.cert(worker).Certificate())
	if cert.Subject.CommonName != "system:node:one" || !slices.Equal(slices.Sorted(slices.Values(cert.Subject.Organization)), []string{"leadline:unit:model-1:worker/0", "system:nodes"}) ||
		len(cert.DNSNames) > 0 || len(cert.IPAddresses) != 1 || cert.VerifyHostname("10.77.0.12") != nil {
		t.Errorf("it is for %s at %v %v", cert.Subject, cert.DNSNames, cert.IPAddresses)
	}
}

func TestRenewal(t *testing.T) {
	for name, test := range map[string]struct {
		change  func(*cluster, *Applicant)
		renewed bool
	}{
		"in its prime": {func(c *cluster, _ *Applicant) { c.Now = c.Now.Add(pki.RenewAfter - time.Hour) }, false},
		"due":          {func(c *cluster, _ *Applicant) { c.Now = c.Now.Add(pki.RenewAfter) }, true},
		"past expiry":  {func(c *cluster, _ *Applicant) { c.Now = c.Now.Add(3 * pki.Life) }, true},
		"rotated":      {func(c *cluster, _ *Applicant) { c.Cluster.Epoch++ }, true},
		"new address":  {func(_ *cluster, a *Applicant) { a.Addr = a.Addr.Next() }, true},
		"new key":      {func(c *cluster, a *Applicant) { *a = c.applicant(a.Unit, a.Node, a.Addr.String()) }, true},
	} {
		c := setUp(t)
		worker := c.applicant("worker/0", "one", "10.77.0.12")
		c.sync(worker)
		old := c.cert(worker)
		test.change(c, &worker)
		c.sync(worker)
		now := c.cert(worker)
		if err := errors.Join(pki.CheckExpiry("certificate", now, c.Now), must(now.Certificate()).VerifyHostname(worker.Addr.String())); err != nil || (now != old) != test.renewed {
			t.Errorf("%s: renewed is %t, with %v", name, now != old, err)
		}
	}
}

func TestNameStaysWithItsUnitUntilItsHeartbeatEnds(t *testing.T) {
	c := setUp(t)
	first, second := c.applicant("worker/1", "twin", "10.77.0.12"), c.applicant("worker/0", "twin", "10.77.0.13")
	c.sync(first)
	c.sync(second, first)
	c.wantRefused(second, reason.LevelBlocked, "host name twin is also that of worker/1")
	// A new leader may not have heard from it yet.
	c.sync(second)
	c.wantNodes("twin=worker/1")

	c.beat("twin")
	c.related()[first.Unit] = juju.GoalUnit{Status: "dying"}
	if again := c.sync(second); !again {
		t.Error("the master would not look again")
	}
	c.wantNodes("twin=worker/1")
	c.wantRefused(second, reason.LevelWaiting, "once the heartbeat of worker/1 has ended")

	c.Now = c.Now.Add(heartbeatEnds)
	if again := c.sync(second); again || c.cert(second) == "" {
		t.Error("the name is not passed on")
	}
	c.wantNodes("twin=worker/0")
}

func TestOnlyItsOwnNodesAreRetired(t *testing.T) {
	c := setUp(t)
	must(c.api.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "foreign"}}, metav1.CreateOptions{}))
	must(c.api.CoreV1().ConfigMaps(Namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kube-root-ca.crt"}}, metav1.CreateOptions{}))
	worker := c.applicant("worker/0", "old", "10.77.0.12")
	c.sync(worker)
	worker.Node = "renamed"
	c.sync(worker)
	c.wantNodes("foreign=", "renamed=worker/0")
	delete(c.related(), worker.Unit)
	c.sync()
	c.wantNodes("foreign=")
	c.wantRefused(worker, reason.LevelWaiting, "has yet to sign")
}

func TestNoCertificateForAnothersAddress(t *testing.T) {
	for address, want := range map[string]string{
		"10.77.0.12": "is also that of worker/0", "10.77.0.11": "belongs to the API", "10.96.0.1": "belongs to the API", "127.0.0.1": "belongs to the API",
	} {
		c := setUp(t)
		first, second := c.applicant("worker/0", "one", "10.77.0.12"), c.applicant("worker/1", "two", address)
		c.sync(first, second)
		c.wantRefused(second, reason.LevelBlocked, want)
		c.wantNodes("one=worker/0")
		second.Addr = netip.MustParseAddr("10.77.0.13")
		c.sync(first, second)
		c.wantNodes("one=worker/0", "two=worker/1")
	}
}

func TestForgedRequestIsNamedAndKeepsNoOtherOut(t *testing.T) {
	c := setUp(t)
	forged, honest := c.applicant("worker/0", "one", "10.77.0.12"), c.applicant("worker/1", "two", "10.77.0.13")
	block, _ := pem.Decode([]byte(forged.Request))
	block.Bytes[len(block.Bytes)-1]++
	forged.Request = pki.PEM(pem.EncodeToMemory(block))
	if _, err := c.Sync(t.Context(), []Applicant{forged, honest}); err == nil || !strings.Contains(err.Error(), "relation data of worker/0 is malformed") {
		t.Errorf("got %v", err)
	}
	c.wantNodes("two=worker/1")
}

func TestLabelsAndTaintsFollowTheOptions(t *testing.T) {
	c := setUp(t)
	worker := c.applicant("worker/0", "one", "10.77.0.12")
	worker.Labels = map[string]string{"stays": "1", "leaves": "", kube.ControlPlaneLabel: ""}
	worker.Taints = must(options.Taints("stays=1:NoSchedule leaves:NoExecute"))
	c.sync(worker)

	node := c.node("one")
	if _, claimed := node.Labels[kube.ControlPlaneLabel]; claimed {
		t.Error("a worker passes for a master")
	}
	byHand := corev1.Taint{Key: "leaves", Effect: "NoSchedule"}
	node.Labels["by-hand"], node.Spec.Taints = "yes", append(node.Spec.Taints, byHand)
	must(c.api.CoreV1().Nodes().Update(t.Context(), node, metav1.UpdateOptions{}))

	worker.Labels, worker.Taints = map[string]string{"stays": "2"}, must(options.Taints("stays=2:NoSchedule"))
	c.sync(worker)
	node = c.node("one")
	diff := cmp.Diff(map[string]string{"stays": "2", "by-hand": "yes"}, node.Labels) +
		cmp.Diff([]corev1.Taint{byHand, {Key: "stays", Value: "2", Effect: "NoSchedule"}}, node.Spec.Taints)
	if diff != "" {
		t.Error(diff)
	}
}

// The option may change again before an interrupted Sync is repeated.
func TestSyncCutShortLeavesNoLabelOrTaintBehind(t *testing.T) {
	for allowed := range 3 {
		c := setUp(t)
		worker := c.applicant("worker/0", "one", "10.77.0.12")
		c.sync(worker)
		cut := true
		c.api.PrependReactor("update", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
			allowed--
			return cut && allowed < 0, nil, errors.New("the API is away")
		})
		marked := worker
		marked.Labels, marked.Taints = map[string]string{"brief": ""}, must(options.Taints("brief:NoSchedule"))
		_, _ = c.Sync(t.Context(), []Applicant{marked})
		cut = false
		c.sync(worker)
		if node := c.node("one"); len(node.Labels)+len(node.Spec.Taints) > 0 {
			t.Errorf("%v and %v stay", slices.Collect(maps.Keys(node.Labels)), node.Spec.Taints)
		}
	}
}

func TestNodeMirrorsItsUnitsStatus(t *testing.T) {
	c := setUp(t)
	worker := c.applicant("worker/0", "one", "10.77.0.12")
	for _, step := range []struct {
		cause  *reason.Reason
		want   string
		events int
	}{
		{reason.Waiting("probing", "soon"), "Unknown Probing soon", 0},
		{reason.Blocked("no-traffic", "cut off").WithFix("allow it"), "False NoTraffic cut off: allow it", 1},
		{nil, "True ChecksPass all checks pass", 2},
	} {
		worker.Cause = step.cause
		c.sync(worker)
		condition := kube.Condition(c.node("one"), kube.VerdictCondition)
		events := must(c.api.CoreV1().Events("").List(t.Context(), metav1.ListOptions{})).Items
		if got := string(condition.Status) + " " + condition.Reason + " " + condition.Message; got != step.want || len(events) != step.events {
			t.Errorf("got %q with %d events, want %q with %d", got, len(events), step.want, step.events)
		}
	}
}

func TestLateNewsDoesNotUndoWhatANodeHasSaid(t *testing.T) {
	c := setUp(t)
	worker, earlier := c.applicant("worker/0", "one", "10.77.0.12"), c.Now.Truncate(time.Second)
	worker.Cause, worker.Since = reason.Blocked("no-traffic", "cut off"), earlier
	c.sync(worker)
	if err := kube.ShowVerdict(t.Context(), c.api, c.node("one"), kube.Verdict(nil, earlier.Add(time.Second))); err != nil {
		t.Fatal(err)
	}
	for _, want := range []corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionFalse} {
		if c.sync(worker); kube.Condition(c.node("one"), kube.VerdictCondition).Status != want {
			t.Errorf("with a cause from %s the condition is not %s", worker.Since.Sub(earlier), want)
		}
		worker.Since = earlier.Add(2 * time.Second)
	}
}

func TestADeletedNodeGetsItsSubnetBackIfThatIsFree(t *testing.T) {
	for others, want := range map[string]string{"10.244.2.0/24": "10.244.1.0/24", "10.244.1.0/24": "", "": ""} {
		c := setUp(t)
		c.Cluster.PodRange = netip.MustParsePrefix("10.244.0.0/16")
		workers := []Applicant{c.applicant("worker/0", "one", "10.77.0.12"), c.applicant("worker/1", "two", "10.77.0.13")}
		give := func(name, subnet string) {
			node := c.node(name)
			node.Spec.PodCIDR = subnet
			must(c.api.CoreV1().Nodes().Update(t.Context(), node, metav1.UpdateOptions{}))
		}
		c.sync(workers...)
		give("one", "10.244.1.0/24")
		c.sync(workers...)
		must(0, c.api.CoreV1().Nodes().Delete(t.Context(), "one", metav1.DeleteOptions{}))
		give("two", others)
		if c.sync(workers...); c.node("one").Spec.PodCIDR != want {
			t.Errorf("beside %q it gets %q, want %q", others, c.node("one").Spec.PodCIDR, want)
		}
	}
}

func TestNewerRecordBlocksAndIsLeftAlone(t *testing.T) {
	c := setUp(t)
	must(c.api.CoreV1().ConfigMaps(Namespace).Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "one"}, Data: map[string]string{recordField: `{"format":2,"data":{}}`},
	}, metav1.CreateOptions{}))
	worker := c.applicant("worker/0", "one", "10.77.0.12")
	if _, err := c.Sync(t.Context(), []Applicant{worker}); !stored.TooNew(err) {
		t.Errorf("got %v", err)
	}
	c.wantRefused(worker, reason.LevelBlocked, "the record of node one has format 2")
}

// A code comes from a worker's relation data.
func FuzzCamel(f *testing.F) {
	f.Add("no-traffic")
	f.Add("--é\xff 1")
	f.Fuzz(func(t *testing.T, code string) {
		if got := kube.Camel(reason.Code(code)); strings.ContainsFunc(got, func(r rune) bool { return r < '0' || r > 'z' }) {
			t.Errorf("got %q", got)
		}
	})
}
