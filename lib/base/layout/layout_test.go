package layout_test

import (
	"testing"

	"leadline/lib/base/layout"
)

// Machines in the field have their state at these paths, so a refreshed charm must too.
func TestPathsStayWhereTheyAre(t *testing.T) {
	for _, root := range []string{"", "/sandbox"} {
		p := layout.Paths{Root: root + "/", Role: layout.Worker}
		for _, path := range [][2]string{
			{p.Host("/etc/cni", "net.d"), "/etc/cni/net.d"},
			{p.Cert("kubelet"), "/etc/leadline/worker/pki/kubelet.crt"},
			{p.Key("kubelet"), "/etc/leadline/worker/pki/kubelet.key"},
			{p.Payloads(), "/var/lib/leadline/worker/payloads"},
			{p.Program("kubelet"), "/var/lib/leadline/worker/payloads/current/bin/kubelet"},
			{p.Agent(), "/var/lib/leadline/worker/bin/leadline-agent"},
			{p.AgentSocket(), "/var/lib/leadline/worker/agent.sock"},
			{p.Verdict(), "/var/lib/leadline/worker/verdict.json"},
			{p.Pebble("layers"), "/var/lib/pebble/default/layers"},
		} {
			if got, want := path[0], root+path[1]; got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
}
