package main

import (
	"context"
	"errors"
	"path/filepath"

	"leadline/lib/base/disk"
)

const (
	// With MongoDB 4.2, each of Juju's events waits for up to 10 s.
	mongoVersion  = "5.0"
	linterVersion = "2.12.2"
	// SeaweedFS is the S3 store to which the scenarios copy snapshots.
	seaweedVersion = "4.18"
)

// linkTools fills dir with links to what the lab runs.
func linkTools(ctx context.Context, dir string, arch architecture, kubernetesVersion string) error {
	mongo, err := condaSet{name: "mongodb", version: mongoVersion, packages: []string{"mongodb"}}.provide(ctx, arch)
	if err != nil {
		return err
	}
	juju, err := pinned(ctx, "juju", arch)
	if err != nil {
		return err
	}
	return errors.Join(
		disk.Link(filepath.Join(dir, "mongo"), filepath.Dir(mongo.bin)),
		linkKubectl(ctx, dir, arch, kubernetesVersion),
		linkPrograms(dir, juju, "juju", "jujuc", "jujud"),
	)
}

func linkKubectl(ctx context.Context, dir string, arch architecture, version string) error {
	kubernetes, err := condaKubernetes(ctx, version, arch)
	if err != nil {
		return err
	}
	return linkPrograms(dir, kubernetes, "kubectl")
}

func linkConda(ctx context.Context, dir string, arch architecture, name, version, program string) error {
	provided, err := condaSet{name: name, version: version, packages: []string{name}, standalone: true}.provide(ctx, arch)
	if err != nil {
		return err
	}
	return linkPrograms(dir, provided, program)
}

func linkPrograms(dir string, from component, names ...string) error {
	for _, name := range names {
		if err := disk.Link(filepath.Join(dir, "bin", name), from.program(name)); err != nil {
			return err
		}
	}
	return nil
}
