package containerd

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
)

// storedWith returns a machine on which a snapshotter has stored an image.
func storedWith(t *testing.T, snapshotter string) layout.Paths {
	t.Helper()
	paths := layout.Paths{Root: t.TempDir(), Role: layout.Worker}
	if err := disk.Write(paths.Host(Root, "io.containerd.snapshotter.v1."+snapshotter, "metadata.db"), nil, disk.Private); err != nil {
		t.Fatal(err)
	}
	return paths
}

func TestCallsToCtr(t *testing.T) {
	load := func(ctx context.Context, c Client) error {
		_, err := c.Load(ctx, []agentapi.Image{{Ref: "a", File: "a.tar", SHA256: "1"}, {Ref: "b", File: "b.tar", SHA256: "2"}})
		return err
	}
	end := func(ctx context.Context, c Client) error { return c.EndContainers(ctx) }
	const check = `images check --snapshotter=overlayfs --quiet name=="a",labels."leadline.local/sum"=="1" name=="b",labels."leadline.local/sum"=="2"`
	const importB = "images import --snapshotter=overlayfs --local --label io.cri-containerd.pinned=pinned --label leadline.local/sum=2 b.tar"
	for name, c := range map[string]struct {
		call           func(context.Context, Client) error
		ctr, last, err string
	}{
		"all images are there":          {load, "echo a b", check, "<nil>"},
		"a damaged one fails the check": {load, "echo a; [ $2 != check ]", importB, "<nil>"},
		"an import fails":               {load, `echo a; printf 'a log\nctr: no space\n' >&2; exit 1`, importB, "no space (exit status 1)"},
		"no container runs":             {end, "", "tasks list --quiet", "<nil>"},
		"two do":                        {end, "echo x; echo y", "tasks delete --force x y", "<nil>"},
	} {
		paths := storedWith(t, Overlayfs)
		script := fmt.Sprintf("#!/bin/sh\nshift 4\necho \"$*\" >%q\n%s\n", paths.Host("last"), c.ctr)
		if err := disk.Write(paths.Program("ctr"), []byte(script), disk.Executable); err != nil {
			t.Fatal(err)
		}
		err := c.call(t.Context(), Client{Paths: paths})
		if last, _ := os.ReadFile(paths.Host("last")); strings.TrimSpace(string(last)) != c.last || fmt.Sprint(err) != c.err {
			t.Errorf("%s: the last call is %q (%v), want %q (%s)", name, last, err, c.last, c.err)
		}
	}
}

func TestANodeKeepsTheSnapshotterThatHasItsImages(t *testing.T) {
	for _, used := range []string{Native, Overlayfs} {
		if got := (Client{Paths: storedWith(t, used)}).Snapshotter(); got != used {
			t.Errorf("got %s, want %s", got, used)
		}
	}
}
