package node

import (
	"context"
	"errors"
	"os"
	"testing"

	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/layout"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
	"leadline/lib/machine/podnet"
)

func pluginsCharm(u *unit.Unit) unit.Charm {
	return unit.Charm{Graph: func(g *flags.Graph) unit.Conclusion {
		payloads := flags.Add(g, "payload.installed", func(ctx context.Context) (unit.Payloads, error) { return u.Install(ctx, u.Attached) })
		flags.Do1(g, "agent.running", u.RunAgent, payloads)
		flags.Do1(g, "plugins.placed", func(ctx context.Context, p unit.Payloads) error { return Node{u}.installPlugins(ctx, p.Active) }, payloads)
		return unit.Conclusion{}
	}}
}

func TestADamagedPluginIsPutBackAndAWorkingOneStays(t *testing.T) {
	theirs := []byte("#!/bin/sh\necho '{\"supportedVersions\":[\"1.0.0\"]}'\n")
	for how, c := range map[string]struct {
		change func(path string) error
		stays  bool
	}{
		"deleted":               {os.Remove, false},
		"cut short":             {func(path string) error { return os.Truncate(path, 10) }, false},
		"chmod":                 {func(path string) error { return os.Chmod(path, disk.Private) }, false},
		"replaced with rubbish": {func(path string) error { return disk.Write(path, []byte("rubbish"), disk.Executable) }, false},
		"replaced with theirs":  {func(path string) error { return disk.Write(path, theirs, disk.Executable) }, true},
		"copied over by theirs": {func(path string) error { return os.WriteFile(path, theirs, 0) }, true},
	} {
		t.Run(how, func(t *testing.T) {
			m := unittest.NewModel(t)
			files := jujutest.ParseCharm(t, "name: app\nresources: {payload: {type: file, filename: payload.tar.zst}}\n", "", "")
			u := m.Deploy("app", layout.Worker, files, pluginsCharm).AddUnit()
			m.Settle()
			plugin, packed := u.Paths.Host(podnet.PluginFolder, "bridge"), u.Paths.State("payloads/current/cni/bridge")
			ours, err := os.ReadFile(plugin)
			if err := errors.Join(err, c.change(plugin)); err != nil {
				t.Fatal(err)
			}
			u.Wake()
			u.WantStatus(juju.Active, "")
			u.WantSettled()
			want := ours
			if c.stays {
				want = theirs
			}
			if !disk.Holds(plugin, want, disk.Executable) || !disk.Holds(packed, ours, disk.Executable) {
				got, _ := os.ReadFile(plugin)
				t.Errorf("the plugin is %q, or the payload's is damaged", got)
			}
		})
	}
}
