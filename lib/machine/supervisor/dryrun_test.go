package supervisor

import (
	"path/filepath"
	"testing"

	"leadline/lib/base/disk"
	"leadline/lib/base/options"
)

func TestObjectionIsWhatADryRunSays(t *testing.T) {
	const lenient = `echo 'I0102 10:00:00.000000 1 codec.go:9] "Using lenient decoding" err="strict decoding error: unknown field \"ours\", unknown field \"a.list[0].b\""'`
	live := filepath.Join(t.TempDir(), "config.json")
	for _, c := range []struct {
		script string
		how    DryRun
		want   string
	}{
		{`test "$2" = --version || { echo "Error: $2"; exit 1; }`, DryRun{}, ""},
		{`echo "Error: unknown flag: $2"; echo Usage; exit 1`, DryRun{Args: []string{"--check"}}, "unknown flag: --check"},
		{`echo "Error: $(cat "${1#*=}")"; exit 1`, DryRun{}, "the new content"},
		{`echo "Error: cannot open ` + Nowhere + `"; exit 1`, DryRun{}, ""},
		{`echo 'Error: failed to validate kubelet configuration, error: too many, path: &TypeMeta{}'; exit 1`, DryRun{}, "too many"},
		{lenient, DryRun{Extra: options.Document(`{"maxPods":1}`)}, ""},
		{lenient, DryRun{Extra: options.Document(`{"a":{"list":[{"b":1}]}}`)}, `unknown field "a.list[0].b"`},
	} {
		process := Process{Command: []string{"/bin/sh", "-c", c.script, "sh", "--config=" + live}}
		if got := (Pebble{}).Objection(t.Context(), process, []File{{Path: live, Content: "the new content"}}, c.how); got != c.want {
			t.Errorf("%s: got %q, want %q", c.script, got, c.want)
		}
	}
	if disk.Exists(live) {
		t.Error("a dry run wrote the program's own file")
	}
}
