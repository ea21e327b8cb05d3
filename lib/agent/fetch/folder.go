package fetch

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"leadline/lib/base/disk"
	"leadline/lib/base/stored"
	"leadline/lib/release/catalog"
)

// Folder is a Store for a web server to serve.
type Folder string

// Current implements Store.
func (f Folder) Current(context.Context) (catalog.Catalog, error) {
	data, err := os.ReadFile(filepath.Join(string(f), catalog.Filename))
	if errors.Is(err, fs.ErrNotExist) {
		return catalog.Catalog{}, nil
	}
	if err != nil {
		return catalog.Catalog{}, err
	}
	return catalog.Parse(data)
}

// Upload implements Store.
func (f Folder) Upload(_ context.Context, archive catalog.Archive, file string) error {
	source, err := os.Open(file)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(string(f), disk.Executable); err != nil {
		return err
	}
	target, err := renameio.NewPendingFile(filepath.Join(string(f), archive.Filename()), renameio.WithTempDir(string(f)), renameio.WithStaticPermissions(disk.Public))
	if err != nil {
		return err
	}
	if _, err = io.Copy(target, source); err == nil {
		err = target.CloseAtomicallyReplace()
	}
	return errors.Join(err, target.Cleanup())
}

// Publish implements Store.
func (f Folder) Publish(_ context.Context, edition catalog.Catalog) error {
	data, err := stored.Encode(edition)
	if err != nil {
		return err
	}
	return disk.Write(filepath.Join(string(f), catalog.Filename), data, disk.Public)
}
