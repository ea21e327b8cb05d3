package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestOnlyReachableFlawsCount(t *testing.T) {
	var report strings.Builder
	for _, f := range []struct{ id, fixed, pkg, function string }{
		{"imported", "v2", "m/a", ""},
		{"called", "v2", "m/a", "Parse"},
		{"called", "v2", "m/a", "Print"},
		{"unfixed", "", "m/a", "Parse"},
		{"elsewhere", "v2", "m/serverless", "Dial"},
		{"there", "v2", "m/server/http", "Serve"},
	} {
		fmt.Fprintf(&report, `{"osv": {"id": %q, "summary": "bad"}}
			{"finding": {"osv": %[1]q, "fixed_version": %q, "trace": [{"module": "m", "version": "v1", "package": %q, "function": %q}]}}`,
			f.id, f.fixed, f.pkg, f.function)
	}
	flaws, err := reachableFlaws(strings.NewReader(report.String()), []location{{Advisories: []string{"elsewhere", "there"}, Packages: []string{"m/server/..."}}})
	must(t, err)
	if diff := cmp.Diff("[called in m v1, fixed in v2: bad there in m v1, fixed in v2: bad unfixed in m v1, no fix: bad]", fmt.Sprint(flaws)); diff != "" {
		t.Error(diff)
	}
}

func TestNoAdvisoryIsWaivedWhole(t *testing.T) {
	_, err := readLocations("../../pins/advisories.yaml")
	must(t, err)
	_, err = readLocations(filepath.Join(writeFiles(t, t.TempDir(), map[string]string{"a.yaml": "- advisories: [GO-1]"}), "a.yaml"))
	wantError(t, err, "it names no packages for GO-1")
}
