package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"leadline/lib/base/disk"
	"leadline/lib/release/payload"
)

// imageSpec is a container image that holds one static program, at /NAME.
type imageSpec struct {
	name    string
	program string
	// tag is empty for a program with no version: its content then names it.
	tag string
	// registry is empty for one of the payload's.
	registry string
}

// packExample saves the smoke test's program as an image of a user's own.
func packExample(program string, arch architecture, path string) error {
	spec := imageSpec{registry: "example.test", name: "hello", tag: "1", program: program}
	return refresh(path, inputs{paths: []string{program}}, func(out *os.File) error {
		_, err := spec.write(out.Name(), arch)
		return err
	})
}

// packImage saves the program of a pin as an image that is part of no payload.
func packImage(ctx context.Context, name string, arch architecture, path string) error {
	built, err := pinned(ctx, name, arch)
	if err != nil {
		return err
	}
	spec := imageSpec{name: name, program: built.program(name), tag: built.version}
	return refresh(path, inputs{words: []string{spec.program}}, func(out *os.File) error {
		_, err := spec.write(out.Name(), arch)
		return err
	})
}

// write saves the image as a tar file and returns its reference.
func (s imageSpec) write(path string, arch architecture) (string, error) {
	image, err := s.assemble(arch)
	if err != nil {
		return "", fmt.Errorf("cannot assemble the %s image: %w", s.name, err)
	}
	id, err := image.ConfigName()
	if err != nil {
		return "", err
	}
	ref, err := name.NewTag(fmt.Sprintf("%s/%s:%s", cmp.Or(s.registry, payload.Registry), s.name, cmp.Or(s.tag, id.Hex[:12])), name.StrictValidation)
	if err != nil {
		return "", err
	}
	return ref.String(), tarball.WriteToFile(path, ref, image)
}

func (s imageSpec) assemble(arch architecture) (v1.Image, error) {
	program, err := arch.read(s.program)
	if err != nil {
		return nil, err
	}
	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	if err := errors.Join(addToTar(files, s.name, program, disk.Executable), files.Close()); err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: arch.name,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Entrypoint: []string{"/" + s.name}, Env: []string{"PATH=/"}, User: fmt.Sprintf("%d:%[1]d", payload.ImageUser)},
	})
	if err != nil {
		return nil, err
	}
	// The payload is compressed as a whole, and a plain layer imports faster.
	return mutate.AppendLayers(base, static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer))
}
