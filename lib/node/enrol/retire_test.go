package enrol

import (
	"context"
	"errors"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/juju"
	"leadline/lib/kube/access"
)

// beat renews a node's lease.
func (c *cluster) beat(name string) {
	leases := c.api.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	_ = leases.Delete(c.t.Context(), name, metav1.DeleteOptions{})
	must(leases.Create(c.t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NewMicroTime(c.Now))},
	}, metav1.CreateOptions{}))
}

// running returns a cluster with one healthy worker.
func running(t *testing.T) (*cluster, Applicant) {
	c := setUp(t)
	worker := c.applicant("worker/0", "one", "10.77.0.12")
	c.sync(worker)
	c.beat("one")
	return c, worker
}

func (c *cluster) shutOut(a Applicant) bool {
	return c.Ledger.Removed(access.HolderOf("model-1", a.Unit))
}

func TestOutOfTheModelIsOutOfTheClusterInOneHook(t *testing.T) {
	c, worker := running(t)
	delete(c.related(), worker.Unit)
	must(c.Sync(t.Context(), nil))
	c.wantNodes()
	if !c.shutOut(worker) || c.Ledger.Removals[0].Addr != worker.Addr {
		t.Errorf("the removals are %v", c.Ledger.Removals)
	}

	// The hook is killed before Juju commits the ledger.
	c.Ledger = &access.Ledger{}
	next := c.applicant("worker/1", "one", "10.77.0.12")
	c.sync(next)
	c.wantNodes("one=worker/1")
	if !c.shutOut(worker) || c.shutOut(next) || c.cert(next) == "" {
		t.Errorf("once the machine has joined again the removals are %v", c.Ledger.Removals)
	}
}

func TestWhoIsShutOut(t *testing.T) {
	unrelate := func(c *cluster) { clear(c.related()) }
	die := func(c *cluster) { c.related()["worker/0"] = juju.GoalUnit{Status: "dying"} }
	silence := func(d time.Duration) func(*cluster) { return func(c *cluster) { c.Now = c.Now.Add(d) } }
	beating := func(d time.Duration) func(*cluster) { return func(c *cluster) { silence(d)(c); c.beat("one") } }
	deleteNode := func(c *cluster) { _ = c.api.CoreV1().Nodes().Delete(t.Context(), "one", metav1.DeleteOptions{}) }
	for name, test := range map[string]struct {
		steps []func(*cluster)
		out   bool
	}{
		"its data cannot be read":           {[]func(*cluster){silence(24 * time.Hour), silence(24 * time.Hour)}, false},
		"only the relation is removed":      {[]func(*cluster){unrelate, beating(24 * time.Hour)}, false},
		"a new master is not related yet":   {[]func(*cluster){func(c *cluster) { unrelate(c); silence(24 * time.Hour)(c) }, silence(time.Minute)}, false},
		"it is draining":                    {[]func(*cluster){die, beating(2 * time.Minute)}, false},
		"it drains after its application":   {[]func(*cluster){die, unrelate, beating(2 * time.Minute)}, false},
		"it has drained":                    {[]func(*cluster){die, silence(time.Minute)}, true},
		"its application is gone by force":  {[]func(*cluster){die, unrelate, beating(2 * longestLeave)}, true},
		"it is unrelated and long silent":   {[]func(*cluster){unrelate, silence(time.Minute), silence(2 * longestSilence)}, true},
		"it is unrelated and has lost Node": {[]func(*cluster){unrelate, deleteNode}, true},
	} {
		t.Run(name, func(t *testing.T) {
			c, worker := running(t)
			for _, step := range test.steps {
				step(c)
				c.sync()
			}
			if c.shutOut(worker) != test.out {
				t.Fatalf("the removals are %v", c.Ledger.Removals)
			}
			if !test.out {
				c.wantNodes("one=worker/0")
			}
			c.related()[worker.Unit] = juju.GoalUnit{}
			if c.sync(worker); c.shutOut(worker) {
				t.Error("a unit that is in the model and asks again stays out")
			}
			c.wantNodes("one=worker/0")
		})
	}
}

func TestUnreadableGoalStateCutsNobodyOff(t *testing.T) {
	c, worker := running(t)
	newcomer := c.applicant("worker/1", "two", "10.77.0.13")
	c.Goal = func(context.Context) (juju.Goal, error) { return juju.Goal{}, errors.New("the controller is away") }
	c.Now = c.Now.Add(time.Hour)
	if _, err := c.Sync(t.Context(), []Applicant{newcomer}); err == nil || c.shutOut(worker) {
		t.Errorf("got %v and the removals %v", err, c.Ledger.Removals)
	}
	c.wantNodes("one=worker/0", "two=worker/1")
}

func TestNodesOfAnotherModelMakeWay(t *testing.T) {
	c, _ := running(t)
	c.Model = "model-2"
	clear(c.related())
	c.sync(c.applicant("gpu/0", "one", "10.77.0.12"))
	c.wantNodes("one=gpu/0")
}
