package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/juju/charm/v12"
	"go.yaml.in/yaml/v3"

	"leadline/lib/base/disk"
)

const referenceHead = "# Reference\n\n" +
	"Every option, action, relation, resource and storage. `make reference` writes this page from the files in `charms/`.\n\n"

// description is what one folder of charms/ tells Juju.
type description struct {
	meta    *charm.Meta
	config  *charm.Config
	actions map[string]actionSchema
}

// actionSchema is an entry of actions.yaml. The charm library keeps parameters only as untyped maps.
type actionSchema struct {
	Description string
	Parallel    bool
	Required    []string
	Params      map[string]struct {
		Description                           string
		Type, Default, Enum, Minimum, Maximum yaml.Node
	}
}

func writeReference(charms, path string) error {
	text, err := reference(charms)
	if err != nil {
		return err
	}
	return disk.Write(path, []byte(text), disk.Public)
}

// reference returns, in Markdown, the manual of the charms in a folder.
func reference(charms string) (string, error) {
	folders, err := os.ReadDir(charms)
	if err != nil {
		return "", err
	}
	var index [][]string
	var body strings.Builder
	for _, folder := range folders {
		d, err := describe(filepath.Join(charms, folder.Name()))
		if err != nil {
			return "", fmt.Errorf("cannot read charm %s: %w", folder.Name(), err)
		}
		index = append(index, []string{fmt.Sprintf("[%s](#%[1]s)", d.meta.Name), prose(d.meta.Summary)})
		body.WriteString(d.markdown())
	}
	return referenceHead + table([]string{"Charm", "Is"}, index) + body.String(), nil
}

func describe(dir string) (description, error) {
	source, err := charm.ReadCharmDir(dir)
	if err != nil {
		return description{}, err
	}
	d := description{meta: source.Meta(), config: source.Config()}
	actions, err := os.ReadFile(filepath.Join(dir, "actions.yaml"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return d, err
	}
	err = yaml.Unmarshal(actions, &d.actions)
	return d, err
}

func (d description) markdown() string {
	text := fmt.Sprintf("\n## %s\n\n%s\n", d.meta.Name, prose(d.meta.Description))
	section := func(title string, rows [][]string, header ...string) {
		if len(rows) > 0 {
			text += fmt.Sprintf("\n### %s of %s\n\n%s", title, d.meta.Name, table(header, rows))
		}
	}
	section("Options", d.optionRows(), "Option", "Type", "Default", "Meaning")
	section("Actions", d.actionRows(), "Action", "Waits for hooks", "Does")
	section("Action parameters", d.parameterRows(), "Action", "Parameter", "Type", "Default", "Meaning")
	section("Relations", d.relationRows(), "Endpoint", "Role", "Interface", "Limit")
	section("Resources", d.resourceRows(), "Resource", "Type", "Holds")
	section("Storage", d.storageRows(), "Storage", "Type", "Count", "Mounted at", "Holds")
	return text
}

func (d description) optionRows() (rows [][]string) {
	for _, name := range sortedKeys(d.config.Options) {
		option, usual := d.config.Options[name], ""
		if option.Default != nil {
			usual = fmt.Sprint(option.Default)
		}
		rows = append(rows, []string{code(name), option.Type, code(usual), prose(option.Description)})
	}
	return rows
}

func (d description) actionRows() (rows [][]string) {
	for _, name := range sortedKeys(d.actions) {
		waits := "yes"
		if d.actions[name].Parallel {
			waits = "no"
		}
		rows = append(rows, []string{code(name), waits, prose(d.actions[name].Description)})
	}
	return rows
}

func (d description) parameterRows() (rows [][]string) {
	for _, action := range sortedKeys(d.actions) {
		schema := d.actions[action]
		for _, name := range sortedKeys(schema.Params) {
			param := schema.Params[name]
			kind, usual := cmp.Or(alternatives(param.Enum), alternatives(param.Type)), code(alternatives(param.Default))
			if least := param.Minimum.Value; least != "" {
				kind += ", from " + least
			}
			if most := param.Maximum.Value; most != "" {
				kind += ", up to " + most
			}
			if slices.Contains(schema.Required, name) {
				usual = "required"
			}
			rows = append(rows, []string{code(action), code(name), kind, usual, prose(param.Description)})
		}
	}
	return rows
}

func (d description) relationRows() (rows [][]string) {
	for _, relations := range []map[string]charm.Relation{d.meta.Provides, d.meta.Requires, d.meta.Peers} {
		for _, name := range sortedKeys(relations) {
			relation, limit := relations[name], ""
			role := string(relation.Role)
			if relation.Optional {
				role += ", optional"
			}
			if relation.Limit > 0 {
				limit = fmt.Sprint(relation.Limit)
			}
			rows = append(rows, []string{code(name), role, code(relation.Interface), limit})
		}
	}
	for _, name := range sortedKeys(d.meta.ExtraBindings) {
		rows = append(rows, []string{code(name), "binding to a space only", "", ""})
	}
	return rows
}

func (d description) resourceRows() (rows [][]string) {
	for _, name := range sortedKeys(d.meta.Resources) {
		resource := d.meta.Resources[name]
		rows = append(rows, []string{code(name), resource.Type.String(), prose(resource.Description)})
	}
	return rows
}

func (d description) storageRows() (rows [][]string) {
	for _, name := range sortedKeys(d.meta.Storage) {
		storage := d.meta.Storage[name]
		count := fmt.Sprint(storage.CountMin)
		if storage.CountMax < 0 {
			count += " or more"
		} else if storage.CountMax > storage.CountMin {
			count += fmt.Sprint(" to ", storage.CountMax)
		}
		rows = append(rows, []string{code(name), string(storage.Type), count, code(storage.Location), prose(storage.Description)})
	}
	return rows
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// alternatives writes a YAML scalar, or the scalars of a list.
func alternatives(node yaml.Node) string {
	var values []string
	for _, item := range node.Content {
		values = append(values, item.Value)
	}
	return cmp.Or(node.Value, strings.Join(values, " or "))
}

func table(header []string, rows [][]string) string {
	var text strings.Builder
	for i, row := range append([][]string{header}, rows...) {
		for _, cell := range row {
			text.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
		}
		text.WriteString("|\n")
		if i == 0 {
			text.WriteString(strings.Repeat("|---", len(header)) + "|\n")
		}
	}
	return text.String()
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + strings.Join(strings.Fields(text), " ") + "`"
}

// prose puts a description on one line, and keeps Markdown from reading anything into it but `code`.
func prose(text string) string {
	spans := strings.Split(strings.Join(strings.Fields(text), " "), "`")
	for i := 0; i < len(spans); i += 2 {
		spans[i] = strings.NewReplacer("<", `\<`, "*", `\*`, "$", `\$`).Replace(spans[i])
	}
	return strings.Join(spans, "`")
}
