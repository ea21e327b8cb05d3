package node

import (
	"bytes"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"

	"leadline/lib/base/disk"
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

// ourPlugins reads the record. In place of a damaged one it counts the files that are the same as the payload's.
func (n Node) ourPlugins() (plugins, error) {
	ours, _, err := stored.Load[plugins](n.pluginsFile())
	if !stored.Damaged(err) {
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

func (n Node) installPlugins(active *payload.Payload) error {
	ours, err := n.ourPlugins()
	if err != nil {
		return err
	}
	var due []string
	for _, file := range active.Files {
		folder, name := path.Split(file.Path)
		if path.Clean(folder) != payload.CNIDir {
			continue
		}
		known := slices.Contains(ours.Names, name)
		if !disk.Exists(n.Paths.Host(podnet.PluginFolder, name)) || known && ours.Payload != active.ID {
			due = append(due, name)
			if !known {
				ours.Names = append(ours.Names, name)
			}
		}
	}
	// The names are claimed first, so that a killed hook leaves none looking foreign.
	if err := stored.Save(n.pluginsFile(), ours); err != nil {
		return err
	}
	for _, name := range due {
		if err := place(n.Paths.Host(podnet.PluginFolder, name), filepath.Join(active.Dir, payload.CNIDir, name)); err != nil {
			return err
		}
	}
	ours.Payload = active.ID
	return stored.Save(n.pluginsFile(), ours)
}

// place makes a real file, since a symbolic link would dangle in a pod that mounts the folder.
func place(target, source string) error {
	if os.MkdirAll(filepath.Dir(target), disk.Executable) == nil && os.Link(source, target) == nil {
		return nil
	}
	return disk.Copy(target, source)
}

func (n Node) removePlugins() error {
	ours, err := n.ourPlugins()
	for _, name := range ours.Names {
		err = errors.Join(err, disk.Remove(n.Paths.Host(podnet.PluginFolder, name)))
	}
	return err
}
