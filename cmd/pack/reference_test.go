package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leadline/lib/base/disk"
)

func TestReferenceIsCurrent(t *testing.T) {
	want, err := reference("../../charms")
	if err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile("../../docs/reference.md")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Errorf("docs/reference.md is stale: run make reference (-want +got):\n%s", diff)
	}
}

func TestReferenceShowsEveryKindOfEntry(t *testing.T) {
	charms := t.TempDir()
	for name, content := range map[string]string{
		"metadata.yaml": `{name: store, summary: Keeps, description: Keeps things,
  requires: {db: {interface: sql, limit: 1}}, extra-bindings: {overlay: },
  resources: {payload: {type: file, filename: p, description: Programs}},
  storage: {data: {type: filesystem, location: /srv, multiple: {range: 0-1}, description: Things}}}`,
		"config.yaml": "options: {mode: {type: int, default: 0, description: \"a|b\\n<c> `<d>`\"}}",
		"actions.yaml": `{copy: {description: Copies, parallel: true, required: [to], params: {
  to: {type: [string, array], description: Where}, days: {type: integer, default: 7, minimum: 1, description: How long}}}}`,
	} {
		if err := disk.Write(filepath.Join(charms, "store", name), []byte(content), disk.Public); err != nil {
			t.Fatal(err)
		}
	}
	text, err := reference(charms)
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range []string{
		"| `mode` | int | `0` | a\\|b \\<c> `<d>` |",
		"| `copy` | no | Copies |",
		"| `copy` | `days` | integer, from 1 | `7` | How long |",
		"| `copy` | `to` | string or array | required | Where |",
		"| `db` | requirer | `sql` | 1 |",
		"| `overlay` | binding to a space only |",
		"| `payload` | file | Programs |",
		"| `data` | filesystem | 0 to 1 | `/srv` | Things |",
	} {
		if !strings.Contains(text, row) {
			t.Errorf("there is no row %q in:\n%s", row, text)
		}
	}
}
