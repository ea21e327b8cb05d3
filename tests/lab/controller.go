package lab

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing/fstest"
	"time"

	"leadline/lib/base/disk"
)

// offlineModel keeps Juju from looking for public hosts.
const offlineModel = `enable-os-refresh-update: false
enable-os-upgrade: false
disable-telemetry: true
charmhub-url: http://127.0.0.1:1/
`

// controllerDiskLimit is twice what a controller takes that holds one build's charms and payloads.
const controllerDiskLimit = 5 << 30

// bloated reports whether the controller has outgrown its limit. Its database keeps charms and resources of models
// that were destroyed by force, and MongoDB never shrinks a file: only a new controller gives the room back.
func (m *machine) bloated() bool {
	var size int64
	_ = filepath.WalkDir(m.path("upper"), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil { // Files come and go while it runs.
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size > controllerDiskLimit
}

// startController brings up the switch and the controller from nothing.
func (l *Lab) startController(ctx context.Context, s *state, image string) error {
	l.say("Starting the Juju controller; this takes a minute or two")
	// With these two folders missing, the client would fetch clouds and agents from the internet.
	for _, dir := range []string{l.jujuData(), l.path("bootstrap", "metadata", "tools")} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	charm, err := controllerCharm()
	if err != nil {
		return err
	}
	err = errors.Join(
		disk.Write(l.path("bootstrap", "controller.charm"), charm, disk.Public),
		disk.Write(l.path("bootstrap", "model.yaml"), []byte(offlineModel), disk.Public),
		l.installWrappers(),
		run(ctx, "", "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", l.path("ssh-key")),
		startSwitch(ctx),
	)
	if err != nil {
		return err
	}
	if _, err := l.create(ctx, s, Privileged, Controller); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
	defer cancel()
	// The client must pass for Ubuntu too, or it will not upload its own agent.
	cmd := l.Command(ctx, "unshare", "--mount", "sh", "-c", `mount --bind "$0" /etc/os-release && exec "$@"`,
		filepath.Join(image, "etc", "os-release"),
		"juju", "bootstrap", "manual/root@"+Controller.address().String(), "lab",
		"--metadata-source", l.path("bootstrap", "metadata"), "--controller-charm-path", "./controller.charm",
		"--config", "model.yaml", "--model-default", "model.yaml", "--config", "mongo-memory-profile=low")
	cmd.Dir = l.path("bootstrap")
	if _, err := output(cmd); err != nil {
		return fmt.Errorf("cannot bootstrap Juju: %w", err)
	}
	s.Bootstrapped = true
	return l.save(s)
}

// controllerCharm stands in for the one that bootstrap would download. It does nothing.
func controllerCharm() ([]byte, error) {
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text), Mode: disk.Executable} }
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	err := archive.AddFS(fstest.MapFS{
		"metadata.yaml": file("name: juju-controller\nsummary: placeholder\ndescription: placeholder\n"),
		"manifest.yaml": file("bases:\n- {name: ubuntu, channel: \"22.04\", architectures: [amd64, arm64]}\n"),
		"config.yaml":   file("options:\n  is-juju: {type: boolean}\n  controller-url: {type: string}\n  identity-provider-url: {type: string}\n"),
		"dispatch":      file("#!/bin/sh\n"),
	})
	err = errors.Join(err, archive.Close())
	return buffer.Bytes(), err
}
