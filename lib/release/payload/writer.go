package payload

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"leadline/lib/base/disk"
	"leadline/lib/base/stored"
)

// Write writes an archive. Sources maps each path in the payload to the file
// that it is copied from, and the manifest's Files are worked out from it. The
// same input always gives the same bytes.
func Write(out io.Writer, manifest Manifest, sources map[string]string) error {
	manifest.Files = nil
	for _, path := range slices.Sorted(maps.Keys(sources)) {
		file, err := describe(path, sources[path])
		if err != nil {
			return fmt.Errorf("cannot pack %s: %w", path, err)
		}
		manifest.Files = append(manifest.Files, file)
	}
	if err := manifest.Validate(); err != nil {
		return fmt.Errorf("cannot pack a payload: %w", err)
	}
	encoded, err := stored.Encode(manifest)
	if err != nil {
		return fmt.Errorf("cannot encode the manifest: %w", err)
	}
	if !manifest.fits(MaxSize) || len(encoded) > MaxManifestSize {
		return errors.New("cannot pack a payload: it is larger than a charm accepts")
	}
	encoder, err := zstd.NewWriter(out)
	if err != nil {
		return err
	}
	return errors.Join(writeEntries(tar.NewWriter(encoder), encoded, manifest.Files, sources), encoder.Close())
}

func writeEntries(entries *tar.Writer, manifest []byte, files []File, sources map[string]string) error {
	if err := entries.WriteHeader(header(File{Path: ManifestName, Size: int64(len(manifest)), Mode: disk.Public})); err != nil {
		return err
	}
	if _, err := entries.Write(manifest); err != nil {
		return err
	}
	for _, file := range files {
		if err := entries.WriteHeader(header(file)); err != nil {
			return err
		}
		if _, err := copyFile(entries, sources[file.Path]); err != nil {
			return fmt.Errorf("cannot pack %s: %w", file.Path, err)
		}
	}
	return entries.Close()
}

func header(file File) *tar.Header {
	return &tar.Header{Typeflag: tar.TypeReg, Name: file.Path, Size: file.Size, Mode: int64(file.Mode)}
}

// describe takes the mode from the folder, since downloaded programs often lack theirs.
func describe(path, source string) (File, error) {
	mode := disk.Public
	if folder, _, _ := strings.Cut(path, "/"); folder == BinDir || folder == CNIDir || folder == IptablesDir {
		mode = disk.Executable
	}
	digest := sha256.New()
	size, err := copyFile(digest, source)
	return File{Path: path, Size: size, Mode: mode, SHA256: hex.EncodeToString(digest.Sum(nil))}, err
}

func copyFile(to io.Writer, path string) (int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return io.Copy(to, file)
}
