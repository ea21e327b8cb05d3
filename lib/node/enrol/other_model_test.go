package enrol

import (
	"strings"
	"testing"
	"time"

	"leadline/lib/base/reason"
	"leadline/lib/juju"
)

func consumer(digit string) juju.UnitName {
	return juju.UnitName("remote-" + strings.Repeat(digit, 32) + "/0")
}

// visited returns a cluster with one healthy worker of another model.
func visited(t *testing.T) (*cluster, Applicant) {
	c := setUp(t)
	worker := c.applicant(consumer("a"), "one", "10.77.0.12")
	worker.Home = "edge.worker/0"
	clear(c.related())
	c.sync(worker)
	c.beat("one")
	return c, worker
}

func TestNamesakesInTwoModelsAreToldApart(t *testing.T) {
	c, worker := visited(t)
	local := c.applicant("worker/0", "one", "10.77.0.13")
	local.Home = worker.Home
	c.sync(local, worker)
	c.wantNodes("one=edge.worker/0")
	if _, err := Fetch(t.Context(), c.api, local.Unit, "one"); c.cert(worker) == "" || !strings.Contains(reason.Of(err).Line(), "also that of edge.worker/0") {
		t.Errorf("the namesake gets %v", err)
	}
}

func TestANodeKeepsItsCertificateUnderJujusNextNameForIt(t *testing.T) {
	c, worker := visited(t)
	first, held := worker, c.cert(worker)
	worker.Unit = consumer("b")
	if again := c.sync(worker); again || c.cert(worker) != held {
		t.Errorf("a retry is due: %t, or else the certificate has changed", again)
	}

	stranger := c.applicant(consumer("c"), "one", "10.77.0.13")
	stranger.Home = worker.Home
	if c.sync(stranger); c.cert(worker) != held {
		t.Error("a machine with another key has taken the node over")
	}

	c.Now = c.Now.Add(time.Minute)
	if c.sync(stranger); !c.shutOut(first) {
		t.Errorf("once it is silent the removals are %v", c.Ledger.Removals)
	}
}

func TestANodeOfAnotherModelReturnsWithItsRelation(t *testing.T) {
	c, worker := visited(t)
	c.related()[juju.UnitName(worker.Unit.Application())] = juju.GoalUnit{}
	c.sync()
	c.wantNodes("one=edge.worker/0")

	for range 2 {
		c.Now = c.Now.Add(2 * longestSilence)
		c.sync()
	}
	if !c.shutOut(worker) {
		t.Fatalf("the removals are %v", c.Ledger.Removals)
	}
	if c.sync(worker); c.shutOut(worker) || c.cert(worker) == "" {
		t.Error("it stays out")
	}
}
