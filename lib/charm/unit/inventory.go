package unit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"leadline/lib/base/display"
	"leadline/lib/base/inventory"
	"leadline/lib/juju"
)

// inventory is the action that every charm has.
func (u *Unit) inventory(ctx context.Context, charm Charm) (juju.Results, error) {
	var others []inventory.Item
	var err error
	if charm.Inventory != nil {
		others, err = charm.Inventory(ctx)
	}
	all := inventory.Inventory{Items: slices.Concat(inventory.Certificates(u.Paths), inventory.Keys(u.Paths), others), Programs: u.programs()}
	programs := display.Table{{"PROGRAM", "VERSION"}}
	for _, program := range all.Programs {
		programs.Add(program.Name, program.Version)
	}
	data, jsonErr := json.Marshal(all)
	return juju.Results{"certificates": inventory.Table(all.Items), "programs": programs.String(), "json": string(data)}, errors.Join(err, jsonErr)
}

// programs returns the charm and what its payload holds.
func (u *Unit) programs() []inventory.Program {
	version, _ := os.ReadFile(filepath.Join(u.CharmDir, "version"))
	programs := []inventory.Program{{Name: u.Paths.Role.Charm(), Version: cmp.Or(strings.TrimSpace(string(version)), "unknown")}}
	if active, _ := u.Store().Current(); active != nil { // The status tells of one that is damaged.
		for _, name := range slices.Sorted(maps.Keys(active.Versions)) {
			programs = append(programs, inventory.Program{Name: name, Version: active.Versions[name]})
		}
	}
	return programs
}
