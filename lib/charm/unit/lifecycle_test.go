package unit_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

func wantClean(t *testing.T, u *unittest.Unit) {
	t.Helper()
	if files, running := slices.Sorted(maps.Keys(u.Files())), u.Daemon.Running(); !u.Gone() || len(files)+len(running) > 0 {
		t.Errorf("gone: %t, files left: %v, programs left: %v", u.Gone(), files, running)
	}
}

func TestRemovalLeavesTheMachineReadyForAnotherUnit(t *testing.T) {
	c := running(t)
	c.client.Remove()
	c.Settle()
	wantClean(t, c.client)
	if !slices.Contains(c.client.Firewall.Removed, layout.Worker) {
		t.Error("the unit's chains stay")
	}
	next := c.clients.AddUnitTo(c.client.Machine)
	c.Settle()
	next.WantStatus(juju.Active, "ready")
}

func TestLeaveRunsOnceWhileTheProgramsRun(t *testing.T) {
	for _, firstHook := range []string{"storage-detaching", "relation-departed", "relation-broken", "stop"} {
		t.Run(firstHook, func(t *testing.T) {
			c := deploy(t)
			var calls []string
			var u *unittest.Unit
			note := func(call string) func(context.Context) error {
				return func(context.Context) error {
					calls = append(calls, call)
					calls = append(calls, u.Daemon.Running()...)
					return errors.New("the API is gone")
				}
			}
			leavers := c.Deploy("leaver", layout.Master, jujutest.ParseCharm(t, serverMetadata, config, actions), func(u *unit.Unit) unit.Charm {
				charm := newServer(u)
				charm.Leave, charm.Clean = note("leave"), note("clean")
				return charm
			})
			u = leavers.AddUnit()
			others := c.Model.Model.Deploy("other", jujutest.ParseCharm(t, clientMetadata, "", ""), nil)
			switch firstHook {
			case "storage-detaching":
				u.AttachStorage("data", "/srv")
			case "relation-departed":
				others.AddUnit()
				c.Integrate(leavers.Application, others)
			case "relation-broken":
				c.Integrate(leavers.Application, others)
			}
			c.Settle()

			u.Remove()
			u.Step()
			u.WantStatus(juju.Maintenance, "leaving the cluster")
			c.Settle()
			if diff := cmp.Diff([]string{"leave", "kube-apiserver", "master-agent", "clean", "kube-apiserver"}, calls); diff != "" {
				t.Error(diff)
			}
			wantClean(t, u)
		})
	}
}

func TestRemovalNeverFails(t *testing.T) {
	c := running(t)
	broken := errors.New("broken")
	c.client.Daemon.Err, c.client.Firewall.Err, c.client.Agent.Err = broken, broken, broken
	c.client.Failing = map[string]string{"*": "connection is shut down"}
	c.client.Remove()
	c.Settle()
	if !c.client.Gone() {
		t.Error("the unit stays")
	}
}

func TestLeavingUnitStartsNothingAgain(t *testing.T) {
	c := running(t)
	c.client.Remove()
	for run, _ := c.client.Step(); run.Event.Name != "stop"; run, _ = c.client.Step() {
		if failure := c.client.Act("explain", nil).Failure; failure != "this unit is being removed" {
			t.Errorf("after %s explain says %q", run.Event.Name, failure)
		}
	}
	c.client.Wake()
	c.Settle()
	wantClean(t, c.client)
}

func TestSecondNodeOnAMachineBlocksAndHarmsNothing(t *testing.T) {
	for name, host := range map[string]func(cluster) *unittest.Unit{
		"beside a worker": func(c cluster) *unittest.Unit { return c.client },
		"beside a master": func(c cluster) *unittest.Unit { return c.server },
	} {
		t.Run(name, func(t *testing.T) {
			c := running(t)
			first := host(c)
			before, ran := first.Files(), first.Daemon.Running()
			second := c.clients.AddUnitTo(first.Machine)
			c.Model.Model.Settle()
			second.WantStatus(juju.Blocked, string(first.Name)+" already runs the same programs on this machine")
			second.Remove()
			c.Model.Model.Settle()
			first.Wake()
			changed := slices.DeleteFunc(first.ChangedSince(before), func(path string) bool { return filepath.Base(path) == "verdict.json" })
			if running := first.Daemon.Running(); len(changed) > 0 || !slices.Equal(running, ran) {
				t.Errorf("changed %v, running %v", changed, running)
			}
		})
	}
}

func TestNewUnitClearsWhatAVanishedOneLeft(t *testing.T) {
	c := running(t)
	stale := c.client.Paths.Key("kubelet")
	if err := disk.Write(stale, []byte("key"), disk.Private); err != nil {
		t.Fatal(err)
	}
	c.client.Vanish()
	next := c.clients.AddUnitTo(c.client.Machine)
	next.Agent.Sees = silence
	c.Settle()
	next.WantStatus(juju.Blocked, noTraffic)
	if disk.Exists(stale) || next.Daemon.Healthy("kubelet") {
		t.Errorf("the old key exists: %t; running: %v", disk.Exists(stale), next.Daemon.Running())
	}
}

func TestOperatorsOwnToolIsLeftAlone(t *testing.T) {
	c := deploy(t)
	path := c.client.Paths.Host("/usr/local/bin/ctr")
	if err := disk.Write(path, []byte("mine"), disk.Executable); err != nil {
		t.Fatal(err)
	}
	c.Settle()
	if !disk.Exists(c.server.Paths.Host("/usr/local/bin/ctr")) {
		t.Error("no tool was installed where the name is free")
	}
	c.client.Remove()
	c.Settle()
	if content, err := os.ReadFile(path); string(content) != "mine" {
		t.Errorf("the file holds %q (%v)", content, err)
	}
}

// empty cuts every state file of a unit that matches a pattern to nothing.
func empty(t *testing.T, u *unittest.Unit, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(u.Paths.State(pattern))
		if len(paths) == 0 {
			t.Fatalf("there is no %s", pattern)
		}
		for _, path := range paths {
			if err := os.Truncate(path, 0); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestRemovalCleansUpWithEmptiedFiles(t *testing.T) {
	c := running(t)
	empty(t, c.client, "*.json*", "services/*")
	c.client.Remove()
	c.Settle()
	wantClean(t, c.client)
}

func TestEmptiedFilesAreWorkedOutAgainAllAtOnce(t *testing.T) {
	c := running(t)
	plan := c.client.Plan()
	empty(t, c.client, "*.json*", "services/*", "resources/*", "payloads/current/manifest.json")
	c.client.Wake()
	c.client.WantStatus(juju.Active, "ready")
	if starts := c.client.Daemon.Starts("kubelet"); starts != 1 || !reflect.DeepEqual(plan, c.client.Plan()) {
		t.Errorf("kubelet was started %d times, and the plan is %+v", starts, c.client.Plan())
	}
	c.client.WantSettled()
}

func TestSecondUnitDoesNotTakeFoldersWhoseFilesAreEmptied(t *testing.T) {
	c := running(t)
	empty(t, c.client, "*.json*")
	second := c.clients.AddUnitTo(c.client.Machine)
	second.Step()
	second.WantStatus(juju.Blocked, string(c.client.Name)+" already runs")
}
