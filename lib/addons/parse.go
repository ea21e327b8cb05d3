package addons

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"leadline/lib/base/options"
	"leadline/lib/base/reason"
)

// The limits of one Parse or ReadArchive.
const (
	// MaxSize is the most text, in bytes, with YAML's aliases written out.
	MaxSize = 16 << 20
	// MaxDocumentSize is the longest document, in bytes.
	MaxDocumentSize = 4 << 20
	// MaxDepth is the deepest nesting.
	MaxDepth = 100
	// MaxObjects is the most objects.
	MaxObjects = 1000
)

// Parse reads a file of YAML or JSON: one or more documents, each an object, a
// List or an array of them. Its error is a reason with the file, document and line.
func Parse(name string, data []byte) ([]Object, error) { return ParseAll([]File{{name, data}}) }

// ParseAll is Parse for several files, under one set of limits.
func ParseAll(files []File) ([]Object, error) {
	var p parser
	for _, file := range files {
		if err := p.file(file.Name, file.Data); err != nil {
			return nil, err
		}
	}
	return p.objects, nil
}

// ParseValues reads a file that holds one mapping, such as a chart's values, and returns it as JSON.
func ParseValues(file File) ([]byte, error) {
	var p parser
	var values any = map[string]any{}
	first := true
	for doc := range documents(options.Text(file.Data)) {
		where := func(line int) string { return fmt.Sprintf("%s, line %d", file.Name, doc.line+line-1) }
		value, fault := p.decode(doc.text)
		if fault != nil {
			return nil, invalid(where(fault.line), fault.message)
		}
		if _, isMapping := value.(map[string]any); !isMapping || !first {
			return nil, invalid(where(1), "values are one mapping, of the form key: value")
		}
		values, first = value, false
	}
	return json.Marshal(values)
}

// parser gathers the objects of several files under one set of limits.
type parser struct {
	objects []Object
	// size is what YAML has expanded to so far.
	size int
}

// document is a part of a file, with the line on which it begins.
type document struct {
	text string
	line int
}

func (p *parser) file(name string, data []byte) error {
	if len(data) > MaxSize {
		return tooLarge(name)
	}
	number := 0
	for doc := range documents(options.Text(data)) {
		number++
		where := func(line int) string { return fmt.Sprintf("%s, document %d, line %d", name, number, doc.line+line-1) }
		value, fault := p.decode(doc.text)
		if fault != nil {
			return invalid(where(fault.line), fault.message)
		}
		if err := p.add(value, where(1)); err != nil {
			return err
		}
	}
	return nil
}

func invalid(where, message string) error {
	return reason.Blocked(CodeInvalid, "%s: %s", where, message).WithDetail("%s: %s", where, message)
}

func tooLarge(name string) error {
	return reason.Blocked(CodeInvalid, "%s holds over %d MiB", name, MaxSize>>20).WithFix("apply a part of it with kubectl")
}

// fault is what is wrong with a document, at a line counted from its start.
type fault struct {
	line    int
	message string
}

func (p *parser) decode(text string) (any, *fault) {
	if len(text) > MaxDocumentSize {
		return nil, &fault{1, fmt.Sprintf("one document holds over %d MiB", MaxDocumentSize>>20)}
	}
	for i, r := range text {
		if r == 0 || r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)) {
			return nil, &fault{1 + strings.Count(text[:i], "\n"), "this is not UTF-8 text"}
		}
	}
	data := []byte(text)
	if !json.Valid(data) {
		var f *fault
		if data, f = p.yamlToJSON(text); f != nil {
			return nil, f
		}
	}
	var value any
	if err := kjson.Unmarshal(data, &value); err != nil {
		return nil, &fault{1, err.Error()}
	}
	if deeperThan(MaxDepth, value) {
		return nil, tooDeep(1)
	}
	return value, nil
}

func tooDeep(line int) *fault { return &fault{line, fmt.Sprintf("nested more than %d deep", MaxDepth)} }

func deeperThan(limit int, value any) bool {
	children, _ := value.([]any)
	if fields, ok := value.(map[string]any); ok {
		children = slices.Collect(maps.Values(fields))
	}
	return limit < 0 || slices.ContainsFunc(children, func(child any) bool { return deeperThan(limit-1, child) })
}

func (p *parser) add(value any, where string) error {
	switch value := value.(type) {
	case nil:
		return nil
	case []any:
		for i, item := range value {
			if err := p.add(item, fmt.Sprintf("%s, item %d", where, i+1)); err != nil {
				return err
			}
		}
		return nil
	case map[string]any:
		kind, _ := value["kind"].(string)
		if items, has := value["items"]; has && strings.HasSuffix(kind, "List") {
			return p.add(items, where)
		}
		if len(p.objects) == MaxObjects {
			return invalid(where, fmt.Sprintf("over %d objects", MaxObjects))
		}
		object, err := newObject(value, where)
		if err != nil {
			return invalid(where, err.Error())
		}
		p.objects = append(p.objects, object)
		return nil
	}
	return invalid(where, fmt.Sprintf("%q is no Kubernetes object", reason.Cut(fmt.Sprint(value), 40)))
}

// documents yields the documents that hold more than comments, each from its
// first line of content.
func documents(text string) iter.Seq[document] {
	if stream := jsonStream(text); stream != nil {
		return slices.Values(stream)
	}
	return func(yield func(document) bool) {
		start, first, offset, number := 0, 0, 0, 0
		for line := range strings.Lines(text) {
			number++
			end := offset + len(line)
			if width := markerWidth(line); width > 0 {
				if first > 0 && !yield(document{text[start:offset], first}) {
					return
				}
				first, offset = 0, offset+width
			}
			if content := strings.TrimSpace(text[offset:end]); first == 0 && content != "" && content[0] != '#' {
				start, first = offset, number
			}
			offset = end
		}
		if first > 0 {
			yield(document{text[start:], first})
		}
	}
}

// markerWidth returns how much of a line marks the edge of a document. The code
// fence of a pasted block counts as one.
func markerWidth(line string) int {
	switch {
	case strings.HasPrefix(line, "```"), strings.HasPrefix(line, "%YAML"):
		return len(line)
	case !strings.HasPrefix(line, "---") && !strings.HasPrefix(line, "..."):
		return 0
	case len(line) == 3 || strings.ContainsAny(line[3:4], " \t\n"):
		return 3
	}
	return 0
}

// jsonStream splits JSON values that follow one another, as jq prints them. It
// returns nil for any other text.
func jsonStream(text string) []document {
	var stream []document
	decoder := json.NewDecoder(strings.NewReader(text))
	line, counted := 1, 0
	for len(stream) <= MaxObjects {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return stream
		} else if err != nil || !bytes.ContainsAny(raw[:1], "{[") {
			break
		}
		start := int(decoder.InputOffset()) - len(raw)
		line, counted = line+strings.Count(text[counted:start], "\n"), start
		stream = append(stream, document{string(raw), line})
	}
	if len(stream) < 2 {
		return nil
	}
	// What is left goes on as one document, whose error will name its line.
	last := &stream[len(stream)-1]
	rest := strings.TrimLeft(text[counted+len(last.text):], " \t\n")
	return append(stream, document{rest, line + strings.Count(text[counted:len(text)-len(rest)], "\n")})
}
