package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/juju/charm/v12"
	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/release/payload"
)

const dispatchPath = "dispatch"

// charmSpec is what one charm archive is made of.
type charmSpec struct {
	name string
	// source is the folder of what Juju reads, and of the charm's Go package.
	source string
	// programs holds Leadline's compiled programs, laid out like their packages.
	programs string
	version  string
	arch     architecture
}

func (s charmSpec) dispatch() string { return filepath.Join(s.programs, "cmd", "dispatch") }
func (s charmSpec) program() string  { return filepath.Join(s.programs, "hooks", s.name) }

func packCharm(ctx context.Context, s charmSpec, path string) error {
	in := inputs{words: []string{s.version, s.arch.name}, paths: []string{s.dispatch(), s.program(), s.source}}
	if err := refresh(path, in, func(out *os.File) error { return s.write(ctx, out) }); err != nil {
		return fmt.Errorf("cannot pack %s: %w", s.source, err)
	}
	return nil
}

func (s charmSpec) write(ctx context.Context, out *os.File) error {
	stage, err := os.MkdirTemp("", "leadline-pack-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stage)
	if err := os.CopyFS(stage, os.DirFS(s.source)); err != nil {
		return err
	}
	// The charm carries its code compiled.
	code, _ := filepath.Glob(filepath.Join(stage, "*.go"))
	for _, file := range code {
		if err := os.Remove(file); err != nil {
			return err
		}
	}
	var group errgroup.Group
	group.Go(func() error { return s.stageDescription(ctx, stage) })
	group.Go(func() error { return s.stagePrograms(stage) })
	if err := group.Wait(); err != nil {
		return err
	}
	dir, err := charm.ReadCharmDir(stage)
	if err != nil {
		return err
	}
	if err := s.validate(dir); err != nil {
		return err
	}
	return dir.ArchiveTo(out)
}

func (s charmSpec) stageDescription(ctx context.Context, stage string) error {
	manifest, err := s.manifest()
	if err != nil {
		return err
	}
	licenses, err := licenseTexts(ctx, s.dispatch(), s.program())
	for name, content := range map[string][]byte{"manifest.yaml": manifest, "version": []byte(s.version), "licenses.txt": licenses} {
		err = cmp.Or(err, os.WriteFile(filepath.Join(stage, name), content, disk.Public))
	}
	return err
}

func (s charmSpec) stagePrograms(stage string) error {
	for _, name := range []string{dispatchPath, layout.PackedProgram} {
		if disk.Exists(filepath.Join(stage, name)) {
			return fmt.Errorf("%s is made by the build: remove it from the charm's folder", name)
		}
	}
	dispatch, err := s.arch.read(s.dispatch())
	if err != nil {
		return err
	}
	program, err := s.arch.read(s.program())
	if err != nil {
		return err
	}
	if program, err = disk.Compress(program); err != nil {
		return err
	}
	return errors.Join(
		disk.Write(filepath.Join(stage, dispatchPath), dispatch, disk.Executable),
		disk.Write(filepath.Join(stage, layout.PackedProgram), program, disk.Public))
}

// manifest lists the charm's own bases, or else the usual ones, for the one
// architecture that its programs run on.
func (s charmSpec) manifest() ([]byte, error) {
	type base struct {
		Name          string   `yaml:"name"`
		Channel       string   `yaml:"channel"`
		Architectures []string `yaml:"architectures"`
	}
	manifest := struct {
		Bases []base `yaml:"bases"`
	}{[]base{{Name: "ubuntu", Channel: "22.04"}, {Name: "ubuntu", Channel: "24.04"}}}
	own, err := os.ReadFile(filepath.Join(s.source, "manifest.yaml"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := yaml.Unmarshal(own, &manifest); err != nil {
		return nil, fmt.Errorf("manifest.yaml: %w", err)
	}
	for i := range manifest.Bases {
		manifest.Bases[i].Architectures = []string{s.arch.name}
	}
	return yaml.Marshal(manifest)
}

// validate applies Juju's rules, and then those that tie a charm to its payload.
func (s charmSpec) validate(staged charm.Charm) error {
	if err := errors.Join(charm.CheckMeta(staged), staged.Manifest().Validate()); err != nil {
		return err
	}
	meta := staged.Meta()
	if want := charmPrefix + s.name; meta.Name != want {
		return fmt.Errorf("metadata.yaml names the charm %q, not %q", meta.Name, want)
	}
	if resource, ok := meta.Resources[payload.Resource]; ok && resource.Path != payload.Filename {
		return fmt.Errorf("metadata.yaml gives the payload the filename %q, not %q", resource.Path, payload.Filename)
	}
	return nil
}
