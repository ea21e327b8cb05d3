package unit_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/layout"
	"leadline/lib/base/reason"
	"leadline/lib/base/repair"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func changes(u *unittest.Unit) repair.Fingerprint { return repair.LoadFingerprint(u.Paths).Changes() }

func repairs(u *unittest.Unit) []repair.Repair { return repair.Log{Paths: u.Paths}.All() }

func overwrite(path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	content[len(content)/2] ^= 1
	// The date is set, since a test is quicker than the clock that dates files.
	return errors.Join(os.WriteFile(path, content, 0), os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
}

func TestEachDamagedFileIsPutBackAndRecorded(t *testing.T) {
	for how, damage := range map[string]func(string) error{
		"deleted":     os.Remove,
		"emptied":     func(path string) error { return os.Truncate(path, 0) },
		"overwritten": overwrite,
		"chmod":       func(path string) error { return os.Chmod(path, 0) },
	} {
		t.Run(how, func(t *testing.T) {
			u := running(t).client
			for i, path := range []string{
				u.Paths.Program("kubelet"), u.Paths.State("payloads/current/manifest.json"), u.Paths.Agent(), u.Paths.Shared("bin/pebble"),
				u.Paths.Host("/usr/local/bin/ctr"), u.Paths.State("options.json"),
			} {
				good, err := os.ReadFile(path)
				must(t, err)
				mode := repair.StampOf(path).Mode
				must(t, damage(path))
				if len(changes(u)) != 1 {
					t.Fatalf("for %s the agent would find %v", path, changes(u))
				}
				u.Wake()
				u.WantStatus(juju.Active, "ready")
				if got := repairs(u); !disk.Holds(path, good, mode) || len(got) != i+1 || u.Paths.Host(got[i].Subject) != path || len(changes(u)) > 0 {
					t.Fatalf("%s is %+v after %v, and the agent would find %v", path, repair.StampOf(path), got, changes(u))
				}
			}
			u.WantSettled()
			wantStarts(t, u, "kubelet", 1)
		})
	}
}

func TestOrdinaryWorkIsNoRepair(t *testing.T) {
	c := running(t)
	for what, do := range map[string]func(){
		"an option": func() { c.clients.Configure(jujutest.Values{"pods": 20}) },
		"a refresh": func() { c.client.ShipAgent("a later agent"); c.clients.Refresh() },
		"a boot":    func() { must(t, os.RemoveAll(c.client.Paths.Runtime())); c.client.Queue("start") },
		"a touch": func() {
			must(t, os.Chtimes(c.client.Paths.Program("kubelet"), time.Time{}, time.Now().Add(time.Hour)))
			c.client.Wake()
		},
	} {
		do()
		for len(c.client.Due()) > 0 {
			if c.client.Step(); len(changes(c.client)) > 0 {
				t.Errorf("after %s the agent would wake the charm for %v", what, changes(c.client))
			}
		}
		if c.Settle(); len(repairs(c.client)) > 0 {
			t.Fatalf("%s is recorded as %v", what, repairs(c.client))
		}
	}
}

func TestDamageDuringAHookIsNotTakenForItsWork(t *testing.T) {
	u := running(t).client
	u.Agent.Edit = func(agentapi.Plan, *agentapi.Report) { must(t, os.Truncate(u.Paths.Program("kubelet"), 0)) }
	u.Wake()
	if len(changes(u)) != 1 {
		t.Errorf("the agent would find %v", changes(u))
	}
}

func TestACandidateNeverStandsInForADamagedPayload(t *testing.T) {
	c := running(t)
	c.clients.Attach("payload", unittest.Payload(t, layout.Worker, map[string]string{"kubernetes": "1.35.0"}))
	c.Settle()
	must(t, os.Remove(filepath.Join(c.client.Paths.Payloads(), "current")))
	c.client.Wake()
	c.client.WantStatus(juju.Active, "upgrade ready")

	must(t, os.Remove(c.client.Paths.Program("runc")))
	c.client.Wake()
	c.client.WantStatus(juju.Blocked, "payload file bin/runc is damaged: attach the payload that runs again")
	c.clients.Attach("payload", unittest.Payload(t, layout.Worker, nil))
	c.Settle()
	c.client.WantStatus(juju.Active, "ready")
	wantStarts(t, c.client, "kubelet", 1)
}

func TestARecurringRepairBlocksAndClosesNoGate(t *testing.T) {
	c := deploy(t)
	c.client.Agent.Edit = func(_ agentapi.Plan, report *agentapi.Report) {
		report.Upkeep.Recurring = []*reason.Reason{reason.Blocked(repair.CodeRecurring, "net.ipv4.ip_forward keeps needing repair")}
	}
	c.Settle()
	c.client.WantStatus(juju.Blocked, "keeps")
	wantStarts(t, c.client, "kubelet", 1)
	c.clients.Configure(jujutest.Values{"ignore-checks": "repair-recurring"})
	c.Settle()
	c.client.WantStatus(juju.Active, "ignoring")
}

func TestAFailedWriteNamesItsPath(t *testing.T) {
	u := running(t).client
	u.Do(func(ctx context.Context, u *unit.Unit) error {
		return u.Run(ctx, unit.Charm{Graph: func(g *flags.Graph) unit.Conclusion {
			flags.Do(g, "file.written", func(context.Context) error {
				return fmt.Errorf("cannot write /etc/a.json: %w", &fs.PathError{Op: "open", Path: "/etc/.a.json123", Err: syscall.EROFS})
			})
			return unit.Conclusion{}
		}})
	})
	if u.WantStatus(juju.Blocked, "cannot write /etc/a.json: read-only file system: remount"); strings.Contains(u.Status.Message, "123") {
		t.Error(u.Status.Message)
	}
}
