package unit

import (
	"context"
	"os"

	"leadline/lib/disk"
	"leadline/lib/stored"
)

// Fetching a resource is slow even when it has not changed, so what came of it
// is kept until the next upgrade-charm, which attaching a resource fires.

func (u *Unit) resourceMemo(name string) string { return u.Paths.State("resources", name+".json") }

func (u *Unit) forgetResources() error {
	if u.Event != "upgrade-charm" {
		return nil
	}
	return os.RemoveAll(u.Paths.State("resources"))
}

// KeptResource returns the path of a resource, or "" if none is attached.
func (u *Unit) KeptResource(ctx context.Context, name string) (string, error) {
	path, known, err := stored.Load[string](u.resourceMemo(name))
	if err != nil || known && (path == "" || disk.Exists(path)) {
		return path, err
	}
	if path, err = u.Resource(ctx, name); err != nil {
		return "", err
	}
	return path, stored.Save(u.resourceMemo(name), path)
}
