package podnet

import (
	"fmt"
	"strings"
	"testing"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
)

func TestTheFirstConfigurationByNameIsInEffect(t *testing.T) {
	const list = `{"name":"list","cniVersion":"1.0.0","plugins":[{"type":"bridge"}]}`
	const single = `{"name":"single","cniVersion":"1.0.0","type":"multus"}`
	type files = map[string]string
	for want, folder := range map[string]files{
		"holds no configuration": {},
		"list bridge":            {"00-notes.txt": "", "10-a.conflist": list, "20-b.conf": single},
		"single multus":          {"00-b.conf": single, "10-a.conflist": list},
		"00-b.json: ":            {"00-b.json": "{", "10-a.conflist": list},
		"10-a.conflist: ":        {"10-a.conflist": "{"},
	} {
		paths := layout.Paths{Root: t.TempDir()}
		for name, text := range folder {
			if err := disk.Write(paths.Host(ConfigFolder, name), []byte(text), disk.Public); err != nil {
				t.Fatal(err)
			}
		}
		network, err := InEffect(paths)
		got := fmt.Sprint(err)
		if err == nil {
			got = network.Name + " " + network.Plugins[0].Network.Type
		}
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
