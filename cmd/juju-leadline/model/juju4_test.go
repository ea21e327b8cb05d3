package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/juju/juju/api"
	"github.com/juju/juju/core/facades"
	"github.com/juju/juju/rpc/params"
)

// juju4 answers as Juju 4's source says that its controller does.
type juju4 struct {
	api.Connection
}

func (juju4) serves(facade string) facades.FacadeVersion {
	return facades.FacadeVersions{"Client": {8}, "Action": {7}}[facade]
}

func (j juju4) BestFacadeVersion(facade string) int {
	return facades.BestVersion(api.SupportedFacadeVersions()[facade], j.serves(facade))
}

func (j juju4) APICall(facade string, version int, _, method string, args, response any) error {
	if !slices.Contains(j.serves(facade), version) {
		return fmt.Errorf("unknown version %d of %s", version, facade)
	}
	switch method {
	case "FullStatus":
		const status = `{"applications": {"etcd": {"charm": "local:amd64/leadline-etcd-0", "charm-rev": 0, "units": {"etcd/0": {"workload-status": {"status": "active"}}}}}}`
		return json.Unmarshal([]byte(status), response)
	case "EnqueueOperation":
		return j.enqueue(args.(params.Actions), response.(*params.EnqueuedActions))
	case "Actions":
		results := response.(*params.ActionResults)
		for range args.(params.Entities).Entities {
			results.Results = append(results.Results, params.ActionResult{Status: params.ActionCompleted})
		}
		return nil
	}
	return fmt.Errorf("no such request: %s.%s", facade, method)
}

func (juju4) enqueue(asked params.Actions, queued *params.EnqueuedActions) error {
	application := func(a params.Action) string { return path.Dir(strings.ReplaceAll(a.Receiver, "-", "/")) }
	queued.OperationTag = "operation-1"
	for i, action := range asked.Actions {
		if application(action) != application(asked.Actions[0]) {
			return errors.New("actions must be run on units from the same application")
		}
		action.Tag = fmt.Sprint("action-", i+2)
		queued.Actions = append(queued.Actions, params.ActionResult{Action: &action})
	}
	return nil
}

func TestWatchesJuju4(t *testing.T) {
	client := &Client{connection: &connection{api: juju4{}}}
	for status, err := range client.Watch(t.Context()) {
		if unit, _ := status.Unit("etcd/0"); err != nil || unit.Charm != "leadline-etcd" || unit.State != Active {
			t.Errorf("got %+v, error %v", status, err)
		}
		break
	}
}

func TestAsksSeveralApplicationsOfJuju4(t *testing.T) {
	client := &Client{connection: &connection{api: juju4{}}}
	units := []string{"worker/0", "etcd/0", "worker/1"}
	for i, result := range client.RunActionOn(t.Context(), units, "explain", nil) {
		if result.Unit != units[i] || result.Err != nil {
			t.Errorf("for %s got %s, error %v", units[i], result.Unit, result.Err)
		}
	}
}
