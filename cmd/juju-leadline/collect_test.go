package main

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"leadline/lib/base/disk"
)

func filesIn(t *testing.T, dir string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "*"))
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// unpack returns an archive's files, by their names below its one folder.
func unpack(t *testing.T, path string) map[string]string {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	plain, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for entries := tar.NewReader(plain); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		content, readErr := io.ReadAll(entries)
		if err := errors.Join(err, readErr); err != nil {
			t.Fatal(err)
		}
		_, name, _ := strings.Cut(header.Name, "/")
		files[name] = string(content)
	}
}

func TestCollectTakesWhatItCanAndNoSecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const chatter = `started with password="hunter2" on port 80`
		dir := t.TempDir()
		got := controller{{name: "k8s", workers: 2, silent: "worker/1", chatter: chatter, cause: always(noTraffic().WithDetail(chatter))}}.
			run(t, dir, "collect")
		got.expect(t, 0, "Reading model home:admin/k8s", "WARNING machines/2/journal.txt", "Wrote leadline-k8s-20000101-000000.tar.gz")
		if got.took != answerLimit {
			t.Errorf("one silent machine cost %s", got.took)
		}

		files := unpack(t, filesIn(t, dir)[0])
		want := []string{
			"debug-log.txt", "machines/0/host.txt", "machines/0/journal.txt", "machines/1/host.txt", "machines/1/journal.txt",
			"matrix.json", "status.json", "summary.txt", "units/master-0/flags.txt", "units/master-0/settings.kubelet.txt",
			"units/worker-0/flags.txt", "units/worker-0/settings.kubelet.txt", "why.json",
		}
		if diff := cmp.Diff(want, slices.Sorted(maps.Keys(files))); diff != "" {
			t.Errorf("files (-want +got):\n%s", diff)
		}
		for name, content := range files {
			if strings.Contains(content, "hunter2") || strings.HasSuffix(name, ".json") && !json.Valid([]byte(content)) {
				t.Errorf("%s holds:\n%s", name, content)
			}
		}
		for name, text := range map[string]string{
			"summary.txt": "Not in this archive:\n  worker/1: no answer", "why.json": "no-traffic", "machines/1/journal.txt": "password=[redacted] on port 80",
		} {
			if !strings.Contains(files[name], text) {
				t.Errorf("%s lacks %q:\n%s", name, text, files[name])
			}
		}
	})
}

func TestCollectReplacesNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "old.tar.gz")
	if err := os.WriteFile(path, []byte("old"), disk.Private); err != nil {
		t.Fatal(err)
	}
	sampleModels().run(t, dir, "collect -o old.tar.gz").expect(t, 1, "old.tar.gz exists already")
	sampleModels().run(t, dir, "collect -o absent/new.tar.gz").expect(t, 1, "no such file or directory")
	if !disk.Holds(path, []byte("old"), disk.Private) {
		t.Error("the old file has changed")
	}
}
