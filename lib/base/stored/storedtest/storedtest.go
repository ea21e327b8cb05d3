// Package storedtest holds a sample of each stored type as format 1 wrote it.
// Clusters hold the same, so a sample is never edited: a new format adds a folder.
// The keys in the samples were made for them and guard nothing.
package storedtest

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"leadline/lib/base/stored"
)

//go:embed format1
var samples embed.FS

// Sample returns the sample of a name.
func Sample(t testing.TB, name string) []byte {
	t.Helper()
	data, err := samples.ReadFile("format1/" + name + ".json")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Open decodes a sample, and fails the test if T refuses it or loses any of it.
// Memos are the paths of values that only saved work, and that T need not keep.
func Open[T any](t testing.TB, name string, memos ...string) T {
	t.Helper()
	sample := Sample(t, name)
	value, err := stored.Decode[T]("sample "+name, sample)
	if err != nil {
		t.Fatal(err)
	}
	again, err := stored.Encode(value)
	if err != nil {
		t.Fatal(err)
	}
	kept := leaves(t, again)
	for path, want := range leaves(t, sample) {
		if kept[path] != want && !slices.Contains(memos, path) {
			t.Errorf("%T reads %s%s as %q, and format 1 wrote %q", value, name, path, kept[path], want)
		}
	}
	return value
}

// leaves returns the plain values of stored data, by their path.
func leaves(t testing.TB, encoded []byte) map[string]string {
	var envelope struct{ Data any }
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	if err := decoder.Decode(&envelope); err != nil {
		t.Fatal(err)
	}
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
	walk("", envelope.Data)
	return found
}
