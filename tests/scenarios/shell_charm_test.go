//go:build scenario

package scenarios

import (
	"errors"
	"os"
	"path/filepath"

	"leadline/lib/base/disk"
)

// shellCharm returns the folder of a charm that runs this script for every hook.
func (c *cluster) shellCharm(metadata, script string) string {
	c.t.Helper()
	dir := c.t.TempDir()
	c.must(errors.Join(
		os.WriteFile(filepath.Join(dir, "metadata.yaml"), []byte(metadata), disk.Public),
		os.WriteFile(filepath.Join(dir, "manifest.yaml"), []byte(`bases: [{name: ubuntu, channel: "22.04"}]`), disk.Public),
		os.WriteFile(filepath.Join(dir, "dispatch"), []byte("#!/bin/sh -e\n"+script+"\n"), disk.Executable)))
	return dir
}

// metadataOf returns the metadata.yaml of one of Leadline's charms.
func (c *cluster) metadataOf(role string) string {
	c.t.Helper()
	text, err := os.ReadFile(filepath.Join(suite.checkout, "charms", role, "metadata.yaml"))
	c.must(err)
	return string(text)
}
