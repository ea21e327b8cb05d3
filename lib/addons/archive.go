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
)

// Resource is the name of the master's Juju resource.
const Resource = "addons"

// ReadArchive reads a manifest, or a tar file of manifests, either of them plain
// or compressed with gzip. An empty file holds no objects.
func ReadArchive(file string) ([]Object, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the add-ons: %w", err)
	}
	defer f.Close()
	return readArchive(filepath.Base(file), f)
}

func readArchive(name string, r io.Reader) ([]Object, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err == nil && len(data) <= MaxSize && bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		if r, err = gzip.NewReader(bytes.NewReader(data)); err == nil {
			data, err = io.ReadAll(io.LimitReader(r, MaxSize+1))
		}
	}
	const tarMagicAt = 257
	switch {
	case err != nil:
		return nil, damaged(name, err)
	case len(data) > MaxSize:
		return nil, tooLarge(name)
	case bytes.HasPrefix(data, []byte("PK\x03\x04")):
		return nil, invalid(name, "this is a zip file; attach YAML, or a tar file of it")
	case len(data) > tarMagicAt && bytes.HasPrefix(data[tarMagicAt:], []byte("ustar")) && bytes.IndexByte(data, 0) >= 0:
		return readTar(name, data)
	}
	return Parse(name, data)
}

func damaged(name string, err error) error {
	return invalid(name, fmt.Sprintf("the file is damaged (%v); attach it again", err))
}

// readTar is strict about what it might miss, since what is missed is pruned.
func readTar(name string, data []byte) ([]Object, error) {
	const endMark = 1024
	if len(data) < endMark || len(bytes.Trim(data[len(data)-endMark:], "\x00")) > 0 {
		return nil, damaged(name, io.ErrUnexpectedEOF)
	}
	var p parser
	files := tar.NewReader(bytes.NewReader(data))
	for found, left := false, int64(MaxSize); ; {
		header, err := files.Next()
		switch {
		case errors.Is(err, io.EOF) && !found:
			return nil, invalid(name, "the archive holds no .yaml, .yml or .json file")
		case errors.Is(err, io.EOF):
			return p.objects, nil
		case err != nil:
			return nil, damaged(name, err)
		case header.Typeflag == tar.TypeDir || !isManifest(header.Name):
			continue
		case header.Typeflag != tar.TypeReg:
			return nil, invalid(header.Name, "this is a link; pack the file itself, with tar -h")
		}
		// A sparse file is longer than its place in the archive.
		if left -= header.Size; left < 0 {
			return nil, tooLarge(name)
		}
		text, err := io.ReadAll(files)
		if err != nil {
			return nil, damaged(name, err)
		}
		if err := p.file(path.Clean(header.Name), text); err != nil {
			return nil, err
		}
		found = true
	}
}

// isManifest passes over hidden files and folders, such as macOS's ._ files and .github.
func isManifest(name string) bool {
	hidden := func(part string) bool { return strings.HasPrefix(part, ".") && part != ".." }
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name))) &&
		!slices.ContainsFunc(strings.Split(path.Clean(name), "/"), hidden)
}
