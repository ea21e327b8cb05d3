package tree

import (
	"go/ast"
	"go/types"
	"regexp"
	"strings"
	"testing"

	"leadline/lib/base/reason"
)

// fixesIn returns the literal text that a file gives to WithFix, or to a name that begins with "fix".
func fixesIn(s source) (fixes []string) {
	take := func(expr ast.Expr) {
		if text, literal := stringOf(expr); literal {
			fixes = append(fixes, text)
		}
	}
	takeNamed := func(name string, i int, values []ast.Expr) {
		if i < len(values) && regexp.MustCompile(`^fix($|[A-Z])`).MatchString(name) {
			take(values[i])
		}
	}
	for _, call := range nodes[*ast.CallExpr](s) {
		if method, ok := call.Fun.(*ast.SelectorExpr); ok && method.Sel.Name == "WithFix" {
			take(call.Args[0])
		}
	}
	for _, assignment := range nodes[*ast.AssignStmt](s) {
		for i, target := range assignment.Lhs {
			takeNamed(types.ExprString(target), i, assignment.Rhs)
		}
	}
	for _, spec := range nodes[*ast.ValueSpec](s) {
		for i, name := range spec.Names {
			takeNamed(name.Name, i, spec.Values)
		}
	}
	return fixes
}

func TestEveryFixFitsInAStatus(t *testing.T) {
	usual := strings.NewReplacer("%s", "kubernetes-worker/10", "%v", "kubernetes-worker/10", "%q", "kubernetes-worker/10", "%d", "65535")
	found := 0
	for _, s := range sources(t) {
		for _, fix := range fixesIn(s) {
			found++
			if filled := usual.Replace(fix); len(filled) > reason.MaxFix {
				t.Errorf("%s: shorten this fix from %d bytes to %d: %s", s.path, len(filled), reason.MaxFix, filled)
			}
			if strings.Contains(fix, ": ") {
				t.Errorf("%s: a status is read as having its fix after the last colon, so take that out of %q", s.path, fix)
			}
		}
	}
	if found < 100 {
		t.Errorf("found only %d fixes", found)
	}
}
