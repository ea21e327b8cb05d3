package tree

import (
	"go/ast"
	"go/types"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

// Go infers no type from a result, so whatever reads a format names its type.
func TestEveryStoredTypeHasAGoldenFile(t *testing.T) {
	reader := regexp.MustCompile(`^(stored\.(Decode|Load\w*|Recall)|juju\.(Key|Secret|ReadGranted)|unit\.ReadSettings)$`)
	exported, seen := read(t, "lib/base/stored/format_test.go"), false
	for _, s := range sources(t) {
		own, _ := os.ReadFile(path.Join(root, s.folder(), "format_test.go"))
		for _, use := range nodes[*ast.IndexExpr](s) {
			name := types.ExprString(use.Index)
			if parameter := len(name) == 1; parameter || within(s.folder(), "tests") || !reader.MatchString(types.ExprString(use.X)) {
				continue
			}
			seen = true
			if !strings.Contains(string(own)+exported, "["+name+"](") && !strings.Contains(exported, "["+s.Name.Name+"."+name+"](") {
				t.Errorf("%s stores %s, and no format_test.go opens a golden file with it: see docs/formats.md", s.path, name)
			}
		}
	}
	if !seen {
		t.Error("found no stored type, so this test is blind")
	}
}
