// Package storedtest holds the golden files of the stored formats, which docs/formats.md describes.
// Clusters hold the same, so a file is never edited. The keys in them are those of tests, and guard nothing.
package storedtest

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"testing"

	"leadline/lib/base/stored"
)

//go:embed testdata
var golden embed.FS

// Samples returns the values in every golden file of a name.
func Samples(t testing.TB, name string) (samples [][]byte) {
	paths, _ := fs.Glob(golden, "testdata/*/"+name+".jsonl")
	for _, path := range paths {
		data, err := golden.ReadFile(path)
		check(t, err)
		samples = slices.AppendSeq(samples, bytes.Lines(data))
	}
	return samples
}

// Open fails the test if T refuses a golden value or loses any of what its migrations leave,
// or if none is of T's version. Memos are the paths of values that only saved work, and that T need not keep.
func Open[T any](t *testing.T, name string, memos ...string) {
	t.Helper()
	var migrations stored.Migrations[T]
	if value, ok := any(new(T)).(interface{ Migrations() stored.Migrations[T] }); ok {
		migrations = value.Migrations()
	}
	newest := 0
	for _, sample := range Samples(t, name) {
		value, err := stored.Decode[T]("golden "+name, sample)
		check(t, err)
		again, err := json.Marshal(value)
		check(t, err)
		old := parse[struct {
			Format int
			Data   json.RawMessage
		}](t, sample)
		newest = max(newest, old.Format)
		for _, migrate := range migrations[old.Format-1:] {
			old.Data, err = migrate(old.Data)
			check(t, err)
		}
		kept := leaves(t, again)
		for path, want := range leaves(t, old.Data) {
			if kept[path] != want && !slices.Contains(memos, path) {
				t.Errorf("%T reads %s%s of version %d as %q, not %q", value, name, path, old.Format, kept[path], want)
			}
		}
	}
	if newest != stored.Version[T]() {
		t.Errorf("no golden file %s.jsonl has version %d", name, stored.Version[T]())
	}
}

// leaves returns the plain values of JSON, by their path.
func leaves(t testing.TB, data []byte) map[string]string {
	found := map[string]string{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, field := range value {
				walk(path+"."+key, field)
			}
		case []any:
			for i, item := range value {
				walk(fmt.Sprintf("%s[%d]", path, i), item)
			}
		default:
			found[path] = fmt.Sprint(value)
		}
	}
	walk("", parse[any](t, data))
	return found
}

func parse[T any](t testing.TB, data []byte) (value T) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	check(t, decoder.Decode(&value))
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
