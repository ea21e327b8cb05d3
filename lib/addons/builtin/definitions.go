package builtin

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"

	"leadline/lib/addons"
	"leadline/lib/release/payload"
)

// definitions are the CRDs in one of the payload's folders. Reading them would take longer than a whole settled hook.
func (c Cluster) definitions(name string, shared bool) (d addons.Deferred) {
	var paths []string
	for _, file := range c.Payload.Files {
		if path.Dir(file.Path) == path.Join(payload.DefinitionsDir, name) {
			paths, d.Digest = append(paths, file.Path), d.Digest+file.SHA256
		}
	}
	if len(paths) == 0 {
		return d
	}
	d.Read = func(context.Context) ([]addons.Object, error) {
		files := make([]addons.File, len(paths))
		for i, name := range paths {
			data, err := os.ReadFile(filepath.Join(c.Payload.Dir, name))
			if err != nil {
				return nil, err
			}
			files[i] = addons.File{Name: name, Data: data}
		}
		objects, err := addons.ParseAll(files)
		for i := range objects {
			objects[i].Shared = shared
		}
		return slices.DeleteFunc(objects, func(o addons.Object) bool { return o.GetKind() != "CustomResourceDefinition" }), err
	}
	return d
}
