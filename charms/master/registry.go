package master

import (
	"cmp"
	"context"

	"leadline/lib/juju"
	"leadline/lib/release/registry"
)

// shareRegistries applies the options for images here, and hands them to the
// workers. A bad value changes nothing on any node.
func (m master) shareRegistries(ctx context.Context, known members) error {
	raw, err := juju.Config[struct {
		Registries    string `json:"registries"`
		ImageRegistry string `json:"image-registry"`
	}](ctx, m.Hook)
	if err != nil {
		return err
	}
	set, err := registry.Parse(raw.Registries, raw.ImageRegistry)
	if err != nil {
		return err
	}
	for _, relation := range known.workerRelations {
		switch {
		case known.leader && len(set) > 0:
			err = cmp.Or(err, registry.Key.Write(ctx, relation.Ours(), set))
		case known.leader:
			err = cmp.Or(err, registry.Key.Clear(ctx, relation.Ours()))
		}
	}
	return cmp.Or(err, m.UseRegistries(ctx, set))
}
