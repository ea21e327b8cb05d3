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
	stage, links := t.TempDir(), map[string]string{}
	must(t, release{source: "../..", charms: "built", payloads: "built", version: "v1", arch: archNamed(t, "arm64")}.layBundles(stage, links))
	var text []byte
	for _, name := range []string{"kubernetes-ha.yaml", "overlays/cloud.yaml"} {
		bundle, err := os.ReadFile(filepath.Join(stage, "bundles", name))
		must(t, err)
		text = append(text, bundle...)
	}
	for _, part := range []string{
		"payload: ../payloads/worker-v1-arm64.tar.zst", "charm: ../../charms/leadline-cloud-integrator-v1-arm64.charm",
		"G arch=arm64", "# Adds the cloud integrator",
	} {
		if !strings.Contains(string(text), part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
	if strings.Contains(string(text), "charms/.-") {
		t.Errorf("an application that an overlay only adds to was given a charm:\n%s", text)
	}
	if strings.Contains(string(text), "build/") || links["payloads/etcd-v1-arm64.tar.zst"] != "built/etcd-arm64.tar.zst" {
		t.Errorf("it links %v, and writes:\n%s", links, text)
	}
}
