package main

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"leadline/lib/base/disk"
)

// release is what an operator needs for one architecture, with no checkout.
type release struct {
	// source is the top of the repository. The others are folders of what make has built.
	source, charms, programs, payloads string
	version                            string
	arch                               architecture
}

// releasePrograms are the folders of cmd/ that operators run themselves.
func releasePrograms() []string { return []string{"juju-leadline", "leadline-catalog"} }

func (r release) name() string { return fmt.Sprintf("leadline-%s-%s", r.version, r.arch.name) }

func (r release) pack(ctx context.Context, out string) error {
	stage, err := os.MkdirTemp("", "leadline-pack-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stage)
	if err := r.lay(ctx, stage); err != nil {
		return fmt.Errorf("cannot pack %s: %w", r.name(), err)
	}
	if err := checkBundles(filepath.Join(stage, "bundles")); err != nil {
		return err
	}
	return refresh(out, inputs{words: []string{r.name()}, paths: []string{stage}}, func(file *os.File) error { return r.archive(file, os.DirFS(stage)) })
}

// lay fills a folder with the release. What make has built is only linked there.
func (r release) lay(ctx context.Context, stage string) error {
	links := map[string]string{}
	for _, page := range []string{"README.md", "CHANGELOG.md", "CONTRIBUTING.md"} {
		links[page] = filepath.Join(r.source, page)
	}
	var programs []string
	for _, name := range releasePrograms() {
		links["bin/"+name] = filepath.Join(r.programs, "cmd", name)
		programs = append(programs, links["bin/"+name])
	}
	licenses, err := licenseTexts(ctx, programs...)
	if err != nil {
		return err
	}
	if err := r.layBundles(stage, links); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(links)) {
		target, err := filepath.Abs(links[name])
		if err := errors.Join(err, disk.Link(filepath.Join(stage, name), target)); err != nil {
			return err
		}
	}
	return errors.Join(
		os.CopyFS(filepath.Join(stage, "docs"), os.DirFS(filepath.Join(r.source, "docs"))),
		disk.Write(filepath.Join(stage, "licenses.txt"), licenses, disk.Public))
}

// archive writes the files in one folder, and their sums last.
func (r release) archive(out io.Writer, files fs.FS) error {
	archive := tar.NewWriter(out)
	var sums bytes.Buffer
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(data), name)
		mode := disk.Public
		if strings.HasPrefix(name, "bin/") {
			mode = disk.Executable
		}
		return addToTar(archive, path.Join(r.name(), name), data, mode)
	})
	return errors.Join(err, addToTar(archive, path.Join(r.name(), "SHA256SUMS"), sums.Bytes(), disk.Public), archive.Close())
}

func addToTar(archive *tar.Writer, name string, data []byte, mode fs.FileMode) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(data)), Mode: int64(mode)}); err != nil {
		return err
	}
	_, err := archive.Write(data)
	return err
}
