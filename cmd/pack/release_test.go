package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnEmptyBundleIsNamed(t *testing.T) {
	r := release{source: writeFiles(t, t.TempDir(), map[string]string{"bundles/new.yaml": "# To come.\n"})}
	wantError(t, r.layBundles(t.TempDir(), nil), "bundles/new.yaml is no bundle: it is empty")
}

func TestReleaseBundlesPointIntoTheRelease(t *testing.T) {
	for payloads, want := range map[string]string{"built": "payload: ../payloads/worker-v1-arm64.tar.zst", "": "num_units"} {
		stage, links := t.TempDir(), map[string]string{}
		must(t, release{source: "../..", charms: "built", payloads: payloads, version: "v1", arch: archNamed(t, "arm64")}.layBundles(stage, links))
		var text []byte
		for _, name := range []string{"kubernetes-ha.yaml", "overlays/cloud.yaml"} {
			bundle, err := os.ReadFile(filepath.Join(stage, "bundles", name))
			must(t, err)
			text = append(text, bundle...)
		}
		for _, part := range []string{want, "charm: ../../charms/leadline-cloud-integrator-v1-arm64.charm", "G arch=arm64", "# Adds the cloud integrator"} {
			if !strings.Contains(string(text), part) {
				t.Errorf("want %q in:\n%s", part, text)
			}
		}
		_, linked := links["payloads/etcd-v1-arm64.tar.zst"]
		if strings.Contains(string(text), "charms/.-") {
			t.Errorf("an application that an overlay only adds to was given a charm:\n%s", text)
		}
		if strings.Contains(string(text), "build/") || linked != (payloads != "") || strings.Contains(string(text), "resources") != linked {
			t.Errorf("with payloads in %q it links %v, and writes:\n%s", payloads, links, text)
		}
	}
}
