package addons

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"leadline/lib/kube"
)

// Resource is the name of the master's Juju resource.
const Resource = kube.UsersSet

// Archive is what the resource holds.
type Archive struct {
	Objects []Object
	Charts  []Chart
}

// ReadArchive reads a manifest, or a tar file of manifests and charts, either of them plain
// or compressed with gzip. An empty file holds nothing.
func ReadArchive(file string) (Archive, error) {
	f, err := os.Open(file)
	if err != nil {
		return Archive{}, fmt.Errorf("cannot read the add-ons: %w", err)
	}
	defer f.Close()
	return readArchive(filepath.Base(file), f)
}

func readArchive(name string, r io.Reader) (Archive, error) {
	data, err := unpack(name, r)
	const tarMagicAt = 257
	switch {
	case err != nil:
		return Archive{}, err
	case bytes.HasPrefix(data, []byte("PK\x03\x04")):
		return Archive{}, invalid(name, "this is a zip file; attach YAML, or a tar file of it")
	case len(data) > tarMagicAt && bytes.HasPrefix(data[tarMagicAt:], []byte("ustar")) && bytes.IndexByte(data, 0) >= 0:
		return readTar(name, data)
	}
	objects, err := Parse(name, data)
	return Archive{Objects: objects}, err
}

func unpack(name string, r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err == nil && len(data) <= MaxSize && bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		if r, err = gzip.NewReader(bytes.NewReader(data)); err == nil {
			data, err = io.ReadAll(io.LimitReader(r, MaxSize+1))
		}
	}
	switch {
	case err != nil:
		return nil, damaged(name, err)
	case len(data) > MaxSize:
		return nil, tooLarge(name)
	}
	return data, nil
}

func damaged(name string, err error) error {
	return invalid(name, fmt.Sprintf("the file is damaged (%v); attach it again", err))
}

// File is one of an archive's.
type File struct {
	Name string
	Data []byte
}

func readTar(name string, data []byte) (Archive, error) {
	files, err := tarFiles(name, data, func(file string) bool { return isManifest(file) || isPackage(file) })
	if err != nil {
		return Archive{}, err
	}
	charts, manifests, err := takeCharts(files)
	if err != nil {
		return Archive{}, err
	}
	if len(charts)+len(manifests) == 0 {
		return Archive{}, invalid(name, "the archive holds no .yaml, .yml or .json file, and no chart")
	}
	objects, err := ParseAll(manifests)
	return Archive{Objects: objects, Charts: charts}, err
}

// tarFiles is strict about what it might miss, since what is missed is pruned.
func tarFiles(name string, data []byte, wanted func(string) bool) (files []File, err error) {
	const endMark = 1024
	if len(data) < endMark || len(bytes.Trim(data[len(data)-endMark:], "\x00")) > 0 {
		return nil, damaged(name, io.ErrUnexpectedEOF)
	}
	entries := tar.NewReader(bytes.NewReader(data))
	for left := int64(MaxSize); ; {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return files, nil
		case err != nil:
			return nil, damaged(name, err)
		case header.Typeflag == tar.TypeDir || isHidden(header.Name) || !wanted(header.Name):
			continue
		case header.Typeflag != tar.TypeReg:
			return nil, invalid(header.Name, "this is a link; pack the file itself, with tar -h")
		}
		// A sparse file is longer than its place in the archive.
		if left -= header.Size; left < 0 {
			return nil, tooLarge(name)
		}
		content, err := io.ReadAll(entries)
		if err != nil {
			return nil, damaged(name, err)
		}
		files = append(files, File{Name: path.Clean(header.Name), Data: content})
	}
}

func isManifest(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
}

// isHidden is true of macOS's ._ files, and of all in .github.
func isHidden(name string) bool {
	return slices.ContainsFunc(strings.Split(path.Clean(name), "/"), func(part string) bool { return strings.HasPrefix(part, ".") && part != ".." })
}
