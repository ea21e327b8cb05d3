package nodeagent

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/repair"
	"leadline/lib/node/containerd"
)

// ctr stands in for containerd's client. It has the image "kept", and logs each import.
const ctr = `#!/bin/sh
cd %q
for last; do :; done
case "$*" in
*" check "*) echo kept; exit 1 ;;
*) echo "$last" >>imports; [ ! -e full ] || { printf 'time=%%s\nctr: no space left on device\n' $$ >&2; exit 1; } ;;
esac
`

func TestImagesAreKeptInContainerd(t *testing.T) {
	// A socket's path must be short.
	root, err := os.MkdirTemp("", "node")
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(err)
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	watch := &imageWatch{paths: layout.Paths{Root: root, Role: layout.Worker}}
	check(disk.Write(watch.paths.Program("ctr"), fmt.Appendf(nil, ctr, root), disk.Executable))
	want := func(when, verdict string) {
		t.Helper()
		watch.keep(t.Context(), []agentapi.Image{{Ref: "kept", File: "kept.tar"}, {Ref: "lost", File: "lost.tar"}})
		if got := watch.loaded.Get(); !strings.HasPrefix(fmt.Sprint(got.Known, got.Causes), verdict) {
			t.Errorf("%s: got %v, want %s", when, got, verdict)
		}
	}

	want("before containerd runs", "false []")
	check(os.MkdirAll(watch.paths.Host(containerd.State), disk.Executable))
	socket, err := new(net.ListenConfig).Listen(t.Context(), "unix", watch.paths.Host(containerd.Socket))
	check(err)
	server := &http.Server{ReadHeaderTimeout: time.Minute}
	defer server.Close()
	go func() { _ = server.Serve(socket) }()
	want("once it runs", "true []")
	log := repair.Log{Paths: watch.paths}
	if got := log.All(); len(got) > 0 {
		t.Errorf("the first import is recorded as %v", got)
	}

	full := filepath.Join(root, "full")
	check(disk.Write(full, nil, disk.Public))
	want("after one failure", "true []")
	want("after two", "true [cannot import the payload's images: no space left on device")
	check(disk.Remove(full))
	want("after the fix", "true []")
	if got := log.All(); len(got) != 1 || got[0].Subject != "lost" {
		t.Errorf("the repairs are %v", got)
	}

	imports, err := os.ReadFile(filepath.Join(root, "imports"))
	check(err)
	if got := slices.Compact(strings.Fields(string(imports))); !slices.Equal(got, []string{"lost.tar"}) {
		t.Errorf("imported %v", got)
	}
}
