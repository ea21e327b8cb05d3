package options

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	strictjson "sigs.k8s.io/json"
)

// Document is a mapping in compact JSON. An empty Document sets nothing.
type Document []byte

// MarshalJSON writes the mapping itself, and null for an empty Document.
func (d Document) MarshalJSON() ([]byte, error) {
	if len(d) == 0 {
		return []byte("null"), nil
	}
	return d, nil
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (d *Document) UnmarshalJSON(data []byte) error {
	tree, err := decodeTree(data)
	if err != nil || len(tree) == 0 {
		*d = nil
		return err
	}
	*d, err = json.Marshal(tree)
	return err
}

// Over merges d into the JSON mapping base. Mappings merge key by key, lists and
// plain values replace, and a key with no value leaves the default alone.
func (d Document) Over(base []byte) ([]byte, error) {
	tree, err := decodeTree(base)
	if err != nil {
		return nil, err
	}
	over, err := decodeTree(d)
	if err != nil {
		return nil, err
	}
	return json.Marshal(mergeTrees(tree, over))
}

func mergeTrees(base, over map[string]any) map[string]any {
	if base == nil {
		base = map[string]any{}
	}
	for key, value := range over {
		switch value := value.(type) {
		case nil:
		case map[string]any:
			below, _ := base[key].(map[string]any)
			base[key] = mergeTrees(below, value)
		default:
			base[key] = value
		}
	}
	return base
}

// Without takes out the dotted paths that the charm owns, and names all that do not just repeat their value in the JSON mapping ours.
// A plain value in the place of a mapping above one counts too, and an empty one does not.
func (d Document) Without(ours []byte, ownedPaths ...string) (Document, error) {
	tree, err := decodeTree(d)
	if err != nil || len(tree) == 0 {
		return nil, err
	}
	own, err := decodeTree(ours)
	if err != nil {
		return nil, err
	}
	var differing []string
	for _, path := range ownedPaths {
		if !take(tree, own, strings.Split(path, ".")) {
			differing = append(differing, path)
		}
	}
	rest, err := json.Marshal(tree)
	return rest, errors.Join(err, setByCharm(differing))
}

// take deletes a path from the tree, and reports whether it said nothing that ours does not.
func take(tree, ours map[string]any, path []string) (agrees bool) {
	agrees = true
	for key, value := range tree {
		if !strings.EqualFold(key, path[0]) {
			continue
		}
		if below, isMapping := value.(map[string]any); isMapping && len(path) > 1 {
			oursBelow, _ := ours[path[0]].(map[string]any)
			agrees = take(below, oursBelow, path[1:]) && agrees
			continue
		}
		list, isList := value.([]any)
		empty := value == nil || value == "" || isList && len(list) == 0
		agrees = agrees && (empty || reflect.DeepEqual(value, ours[path[0]]))
		delete(tree, key)
	}
	return agrees
}

// Sets reports whether d gives a value to the dotted path.
func (d Document) Sets(path string) bool {
	tree, _ := decodeTree(d) // One that cannot be read sets nothing.
	return touches(tree, strings.Split(path, "."))
}

// Nest returns a Document that sets one dotted path.
func Nest(path string, value json.RawMessage) Document {
	for _, key := range slices.Backward(strings.Split(path, ".")) {
		value = fmt.Appendf(nil, "{%q:%s}", key, value)
	}
	return Document(value)
}

// touches ignores letter case, because some programs' decoders do.
func touches(tree map[string]any, path []string) bool {
	for key, value := range tree {
		if value == nil || !strings.EqualFold(key, path[0]) {
			continue
		}
		below, isMapping := value.(map[string]any)
		if len(path) == 1 || !isMapping || touches(below, path[1:]) {
			return true
		}
	}
	return false
}

// Check decodes d into the struct that into points at, and names a field that
// is unknown or has the wrong type. Letter case counts, as it does in Kubernetes.
func (d Document) Check(into any) error {
	unknown, err := d.decode(into)
	if err == nil && len(unknown) > 0 {
		return unknown[0]
	}
	return err
}

// CheckTypes is Check for a struct that may lack fields of a newer release.
func (d Document) CheckTypes(into any) error {
	_, err := d.decode(into)
	return err
}

func (d Document) decode(into any) (unknown []error, err error) {
	if len(d) == 0 {
		return nil, nil
	}
	unknown, err = strictjson.UnmarshalStrict(d, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("field %q must be %s (found: %s)", wrong.Field, describeType(wrong.Type), wrong.Value)
	}
	return unknown, err
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "text in quotes"
	case reflect.Slice, reflect.Array:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "a mapping"
	}
	return "a number that fits " + t.Kind().String()
}

func decodeTree(data []byte) (map[string]any, error) {
	var tree map[string]any
	if len(data) == 0 {
		return tree, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return nil, fmt.Errorf("cannot read a JSON mapping: %w", err)
	}
	return tree, nil
}
