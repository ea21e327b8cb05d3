package tree

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const troubleshooting = "docs/troubleshooting.md"

// declaration is where a reason code is defined, and what its comment says.
type declaration struct{ path, comment string }

func declaredCodes(t *testing.T) map[string]declaration {
	codes := map[string]declaration{}
	for _, s := range sources(t) {
		if within(s.folder(), "tests") {
			continue
		}
		codeType := "reason.Code"
		if s.folder() == "lib/base/reason" {
			codeType = "Code"
		}
		for _, decl := range nodes[*ast.GenDecl](s) {
			for _, spec := range decl.Specs {
				value, ok := spec.(*ast.ValueSpec)
				if !ok || value.Type == nil || types.ExprString(value.Type) != codeType {
					continue
				}
				for _, expr := range value.Values {
					code, literal := stringOf(expr)
					if !literal {
						continue
					}
					if earlier, twice := codes[code]; twice {
						t.Errorf("code %s is declared in both %s and %s", code, earlier.path, s.path)
					}
					codes[code] = declaration{s.path, strings.Join(strings.Fields(cmp.Or(value.Doc, decl.Doc).Text()), " ")}
				}
			}
		}
	}
	return codes
}

// documentedCodes returns the first column of each table that is headed "Code".
func documentedCodes(t *testing.T) []string {
	row := regexp.MustCompile("^\\| `([a-z0-9-]+)` \\| \\S.* \\| \\S.* \\|$")
	var codes []string
	inTable := false
	for line := range strings.Lines(read(t, troubleshooting)) {
		switch line = strings.TrimSpace(line); {
		case strings.HasPrefix(line, "| Code |"):
			inTable = true
		case !strings.HasPrefix(line, "|"):
			inTable = false
		case !inTable || strings.HasPrefix(line, "|---"):
		case !row.MatchString(line):
			t.Errorf("%s: this row needs a code, a meaning and a fix: %s", troubleshooting, line)
		default:
			codes = append(codes, row.FindStringSubmatch(line)[1])
		}
	}
	return codes
}

func TestEveryCodeIsDocumented(t *testing.T) {
	declared, documented := declaredCodes(t), documentedCodes(t)
	var missing strings.Builder
	for _, code := range slices.Sorted(maps.Keys(declared)) {
		if !slices.Contains(documented, code) {
			fmt.Fprintf(&missing, "\n| `%s` | MEANING | FIX |    from %s: %s", code, declared[code].path, declared[code].comment)
		}
	}
	if missing.Len() > 0 {
		t.Errorf("add these rows to %s:%s", troubleshooting, &missing)
	}
	for i, code := range documented {
		if _, exists := declared[code]; !exists {
			t.Errorf("remove the row of `%s` from %s: no such code is declared", code, troubleshooting)
		}
		if slices.Contains(documented[:i], code) {
			t.Errorf("remove the second row of `%s` from %s", code, troubleshooting)
		}
	}
}

// A code that is not a typed constant would escape TestEveryCodeIsDocumented.
func TestCodesAreTypedConstants(t *testing.T) {
	takesCode := []string{"reason.Blocked", "reason.Waiting", "reason.Working", "reason.Note", "reason.Code"}
	for _, s := range sources(t) {
		for _, call := range nodes[*ast.CallExpr](s) {
			if !slices.Contains(takesCode, types.ExprString(call.Fun)) {
				continue
			}
			if code, literal := stringOf(call.Args[0]); literal {
				t.Errorf("%s: declare %q as a constant of type reason.Code", s.path, code)
			}
		}
		for _, value := range nodes[*ast.ValueSpec](s) {
			if value.Type != nil || len(value.Values) == 0 || !strings.HasPrefix(value.Names[0].Name, "Code") {
				continue
			}
			if _, literal := stringOf(value.Values[0]); literal {
				t.Errorf("%s: give %s the type reason.Code", s.path, value.Names[0].Name)
			}
		}
	}
}
