package unit

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"leadline/lib/base/disk"
	"leadline/lib/base/stored"
)

// Fetching a resource is slow even when it has not changed, so what came of it
// is kept until the next upgrade-charm, which attaching a resource fires.

// ResourceRecord returns the file for such a record.
func (u *Unit) ResourceRecord(name string) string { return u.Paths.State("resources", name+".json") }

// forgetResources does so again in the config-changed that follows, since Juju
// fires no hook for a resource that is attached while upgrade-charm runs.
func (u *Unit) forgetResources() error {
	folder := u.Paths.State("resources")
	again := filepath.Join(folder, "upgraded")
	switch {
	case u.Event == "upgrade-charm":
		return errors.Join(os.RemoveAll(folder), disk.Write(again, nil, disk.Private))
	case u.Event == "config-changed" && disk.Exists(again):
		return os.RemoveAll(folder)
	}
	return nil
}

// KeptResource returns the path of a resource, or "" if none is attached.
func (u *Unit) KeptResource(ctx context.Context, name string) (string, error) {
	path, known, err := stored.Recall[string](u.ResourceRecord(name))
	if err != nil || known && (path == "" || disk.Exists(path)) {
		return path, err
	}
	if path, err = u.Resource(ctx, name); err != nil {
		return "", err
	}
	return path, stored.Save(u.ResourceRecord(name), path)
}
