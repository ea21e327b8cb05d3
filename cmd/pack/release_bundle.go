package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"leadline/lib/base/disk"
)

// layBundles writes the bundles so that they point into the release, and adds what they name to links.
func (r release) layBundles(stage string, links map[string]string) error {
	source := os.DirFS(r.source)
	return fs.WalkDir(source, "bundles", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(source, name)
		if err != nil {
			return err
		}
		var document yaml.Node
		if err := yaml.Unmarshal(text, &document); err != nil {
			return fmt.Errorf("%s is no bundle: %w", name, err)
		}
		if len(document.Content) == 0 {
			return fmt.Errorf("%s is no bundle: it is empty", name)
		}
		r.retarget(mapping{document.Content[0]}, strings.Repeat("../", strings.Count(name, "/")), links)
		var out bytes.Buffer
		encoder := yaml.NewEncoder(&out)
		encoder.SetIndent(2)
		if err := encoder.Encode(&document); err != nil {
			return err
		}
		return disk.Write(filepath.Join(stage, name), out.Bytes(), disk.Public)
	})
}

// retarget edits one bundle, from which top leads to the top of the release.
func (r release) retarget(bundle mapping, top string, links map[string]string) {
	// An overlay names no charm for an application that it only adds to.
	applications := slices.DeleteFunc(bundle.get("applications").values(), func(a mapping) bool { return a.get("charm").Node == nil })
	for _, application := range applications {
		charm := strings.TrimSuffix(filepath.Base(application.get("charm").text()), ".charm")
		built, name := charm+".charm", fmt.Sprintf("charms/%s-%s-%s.charm", charm, r.version, r.arch.name)
		if !r.arch.isHost() {
			built = charm + "-" + r.arch.name + ".charm"
		}
		links[name] = filepath.Join(r.charms, built)
		application.set("charm", top+name)

		if resources := application.get("resources"); resources.get("payload").Node != nil {
			role := strings.TrimPrefix(charm, charmPrefix)
			name = fmt.Sprintf("payloads/%s-%s-%s.tar.zst", role, r.version, r.arch.name)
			links[name] = filepath.Join(r.payloads, role+"-"+r.arch.name+".tar.zst")
			resources.set("payload", top+name)
		}
	}
	// Unless told otherwise, Juju asks for amd64.
	for _, placed := range slices.Concat(applications, bundle.get("machines").values()) {
		placed.set("constraints", strings.TrimSpace(placed.get("constraints").text()+" arch="+r.arch.name))
	}
}

// mapping is a place in a YAML document whose comments and order are kept. It is empty if the place does not exist.
type mapping struct{ *yaml.Node }

func (m mapping) index(key string) int {
	for i := 0; m.Node != nil && i < len(m.Content); i += 2 {
		if m.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func (m mapping) get(key string) mapping {
	if i := m.index(key); i >= 0 {
		return mapping{m.Content[i+1]}
	}
	return mapping{}
}

func (m mapping) text() string {
	if m.Node == nil {
		return ""
	}
	return m.Value
}

func (m mapping) values() (values []mapping) {
	for i := 1; m.Node != nil && i < len(m.Content); i += 2 {
		values = append(values, mapping{m.Content[i]})
	}
	return values
}

func (m mapping) set(key, text string) {
	if m.index(key) < 0 {
		m.Content = append(m.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, new(yaml.Node))
	}
	m.get(key).SetString(text)
}
