package node

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/repair"
	"leadline/lib/base/stored"
	"leadline/lib/machine/podnet"
	"leadline/lib/release/payload"
)

// plugins records which files in the CNI's folder are the charm's. Others stay as they are.
type plugins struct {
	Payload string   `json:"payload"`
	Names   []string `json:"names"`
}

func (n Node) pluginsFile() string { return n.Paths.State("cni-plugins.json") }

// ourPlugins reads the record. In place of a damaged or deleted one it counts the files that are the same as the payload's.
func (n Node) ourPlugins() (plugins, error) {
	ours, found, err := stored.Load[plugins](n.pluginsFile())
	if deleted := !found && err == nil && n.Changed(n.pluginsFile()); !deleted && !stored.Damaged(err) {
		return ours, err
	}
	active, err := n.Store().Current()
	if active == nil {
		return ours, err
	}
	ours.Payload = active.ID
	for _, file := range active.Files {
		if folder, name := path.Split(file.Path); path.Clean(folder) == payload.CNIDir {
			packed, err := os.ReadFile(filepath.Join(active.Dir, file.Path))
			if placed, _ := os.ReadFile(n.Paths.Host(podnet.PluginFolder, name)); err == nil && bytes.Equal(placed, packed) {
				ours.Names = append(ours.Names, name)
			}
		}
	}
	return ours, nil
}

// installPlugins links the payload's plugins into the CNI's folder, and puts back those that are damaged.
func (n Node) installPlugins(ctx context.Context, active *payload.Payload) error {
	ours, err := n.ourPlugins()
	if err != nil {
		return err
	}
	var due []string
	for _, file := range active.Files {
		folder, name := path.Split(file.Path)
		if path.Clean(folder) != payload.CNIDir || !n.Sound(active, file.Path) {
			continue
		}
		target, source := n.Paths.Host(podnet.PluginFolder, name), filepath.Join(active.Dir, file.Path)
		known := slices.Contains(ours.Names, name)
		switch {
		case !disk.Exists(target), known && ours.Payload != active.ID:
			due = append(due, name)
		case !known:
			continue
		case disk.Placed(target, source) && !n.Changed(target):
		case replaced(ctx, target, source):
			ours.Names = slices.DeleteFunc(ours.Names, func(our string) bool { return our == name })
			continue
		default:
			due = append(due, name)
		}
		if n.Own(target); !known {
			ours.Names = append(ours.Names, name)
		}
	}
	// The names are claimed first, so that a killed hook leaves none looking foreign.
	if err := stored.Save(n.pluginsFile(), ours); err != nil {
		return err
	}
	for _, name := range due {
		if err := disk.Place(n.Paths.Host(podnet.PluginFolder, name), filepath.Join(active.Dir, payload.CNIDir, name)); err != nil {
			return err
		}
	}
	ours.Payload = active.ID
	return stored.Save(n.pluginsFile(), ours)
}

// replaced reports whether someone has put a working plugin of their own in the place of ours.
func replaced(ctx context.Context, target, source string) bool {
	have, _ := os.ReadFile(target)
	if ours, err := os.ReadFile(source); err != nil || repair.Mangled(have, ours) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	trial := exec.CommandContext(ctx, target)
	trial.Env, trial.WaitDelay = append(os.Environ(), "CNI_COMMAND=VERSION"), time.Second
	answer, err := trial.Output()
	return err == nil && bytes.Contains(answer, []byte("supportedVersions"))
}

func (n Node) removePlugins() error {
	ours, err := n.ourPlugins()
	for _, name := range ours.Names {
		err = errors.Join(err, disk.Remove(n.Paths.Host(podnet.PluginFolder, name)))
	}
	return err
}
