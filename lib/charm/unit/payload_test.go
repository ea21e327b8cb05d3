package unit_test

import (
	"os"
	"path/filepath"
	"testing"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/juju"
)

func webPage(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "payload.tar.zst")
	if err := os.WriteFile(path, []byte("<!DOCTYPE html><html>Sign in</html>"), disk.Public); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestUnusablePayloadBlocksUntilAnotherIsAttached(t *testing.T) {
	for name, archive := range map[string]string{"missing": "", "a web page": webPage(t), "another charm's": unittest.Payload(t, layout.Etcd, nil)} {
		t.Run(name, func(t *testing.T) {
			c := deploy(t)
			c.clients.Attach("payload", archive)
			c.Settle()
			c.client.WantStatus(juju.Blocked, ": juju attach-resource kubernetes-worker payload=FILE")

			c.clients.Attach("payload", unittest.Payload(t, layout.Worker, nil))
			c.Settle()
			c.client.WantStatus(juju.Active, "ready")
		})
	}
}

func TestAttachingToARunningUnitRestartsNothing(t *testing.T) {
	c := running(t)
	c.clients.Attach("payload", webPage(t))
	c.Settle()
	c.client.WantStatus(juju.Blocked, "juju attach-resource")

	c.clients.Attach("payload", unittest.Payload(t, layout.Worker, map[string]string{"kubernetes": "1.35.0"}))
	c.Settle()
	c.client.WantStatus(juju.Active, "payload")
	c.client.WantSettled()
	wantStarts(t, c.client, "kubelet", 1)
	if c.client.Version != "1.34.3" {
		t.Errorf("version %s is shown, and does not run", c.client.Version)
	}
}

func TestPayloadIsReplacedBehindTheGate(t *testing.T) {
	c := deploy(t)
	c.client.Agent.Sees = silence
	c.Settle()
	c.clients.Attach("payload", unittest.Payload(t, layout.Worker, map[string]string{"kubernetes": "1.33.4"}))
	c.Settle()
	c.client.Agent.Sees = nil
	c.Settle()
	if c.client.Version != "1.33.4" {
		t.Errorf("version %q runs", c.client.Version)
	}
}

func TestRefreshRestartsOnlyTheAgent(t *testing.T) {
	c := running(t)
	c.client.ShipAgent("a later agent")
	c.clients.Refresh()
	c.Settle()
	wantStarts(t, c.client, "worker-agent", 2)
	wantStarts(t, c.client, "kubelet", 1)
	if !disk.Holds(c.client.Paths.Agent(), []byte("a later agent"), disk.Executable) {
		t.Error("the old agent stays")
	}
}
