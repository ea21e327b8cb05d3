package main

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/juju/charm/v12"
	"github.com/klauspost/compress/zstd"
)

const testMetadata = `name: leadline-etcd
summary: etcd
description: etcd
provides: {db: {interface: etcd}}
resources: {payload: {type: file, filename: payload.tar.zst}}
`

// testCharm returns a charm of testMetadata and the given files.
func testCharm(t *testing.T, program string, files map[string]string) charmSpec {
	t.Helper()
	source := map[string]string{"metadata.yaml": testMetadata, "config.yaml": "options: {port: {type: int}}"}
	maps.Copy(source, files)
	return charmSpec{
		name: "etcd", version: "v1-dirty", arch: archNamed(t, runtime.GOARCH),
		source:   writeFiles(t, t.TempDir(), source),
		programs: writeFiles(t, t.TempDir(), map[string]string{"cmd/dispatch": program, "hooks/etcd": program + "hook"}),
	}
}

func TestPackCharm(t *testing.T) {
	program := goProgram(t)
	for wantBases, files := range map[string]map[string]string{
		"22.04 24.04": nil,
		"26.04":       {"manifest.yaml": "\ufeffbases:\r\n- {name: ubuntu, channel: '26.04', architectures: [amd64, arm64]}\r\n"},
	} {
		path := filepath.Join(t.TempDir(), "etcd.charm")
		must(t, packCharm(t.Context(), testCharm(t, program, files), path))
		packed, err := charm.ReadCharmArchive(path)
		must(t, err)
		var bases []string
		for _, base := range packed.Manifest().Bases {
			bases = append(bases, base.Channel.Track)
			if got := strings.Join(base.Architectures, " "); got != runtime.GOARCH {
				t.Errorf("%s is offered for %s", base.Channel, got)
			}
		}
		if strings.Join(bases, " ") != wantBases || packed.Version() != "v1-dirty" {
			t.Errorf("got bases %v and version %q, want %s", bases, packed.Version(), wantBases)
		}

		archive, err := zip.OpenReader(path)
		must(t, err)
		defer archive.Close()
		dispatch, err := fs.ReadFile(archive, "dispatch")
		must(t, err)
		if info, err := fs.Stat(archive, "dispatch"); err != nil || info.Mode() != 0o755 || string(dispatch) != program {
			t.Errorf("dispatch is not the program: %v, %v", info, err)
		}
		hook, err := fs.ReadFile(archive, "bin/leadline.zst")
		must(t, err)
		if hook, err = zstd.DecodeTo(nil, hook); string(hook) != program+"hook" {
			t.Errorf("the charm's program is not packed: %v", err)
		}
		if texts, err := fs.ReadFile(archive, "licenses.txt"); err != nil || !strings.Contains(string(texts), "The Go Authors") {
			t.Errorf("Go's licence is missing: %v", err)
		}
	}
}

func TestPackCharmRefuses(t *testing.T) {
	program := goProgram(t)
	for says, files := range map[string]map[string]string{
		"config.yaml":                {"config.yaml": "options: {port: {type: integer}}"},
		"bad action name":            {"actions.yaml": "Bad Name: {}"},
		"manifest.yaml":              {"manifest.yaml": "bases: ["},
		`names the charm "etcd"`:     {"metadata.yaml": strings.Replace(testMetadata, "leadline-", "", 1)},
		`the filename "payload.tgz"`: {"metadata.yaml": strings.Replace(testMetadata, "tar.zst", "tgz", 1)},
		"dispatch is made by":        {"dispatch": "#!/bin/sh"},
	} {
		path := filepath.Join(t.TempDir(), "etcd.charm")
		wantError(t, packCharm(t.Context(), testCharm(t, program, files), path), says)
		if identity(path) != "" {
			t.Errorf("%s: a bad charm was written", says)
		}
	}
}

func TestCheckBundles(t *testing.T) {
	top := writeFiles(t, t.TempDir(), map[string]string{"etcd.tar.zst": ""})
	must(t, packCharm(t.Context(), testCharm(t, goProgram(t), nil), filepath.Join(top, "etcd.charm")))
	const bundle = "applications:\n  etcd:\n    charm: ../etcd.charm\n    %s\n"
	for _, test := range []struct{ line, overlay, says string }{
		{line: "resources: {payload: ../etcd.tar.zst}", overlay: "applications: {etcd: {options: {port: 1}}}"},
		{line: "options: {prot: 1}", says: `"prot" not found`},
		{line: "options: {port: high}", says: "expected int"},
		{line: "num-units: 1", says: "num-units"},
		{line: "resources: {image: ../etcd.tar.zst}", says: `no resource named "image"`},
		{line: "resources: {payload: ../etcd.charm}", says: "needs a .zst file"},
		{line: "resources: {payload: ../absent.tar.zst}", says: "does not exist"},
		{overlay: "relations: [[etcd, absent]]", says: "extra.yaml over"},
		{overlay: "applications: {cloud: {charm: ../../cloud.charm}}", says: "charm of cloud"},
	} {
		dir, err := os.MkdirTemp(top, "bundles")
		must(t, err)
		files := map[string]string{"core.yaml": fmt.Sprintf(bundle, test.line)}
		if test.overlay != "" {
			files["overlays/extra.yaml"] = test.overlay
		}
		if err := checkBundles(writeFiles(t, dir, files)); test.says == "" {
			must(t, err)
		} else {
			wantError(t, err, test.says)
		}
	}
	wantError(t, checkBundles(t.TempDir()), "holds no bundle")
}
