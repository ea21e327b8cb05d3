package cloudintegrator

import (
	"context"
	"net/http/httptest"
	"strings"
	"testing"

	"leadline/lib/base/layout"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/cloud/gce"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/tests/standin"
	fakegce "leadline/tests/standin/gce"
)

type fakeAlarm struct{ on bool }

func (a *fakeAlarm) Set(_ context.Context, on bool) error {
	a.on = on
	return nil
}

// world is an integrator, with a master and a worker in a project that lacks its internal rule.
type world struct {
	*unittest.Model
	t          *testing.T
	cloud      *fakegce.Cloud
	alarm      fakeAlarm
	integrator *unittest.Unit
	masters    *jujutest.Relation
	workers    *jujutest.Relation
	worker     *jujutest.Application
}

func newWorld(t *testing.T) *world {
	w := &world{Model: unittest.NewModel(t), t: t, cloud: fakegce.New(4)}
	w.cloud.CutInternalTraffic()
	server := httptest.NewServer(w.cloud)
	t.Cleanup(server.Close)
	integrators := w.Deploy("cloud-integrator", layout.Integrator, jujutest.ReadCharm(t, "../../charms/cloud-integrator"), func(u *unit.Unit) unit.Charm {
		return Charm(u, gce.Open, &w.alarm)
	})
	master := w.Model.Model.Deploy("master", jujutest.ReadCharm(t, "../../charms/master"), nil)
	w.worker = w.Model.Model.Deploy("worker", jujutest.ReadCharm(t, "../../charms/worker"), nil)
	w.masters, w.workers = w.Integrate(master, integrators.Application), w.Integrate(w.worker, integrators.Application)
	join(w.masters, master.AddUnit(), "lab")
	join(w.workers, w.worker.AddUnit(), "")

	w.integrator = integrators.AddUnit()
	w.Settle()
	w.integrator.WantStatus(juju.Blocked, "juju trust cloud-integrator")
	endpoint, fields := w.cloud.Access(server.URL)
	integrators.Configure(jujutest.Values{"provider": "gce", "endpoint": endpoint, "credentials-secret": string(w.AddSecret(fields, integrators.Application).ID)})
	w.Settle()
	return w
}

func join(relation *jujutest.Relation, u *jujutest.Unit, cluster string) {
	addr := u.Machine.Addresses[0].Addr
	jujutest.Put(relation, u.Name, cloudrel.RequestKey, cloudrel.Request{
		Node: cloudrel.NodeAddress{Name: "machine-" + u.Machine.ID, Addr: addr}, Cluster: cluster,
		Listens: []cloudrel.Flow{{Purpose: cloudrel.Overlay, Addr: addr, Ports: cloudrel.Ports{Protocol: "udp", First: 4789, Last: 4789}}},
		Calls:   []cloudrel.Flow{{Purpose: cloudrel.Overlay, Addr: addr}},
	})
}

func (w *world) act(action string, params jujutest.Values) juju.Results {
	w.t.Helper()
	run := w.integrator.Act(action, params)
	if run.Err != nil || run.Failure != "" {
		w.t.Fatalf("%v: %s", run, run.Failure)
	}
	w.Settle()
	return run.Results
}

func offerOn(relation *jujutest.Relation) cloudrel.Offer {
	offer, _ := jujutest.Get(relation, "cloud-integrator", cloudrel.OfferKey)
	return offer
}

func TestAMissingRuleIsPublishedUntilItIsRepaired(t *testing.T) {
	w := newWorld(t)
	w.integrator.WantStatus(juju.Blocked, "repair-firewall")
	if len(offerOn(w.workers).Findings) == 0 || !w.alarm.on {
		t.Errorf("the workers are offered %+v, and the alarm is on: %t", offerOn(w.workers), w.alarm.on)
	}
	if failure := w.integrator.Act("repair-firewall", jujutest.Values{"ports": "some"}).Failure; !strings.Contains(failure, "choose all or cluster") {
		t.Errorf("a bad scope gives %q", failure)
	}
	w.act("repair-firewall", nil)
	w.integrator.WantStatus(juju.Active, "allows the cluster's traffic")
	if len(offerOn(w.workers).Findings) > 0 || w.alarm.on {
		t.Errorf("the workers are still offered %+v, and the alarm is on: %t", offerOn(w.workers), w.alarm.on)
	}
	w.integrator.WantSettled()
}

func TestARepairTakesInALaterUnit(t *testing.T) {
	w := newWorld(t)
	w.act("repair-firewall", jujutest.Values{"ports": "cluster"})
	join(w.workers, w.worker.AddUnit(), "")
	w.Settle()
	w.integrator.WantStatus(juju.Active, "allows the cluster's traffic")
	if flows := w.act("audit-firewall", nil)["flows"]; strings.Contains(flows, "DENIED") || !strings.Contains(flows, "and 1 more") {
		t.Errorf("got:\n%s", flows)
	}
}

func TestOnlyTheMastersGetTheCredentials(t *testing.T) {
	w := newWorld(t)
	if offerOn(w.masters).Controller == nil || offerOn(w.workers).Controller != nil || !offerOn(w.workers).Managed {
		t.Fatalf("the masters are offered %+v, and the workers %+v", offerOn(w.masters), offerOn(w.workers))
	}
	run := w.worker.Leader().Exec(func(ctx context.Context, h *juju.Hook) error {
		_, found, err := juju.ReadGranted[cloudrel.Configuration](ctx, h, offerOn(w.masters).Controller.Secret)
		if found {
			t.Error("a worker can read the controller's secret")
		}
		return err
	})
	if run.Err != nil {
		t.Error(run)
	}
}

func TestARejectedKeyIsNotTriedInEveryRelationHook(t *testing.T) {
	w := newWorld(t)
	w.cloud.Edit(func(conduct *standin.Conduct) { conduct.Rejects = true })
	w.integrator.Fire("update-status")
	w.cloud.Edit(func(conduct *standin.Conduct) { conduct.Rejects = false })
	join(w.workers, w.worker.AddUnit(), "")
	w.Settle()
	w.integrator.WantStatus(juju.Blocked, "rejects the credentials")
	if offerOn(w.masters).Controller == nil {
		t.Error("the cloud's trouble has taken the controller away")
	}
	w.integrator.Wake()
	w.integrator.WantStatus(juju.Blocked, "repair-firewall")
}

func TestTheLastUnitTakesAwayWhatWasMade(t *testing.T) {
	w := newWorld(t)
	w.act("repair-firewall", nil)
	w.integrator.Remove()
	w.Settle()
	untouched := fakegce.New(4)
	if untouched.CutInternalTraffic(); w.cloud.State() != untouched.State() {
		t.Errorf("the cloud is left as:\n%s", w.cloud.State())
	}
}

func TestTheAuditOwnsToARuleThatItCannotJudge(t *testing.T) {
	w := newWorld(t)
	match := standin.Object{"srcSecureTags": []standin.Object{{"name": "tagValues/1"}}, "layer4Configs": []standin.Object{{"ipProtocol": "all"}}}
	w.cloud.Edit(func(*standin.Conduct) {
		w.cloud.Policies = []standin.Object{{"type": "NETWORK", "name": "p", "rules": []standin.Object{{"priority": 7, "action": "allow", "match": match}}}}
	})
	const doubt = "cannot judge rule 7 of policy p"
	if outcome := w.act("audit-firewall", nil)["outcome"]; !strings.Contains(outcome, doubt) {
		t.Errorf("the outcome is %q", outcome)
	}
	w.integrator.WantStatus(juju.Active, doubt)
}
