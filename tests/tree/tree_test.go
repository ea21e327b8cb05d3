// Package tree checks the repository itself: which way its imports point, and
// that its docs and its charms' descriptions agree with its code.
package tree

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const (
	root   = "../.."
	module = "leadline/"
)

// files returns the repository's files that end in suffix, relative to its top.
func files(t *testing.T, suffix string) []string {
	t.Helper()
	var found []string
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (slices.Contains([]string{".git", "build", "dist", "pins"}, name) || entry.Name() == "testdata"):
			return fs.SkipDir
		case !entry.IsDir() && strings.HasSuffix(name, suffix):
			found = append(found, name)
		}
		return nil
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found %d %s files, error %v", len(found), suffix, err)
	}
	return found
}

func read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(path.Join(root, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// source is a Go file that is not a test.
type source struct {
	*ast.File
	path string
}

func sources(t *testing.T) []source {
	t.Helper()
	var parsed []source
	for _, name := range files(t, ".go") {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, read(t, name), parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		parsed = append(parsed, source{file, name})
	}
	return parsed
}

// folder returns the file's package, such as lib/base/flags.
func (s source) folder() string { return path.Dir(s.path) }

// imports returns what the file imports, this module's packages as their folders.
func (s source) imports() []string {
	var paths []string
	for _, spec := range s.Imports {
		imported, _ := stringOf(spec.Path)
		paths = append(paths, strings.TrimPrefix(imported, module))
	}
	return paths
}

// nodes returns every node of one type in a file.
func nodes[N ast.Node](s source) []N {
	var found []N
	for node := range ast.Preorder(s.File) {
		if n, ok := node.(N); ok {
			found = append(found, n)
		}
	}
	return found
}

// stringOf returns the value of a string literal.
func stringOf(expr ast.Expr) (string, bool) {
	literal, ok := expr.(*ast.BasicLit)
	if !ok || literal.Kind != token.STRING {
		return "", false
	}
	text, err := strconv.Unquote(literal.Value)
	return text, err == nil
}

// within reports whether a package is one of the trees, or below one.
func within(pkg string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return pkg == tree || strings.HasPrefix(pkg, tree+"/") })
}
