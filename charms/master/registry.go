package master

import (
	"cmp"
	"context"

	"leadline/lib/base/flags"
	"leadline/lib/juju"
	"leadline/lib/release/registry"
)

// shareRegistries reads the options for images, and hands them to the
// workers. A bad value changes nothing on any node.
func (m master) shareRegistries(ctx context.Context, known members) (registry.Set, error) {
	raw, err := juju.Config[struct {
		Registries    string `json:"registries"`
		ImageRegistry string `json:"image-registry"`
	}](ctx, m.Hook)
	if err != nil {
		return nil, err
	}
	set, err := registry.Parse(raw.Registries, raw.ImageRegistry)
	if err != nil {
		return nil, err
	}
	for _, relation := range known.workerRelations {
		switch {
		case known.leader && len(set) > 0:
			err = cmp.Or(err, registry.Key.Write(ctx, relation.Ours(), set))
		case known.leader:
			err = cmp.Or(err, registry.Key.Clear(ctx, relation.Ours()))
		}
	}
	return set, flags.Usable(err)
}
