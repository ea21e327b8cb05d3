package cloudintegrator

import (
	"reflect"
	"testing"

	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/juju"
)

func TestWhatCannotBeReadWithdrawsNoController(t *testing.T) {
	w := newWorld(t)
	w.act("repair-firewall", nil)
	w.Settle()
	secret := w.integrator.Application.Secret(string(configurationSecret))
	offer, configuration := offerOn(w.masters), secret.Fields()
	wantKept := func(when string) {
		t.Helper()
		w.integrator.Fire("start")
		if now := offerOn(w.masters); !reflect.DeepEqual(now, offer) || !offerOn(w.workers).Managed || !reflect.DeepEqual(secret.Fields(), configuration) {
			t.Errorf("when %s the masters are offered %+v", when, now)
		}
	}

	for _, command := range []string{"secret-get", "config-get", "relation-ids", "relation-list", "relation-get", "is-leader"} {
		w.integrator.Failing = map[string]string{command: "connection is shut down"}
		wantKept(command + " fails")
	}
	w.integrator.Failing = map[string]string{"secret-get": `secret backend "vault" not found`}
	wantKept("the secrets' back end is away")
	w.integrator.Failing = nil

	w.integrator.ForgetLastGood()
	w.masters.Set("cloud-integrator", map[string]string{string(cloudrel.OfferKey): "{"})
	wantKept("its own offer is malformed")
	secret.Update(map[string]string{"value": "{"})
	wantKept("its own secret is malformed")
	w.integrator.WantStatus(juju.Active, "")

	w.workers.Set("worker/0", map[string]string{string(cloudrel.RequestKey): "{"})
	wantKept("a worker's data is malformed")
}
