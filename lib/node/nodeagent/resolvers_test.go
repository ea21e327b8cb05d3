package nodeagent

import (
	"testing"
	"testing/synctest"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
)

func TestTheReportFollowsTheResolvers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		paths := layout.Paths{Root: t.TempDir(), Role: layout.Worker}
		write := func(conf string) {
			if err := disk.Write(paths.Host("/etc/resolv.conf"), []byte(conf), disk.Public); err != nil {
				t.Fatal(err)
			}
		}
		write("nameserver 10.0.0.2\n")
		work := (&nodeAgent{paths: paths}).watchResolvers()
		var last agentapi.Report
		work.Report(&last)
		go work.Run(t.Context())
		for _, step := range []struct {
			conf    string
			changes bool
		}{
			{"# renewed\nnameserver 10.0.0.2\n", false},
			{"nameserver 10.0.0.3\n", true},
			{"nameserver 10.0.0.3\nsearch example.test\n", true},
		} {
			write(step.conf)
			time.Sleep(loop.Calm + time.Second)
			var now agentapi.Report
			work.Report(&now)
			if changed := now.Resolvers != last.Resolvers; changed != step.changes {
				t.Errorf("%q changed the report: %t", step.conf, changed)
			}
			last = now
		}
	})
}
