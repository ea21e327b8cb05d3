package tree

import (
	"go/ast"
	"go/types"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// eachCharm calls check with each charm's folder and the sources of its hook.
func eachCharm(t *testing.T, check func(t *testing.T, folder string, code []source)) {
	all := sources(t)
	for _, metadata := range files(t, "/metadata.yaml") {
		folder := path.Dir(metadata)
		t.Run(path.Base(folder), func(t *testing.T) {
			packages := linked(t, "hooks/"+path.Base(folder))
			check(t, folder, slices.DeleteFunc(slices.Clone(all), func(s source) bool { return !slices.Contains(packages, s.folder()) }))
		})
	}
}

func decode[T any](t *testing.T, name string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(read(t, name)), &value); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return value
}

// jsonNames returns the names under which structs take their fields from Juju.
func jsonNames(code []source) []string {
	var names []string
	for _, s := range code {
		for _, field := range nodes[*ast.Field](s) {
			if field.Tag != nil {
				tag, _ := stringOf(field.Tag)
				name, _, _ := strings.Cut(reflect.StructTag(tag).Get("json"), ",")
				names = append(names, name)
			}
		}
	}
	return names
}

// handlers returns the keys of each map of actions, with the file that holds it.
func handlers(code []source) map[string]source {
	named := map[string]bool{}
	for _, s := range code {
		for _, selector := range nodes[*ast.SelectorExpr](s) {
			named[selector.Sel.Name] = true
		}
	}
	found := map[string]source{}
	for _, s := range code {
		// A package may hold the actions of several charms.
		unused := slices.DeleteFunc(nodes[*ast.FuncDecl](s), func(f *ast.FuncDecl) bool { return !f.Name.IsExported() || named[f.Name.Name] })
		for _, literal := range nodes[*ast.CompositeLit](s) {
			if slices.ContainsFunc(unused, func(f *ast.FuncDecl) bool { return f.Pos() <= literal.Pos() && literal.End() <= f.End() }) {
				continue
			}
			if literal.Type == nil || !slices.Contains([]string{"map[string]unit.Action", "map[string]Action"}, types.ExprString(literal.Type)) {
				continue
			}
			for _, element := range literal.Elts {
				name, _ := stringOf(element.(*ast.KeyValueExpr).Key)
				found[name] = s
			}
		}
	}
	return found
}

func TestActionsAndHandlersMatch(t *testing.T) {
	eachCharm(t, func(t *testing.T, folder string, code []source) {
		declared := decode[map[string]struct{ Params map[string]yaml.Node }](t, folder+"/actions.yaml")
		handled, fields := handlers(code), jsonNames(code)
		// Package unit answers these itself.
		for _, common := range []string{"explain", "inventory"} {
			if _, ok := declared[common]; !ok {
				t.Errorf("%s/actions.yaml lacks %s", folder, common)
			}
			delete(declared, common)
		}
		for action, schema := range declared {
			if _, ok := handled[action]; !ok {
				t.Errorf("action %s has no handler", action)
			}
			for param := range schema.Params {
				if !slices.Contains(fields, param) {
					t.Errorf("no struct field is tagged with parameter %s of action %s", param, action)
				}
			}
		}
		for action, s := range handled {
			if _, ok := declared[action]; !ok && !within(s.folder(), "lib") {
				t.Errorf("%s handles %s, which %s/actions.yaml lacks", s.path, action, folder)
			}
		}
	})
}

func TestEveryOptionIsRead(t *testing.T) {
	eachCharm(t, func(t *testing.T, folder string, code []source) {
		fields := jsonNames(code)
		for option := range maps.Keys(decode[struct{ Options map[string]yaml.Node }](t, folder+"/config.yaml").Options) {
			if !slices.Contains(fields, option) {
				t.Errorf("no struct field is tagged with option %s", option)
			}
		}
	})
}
