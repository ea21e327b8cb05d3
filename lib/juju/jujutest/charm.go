package jujutest

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/juju/charm/v12"
)

// Values are options or action parameters by name: strings, whole numbers and booleans.
type Values = map[string]any

// Charm is what Juju reads of a charm.
type Charm struct {
	meta    *charm.Meta
	config  *charm.Config
	actions *charm.Actions
}

// ReadCharm reads metadata.yaml and, if they exist, config.yaml and actions.yaml from a folder.
func ReadCharm(t testing.TB, dir string) *Charm {
	t.Helper()
	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil && (name == "metadata.yaml" || !errors.Is(err, fs.ErrNotExist)) {
			t.Fatal(err)
		}
		return string(data)
	}
	return ParseCharm(t, read("metadata.yaml"), read("config.yaml"), read("actions.yaml"))
}

// ParseCharm makes a charm from the text of its files. Config and actions may be
// empty, and the metadata needs no summary or description.
func ParseCharm(t testing.TB, metadata, config, actions string) *Charm {
	t.Helper()
	var text bytes.Buffer
	text.WriteString(metadata)
	for _, key := range []string{"\nsummary:", "\ndescription:"} {
		if !strings.Contains("\n"+metadata, key) {
			text.WriteString(key + " none\n")
		}
	}
	meta, err := charm.ReadMeta(&text)
	if err != nil {
		t.Fatalf("cannot read the charm's metadata: %v", err)
	}
	c := &Charm{meta: meta}
	if c.config, err = charm.ReadConfig(strings.NewReader(cmp.Or(config, "options: {}"))); err != nil {
		t.Fatalf("cannot read the options of %s: %v", meta.Name, err)
	}
	if c.actions, err = charm.ReadActionsYaml(meta.Name, strings.NewReader(actions)); err != nil {
		t.Fatalf("cannot read the actions of %s: %v", meta.Name, err)
	}
	return c
}

// binds reports whether network-get knows the name.
func (c *Charm) binds(name string) bool {
	_, endpoint := c.meta.CombinedRelations()[name]
	_, extra := c.meta.ExtraBindings[name]
	return endpoint || extra
}

// params checks an action's parameters as Juju does, and adds their defaults.
func (c *Charm) params(action string, given Values) (Values, error) {
	spec, declared := c.actions.ActionSpecs[action]
	if !declared {
		return nil, errors.New("the charm does not declare it")
	}
	params := Values{}
	maps.Copy(params, given)
	if err := spec.ValidateParams(params); err != nil {
		return nil, err
	}
	return spec.InsertDefaults(params)
}

// HasResource reports whether the charm declares a resource.
func (c *Charm) HasResource(name string) bool {
	_, declared := c.meta.Resources[name]
	return declared
}
