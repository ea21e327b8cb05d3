package tree

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// longTest is one that `make test` leaves out.
type longTest struct{ name, folder string }

// assigned returns what the Makefile's line that begins so gives a variable, or "".
func assigned(makefile, begins string) string {
	_, rest, _ := strings.Cut(makefile, "\n"+begins+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func longTests(t *testing.T, makefile string) (tests []longTest) {
	t.Helper()
	declared, long := regexp.MustCompile(`(?m)^func (Test\w+)\(`), regexp.MustCompile(assigned(makefile, "LONG_SCENARIOS :="))
	for _, file := range files(t, "_test.go") {
		for _, match := range declared.FindAllStringSubmatch(read(t, file), -1) {
			test := longTest{match[1], path.Dir(file)}
			if strings.HasPrefix(test.name, "TestSoak") || test.folder == "tests/scenarios" && long.MatchString(test.name) {
				tests = append(tests, test)
			}
		}
	}
	return tests
}

func TestEveryLongTestIsInOnePartOfTheSoak(t *testing.T) {
	makefile := read(t, "Makefile")
	tests, partsOf := longTests(t, makefile), map[longTest][]string{}
	for part := range strings.FieldsSeq(assigned(makefile, "SOAK_PARTS :=")) {
		packages := strings.Fields(cmp.Or(assigned(makefile, "soak-"+part+": PACKAGES ="), "./tests/scenarios/"))
		for beginning := range strings.SplitSeq(assigned(makefile, "soak-"+part+": TESTS ="), "|") {
			found := false
			for _, test := range tests {
				if strings.HasPrefix(test.name, "Test"+beginning) && slices.Contains(packages, "./"+test.folder+"/") {
					found, partsOf[test] = true, append(partsOf[test], part)
				}
			}
			if !found {
				t.Errorf("soak-%s asks for Test%s..., and %s has no such long test", part, beginning, packages)
			}
		}
	}
	for _, test := range tests {
		if len(partsOf[test]) != 1 {
			t.Errorf("%s of %s is in the parts %q: put it in the TESTS of one soak-PART in the Makefile", test.name, test.folder, partsOf[test])
		}
	}
}
