package main

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"leadline/lib/base/disk"
)

func TestCacheFillsOnceForBuildsThatRace(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	var fills atomic.Int32
	var builds sync.WaitGroup
	for range 4 {
		builds.Go(func() {
			dir, err := cached("etcd", func(dir string) error {
				fills.Add(1)
				return disk.Write(filepath.Join(dir, "etcd"), nil, disk.Public)
			})
			if err != nil || !disk.Exists(filepath.Join(dir, "etcd")) {
				t.Errorf("%s is not filled: %v", dir, err)
			}
		})
	}
	builds.Wait()
	if fills.Load() != 1 {
		t.Errorf("filled %d times", fills.Load())
	}
}

func TestCacheForgetsAnInterruptedBuild(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	_, err := cached("etcd", func(dir string) error {
		writeFiles(t, dir, map[string]string{"half": ""})
		return errors.New("interrupted")
	})
	wantError(t, err, "interrupted")
	dir, err := cached("etcd", func(dir string) error { return disk.Write(filepath.Join(dir, "whole"), nil, disk.Public) })
	if err != nil || disk.Exists(filepath.Join(dir, "half")) || !disk.Exists(filepath.Join(dir, "whole")) {
		t.Errorf("%s was not filled afresh: %v", dir, err)
	}
}

func TestRefreshWritesOnlyAfterAChange(t *testing.T) {
	source, out := writeFiles(t, t.TempDir(), map[string]string{"a": "1"}), filepath.Join(t.TempDir(), "new", "out")
	in := inputs{words: []string{"v1"}, paths: []string{source}}
	for _, step := range []struct {
		name   string
		change func()
		writes bool
	}{
		{"first time", func() {}, true},
		{"no change", func() {}, false},
		{"source touched", func() { must(t, os.Chtimes(filepath.Join(source, "a"), time.Time{}, time.Unix(1, 0))) }, false},
		{"source edited", func() { writeFiles(t, source, map[string]string{"a": "2"}) }, true},
		{"source renamed", func() { must(t, os.Rename(filepath.Join(source, "a"), filepath.Join(source, "b"))) }, true},
		{"new version", func() { in.words = []string{"v2"} }, true},
		{"output cut", func() { must(t, os.Truncate(out, 1)) }, true},
		{"output deleted", func() { must(t, os.Remove(out)) }, true},
	} {
		step.change()
		wrote := false
		must(t, refresh(out, in, func(file *os.File) error {
			wrote = true
			_, err := file.WriteString("output")
			return err
		}))
		if wrote != step.writes {
			t.Errorf("%s: wrote is %t", step.name, wrote)
		}
	}

	for range 2 {
		wantError(t, refresh(out, inputs{}, func(*os.File) error { return errors.New("broken") }), "broken")
	}
	if !disk.Holds(out, []byte("output"), disk.Public) {
		t.Error("a failed build changed the last good output")
	}
}
