package supervisor

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/canonical/pebble/client"
	"github.com/canonical/x-go/strutil/shlex"
	"go.yaml.in/yaml/v3"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
)

func TestLastError(t *testing.T) {
	for log, want := range map[string]string{
		"":                            "",
		"starting\n  out of ideas \n": "out of ideas",
		"Error: unknown flag: --x\nUsage:\n  kubelet [flags]":                                                 "unknown flag: --x",
		"flag provided but not defined: -x\nUsage:\n  etcd [flags]":                                           "flag provided but not defined: -x",
		`E0102 03:04:05.6 1 a.go:1] "No ipset" err="executable file not found in $PATH"`:                      `"No ipset" err="executable file not found in $PATH"`,
		`E0102 03:04:05.678901    4242 run.go:72] "command failed" err="no \"cgroup\" driver"`:                `no "cgroup" driver`,
		"E0102 03:04:05.6 1 a.go:1] first\nF0102 03:04:05.7 1 a.go:2] second\nI0102 03:04:05.8 1 a.go:3] bye": "second",
		`{"level":"fatal","msg":"discovery failed","error":"address in use"}`:                                 "discovery failed: address in use",
		`{"level":"panic","msg":"no WAL"}` + "\ngoroutine 1 [running]:":                                       "no WAL",
		`time="2026-01-02" level=fatal msg="failed" error="no snapshotter"`:                                   "no snapshotter",
		"panic: nil map\n\ngoroutine 1 [running]:\nmain.main()":                                               "panic: nil map",
	} {
		if got := lastError(strings.Split(log, "\n")); got != want {
			t.Errorf("%q: got %q, want %q", log, got, want)
		}
	}
}

func TestAnErrorOfAnEarlierRunExplainsNoCrash(t *testing.T) {
	t.Chdir(t.TempDir()) // A socket's path has room for only about a hundred bytes.
	p := Pebble{Paths: layout.Paths{Root: "."}}
	socket := p.Paths.Pebble(".pebble.socket")
	if err := os.MkdirAll(filepath.Dir(socket), 0o700); err != nil {
		t.Fatal(err)
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{ReadHeaderTimeout: time.Minute}}
	server.Config.Handler = http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		for _, entry := range []client.LogEntry{
			{Time: time.Now().Add(-time.Hour), Message: "Error: mended long ago"}, {Time: time.Now(), Message: "out of memory"},
		} {
			_ = json.NewEncoder(reply).Encode(entry)
		}
	})
	server.Start()
	defer server.Close()
	if got := p.LastError(t.Context(), "kubelet"); got != "out of memory" {
		t.Errorf("got %q", got)
	}
}

func FuzzLastError(f *testing.F) {
	f.Add("E0102 03:04:05.6 1 a.go:1] x err=\"a\\\"b\"\n{\"msg\":\"m\"}")
	f.Fuzz(func(t *testing.T, log string) {
		if got := lastError(strings.Split(log, "\n")); strings.TrimSpace(log) == "" && got != "" {
			t.Errorf("an empty log says %q", got)
		}
	})
}

// Pebble reads a layer as YAML, and splits its command with shlex.
func FuzzQuote(f *testing.F) {
	for _, word := range []string{"", "a b", "it's", `"$HOME" \ %s <x; #y`, "`id`", "line\nbreak\t", "a: [b", "é😀"} {
		f.Add(word)
	}
	f.Fuzz(func(t *testing.T, word string) {
		want := []string{"/bin/program", "--flag=" + strings.ToValidUTF8(word, string(utf8.RuneError)), "--next"}
		var read layerService
		data, err := yaml.Marshal(layerService{Command: quote(want)})
		if err != nil || yaml.Unmarshal(data, &read) != nil {
			t.Fatalf("%q does not survive YAML: %v", data, err)
		}
		if got, err := shlex.Split(read.Command); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q (%v), want %q", got, err, want)
		}
	})
}

func TestEachProcessKeepsItsOwnLayerFile(t *testing.T) {
	p := Pebble{Paths: layout.Paths{Root: t.TempDir()}}
	for _, step := range [][2]string{{"etcd-agent", "001-etcd-agent.yaml"}, {"etcd", "002-etcd.yaml"}, {"agent", "003-agent.yaml"}, {"etcd", "002-etcd.yaml"}} {
		path := p.layerFile(step[0])
		if err := disk.Write(path, nil, disk.Private); err != nil || filepath.Base(path) != step[1] {
			t.Errorf("got %s (%v), want %s", path, err, step[1])
		}
	}
}

func TestHealth(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	server := httptest.NewServer(mux)
	defer server.Close()
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() { _ = server.Config.Serve(listener) }()
	for health, want := range map[Health]bool{
		{URL: server.URL + "/healthz"}: true, {URL: server.URL + "/other"}: false, {Socket: socket}: true, {Socket: socket + "x"}: false, {}: false,
	} {
		if got := health.Passes(t.Context()); got != want {
			t.Errorf("%+v: got %t", health, got)
		}
	}
}

func TestLastErrorAbout(t *testing.T) {
	log := []string{
		`E0102 03:04:05.6 1 a.go:1] "Failed to sync" err="iptables-restore: no chain"`,
		"E0102 03:04:05.7 1 a.go:2] lost the watch",
		"I0102 03:04:05.8 1 a.go:3] sync done",
		`E0102 03:04:05.9 1 a.go:4] "Failed to get status for pod" err="it is done"`,
		`E0102 03:04:06.0 1 a.go:5] "failed to read memory cgroup limits for the pod" err="it is done"`,
	}
	for words, want := range map[string]string{"": "lost the watch", "disk sync": "iptables-restore: no chain", "done": ""} {
		if got := lastErrorAbout(log, strings.Fields(words)); got != want {
			t.Errorf("%q: got %q, want %q", words, got, want)
		}
	}
}

func TestAnErrorOfSeveralLinesIsQuotedWhole(t *testing.T) {
	lines := joinValues([]string{`E0101 10:00:00.000000 1 a.go:1] "Failed" err=<` + "\n", "\texit status 2: no such match\n", "\tat line 7\n", ` > pod="a/b"` + "\n"})
	if got := lastErrorAbout(lines, []string{"a/b"}); got != "exit status 2: no such match\nat line 7" {
		t.Errorf("got %q", got)
	}
}
