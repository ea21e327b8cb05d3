package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"leadline/lib/base/disk"
)

const (
	// With MongoDB 4.2, each of Juju's events waits for up to 10 s.
	mongoVersion = "5.0"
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
	kubernetes, err := releasedKubernetes(ctx, version, arch)
	if err != nil {
		return err
	}
	return linkPrograms(dir, kubernetes, "kubectl")
}

// linkConformance links Kubernetes' own tests, their runner, and the programs of their images.
func linkConformance(ctx context.Context, dir string, arch architecture, version string) error {
	p, found, err := kubernetesPin(version)
	if err != nil {
		return err
	}
	if !found {
		return fmt.Errorf("cannot build the tests of Kubernetes %s: pins/ has no such series", version)
	}
	p.name, p.suite = "conformance", "k8s.io/kubernetes/test/e2e"
	p.packages = []string{"github.com/onsi/ginkgo/v2/ginkgo", "k8s.io/kubernetes/test/images/agnhost", "k8s.io/kubernetes/test/images/nonewprivs"}
	tests, err := p.provide(ctx, arch)
	if err != nil {
		return err
	}
	etcd, err := pinned(ctx, "etcd", arch)
	if err != nil {
		return err
	}
	sample, err := pinned(ctx, "sample-apiserver", arch)
	if err != nil {
		return err
	}
	source, err := download(ctx, p.source(), p.module)
	if err != nil {
		return err
	}
	return errors.Join(
		linkPrograms(dir, tests, "e2e.test", "ginkgo", "agnhost", "nonewprivs"),
		linkPrograms(dir, sample, "sample-apiserver"),
		linkPrograms(dir, etcd, "etcd"),
		linkKubectl(ctx, dir, arch, version),
		disk.Link(filepath.Join(dir, "images"), filepath.Join(source.Dir, "test", "images")),
	)
}

// linkPin links the program that has the name of its pin.
func linkPin(ctx context.Context, dir string, arch architecture, name string) error {
	built, err := pinned(ctx, name, arch)
	if err != nil {
		return err
	}
	return linkPrograms(dir, built, name)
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
