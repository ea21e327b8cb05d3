package main

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/juju/charm/v12"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"

	"leadline/lib/disk"
	"leadline/lib/layout"
	"leadline/lib/payload"
)

const (
	dispatchPath = "dispatch"
	// deflateLevel comes within 5% of gzip's default size, in a third of its time.
	deflateLevel = 6
)

// charmSpec is what one charm archive is made of.
type charmSpec struct {
	name string
	// source is the folder of what Juju reads.
	source string
	// programs holds Leadline's compiled programs, laid out like their packages.
	programs string
	version  string
	arch     architecture
}

func (s charmSpec) hook() string  { return filepath.Join(s.programs, "hooks", s.name) }
func (s charmSpec) agent() string { return filepath.Join(s.programs, "cmd", "leadline-agent") }

// hasAgent is false for the integrator, which runs no programs to watch over.
func (s charmSpec) hasAgent() bool { return s.name != string(layout.Integrator) }

func (s charmSpec) packedPrograms() []string {
	if s.hasAgent() {
		return []string{s.hook(), s.agent()}
	}
	return []string{s.hook()}
}

func packCharm(ctx context.Context, s charmSpec, path string) error {
	in := inputs{words: []string{s.version, s.arch.name}, paths: append(s.packedPrograms(), s.source)}
	if err := refresh(path, in, func(out *os.File) error { return s.write(ctx, out) }); err != nil {
		return fmt.Errorf("cannot pack %s: %w", s.source, err)
	}
	return nil
}

// write makes three archives side by side and joins them. The charm library
// archives all but the two programs, which would take it several seconds.
func (s charmSpec) write(ctx context.Context, out *os.File) error {
	var described, hook, agent bytes.Buffer
	var group errgroup.Group
	group.Go(func() error { return s.archiveDescription(ctx, &described) })
	group.Go(func() error { return s.archiveHook(&hook) })
	group.Go(func() error { return s.archiveAgent(&agent) })
	if err := group.Wait(); err != nil {
		return err
	}
	if err := joinArchives(out, described.Bytes(), hook.Bytes(), agent.Bytes()); err != nil {
		return err
	}
	packed, err := charm.ReadCharmArchive(out.Name())
	if err != nil {
		return err
	}
	return s.validate(packed)
}

func (s charmSpec) archiveDescription(ctx context.Context, out io.Writer) error {
	stage, err := os.MkdirTemp("", "leadline-pack-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stage)
	if err := os.CopyFS(stage, os.DirFS(s.source)); err != nil {
		return err
	}
	manifest, err := s.manifest()
	if err != nil {
		return err
	}
	licenses, err := licenseTexts(ctx, s.packedPrograms()...)
	if err != nil {
		return err
	}
	for name, content := range map[string][]byte{"manifest.yaml": manifest, "version": []byte(s.version), "licenses.txt": licenses} {
		if err := os.WriteFile(filepath.Join(stage, name), content, disk.Public); err != nil {
			return err
		}
	}
	dir, err := charm.ReadCharmDir(stage)
	if err != nil {
		return err
	}
	return dir.ArchiveTo(out)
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

func (s charmSpec) archiveHook(out io.Writer) error {
	program, err := s.arch.read(s.hook())
	if err != nil {
		return err
	}
	return archiveFile(out, dispatchPath, disk.Executable, zip.Deflate, program)
}

// archiveAgent writes an empty archive for a charm that has no agent.
func (s charmSpec) archiveAgent(out io.Writer) error {
	if !s.hasAgent() {
		return zip.NewWriter(out).Close()
	}
	program, err := s.arch.read(s.agent())
	if err != nil {
		return err
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
	if err != nil {
		return err
	}
	return archiveFile(out, layout.PackedAgent, disk.Public, zip.Store, encoder.EncodeAll(program, nil))
}

// archiveFile writes an archive of one file.
func archiveFile(out io.Writer, name string, mode fs.FileMode, method uint16, content []byte) error {
	archive := zip.NewWriter(out)
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, deflateLevel) })
	header := &zip.FileHeader{Name: name, Method: method}
	header.SetMode(mode)
	entry, err := archive.CreateHeader(header)
	if err != nil {
		return err
	}
	_, err = entry.Write(content)
	return errors.Join(err, archive.Close())
}

// joinArchives copies entries as they are, without compressing them again.
func joinArchives(out io.Writer, archives ...[]byte) error {
	joined := zip.NewWriter(out)
	seen := map[string]bool{}
	for _, data := range archives {
		archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return err
		}
		for _, entry := range archive.File {
			if seen[entry.Name] {
				return fmt.Errorf("%s is made by the build: remove it from the charm's folder", entry.Name)
			}
			seen[entry.Name] = true
			if err := joined.Copy(entry); err != nil {
				return err
			}
		}
	}
	return joined.Close()
}

// validate applies Juju's rules, and then those that tie a charm to its payload.
func (s charmSpec) validate(packed charm.Charm) error {
	if err := errors.Join(charm.CheckMeta(packed), packed.Manifest().Validate()); err != nil {
		return err
	}
	meta := packed.Meta()
	if want := charmPrefix + s.name; meta.Name != want {
		return fmt.Errorf("metadata.yaml names the charm %q, not %q", meta.Name, want)
	}
	if resource, ok := meta.Resources[payload.Resource]; ok && resource.Path != payload.Filename {
		return fmt.Errorf("metadata.yaml gives the payload the filename %q, not %q", resource.Path, payload.Filename)
	}
	return nil
}
