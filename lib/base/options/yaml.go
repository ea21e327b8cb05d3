package options

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 32
	// maxExpanded bounds what aliases may blow a value up to, in bytes.
	maxExpanded = 4 * MaxSize
)

// codeFence is the first or last line of a block that was pasted from a web page.
var codeFence = regexp.MustCompile("(?m)^```\\w* *$")

// YAML reads one YAML (or JSON) mapping. Empty text gives an empty Document.
func YAML(text string) (Document, error) {
	text, err := clean(text)
	if err != nil {
		return nil, err
	}
	root, err := parseMapping(text)
	if err != nil {
		return nil, err
	}
	tree, err := new(expansion).mapping(root, 0)
	if err != nil || len(tree) == 0 {
		return nil, err
	}
	return json.Marshal(tree)
}

// parseMapping returns the only document in text, or an empty mapping.
func parseMapping(text string) (*yaml.Node, error) {
	var root *yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(codeFence.ReplaceAllString(text, "")))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, syntaxError(err, text)
		}
		switch node := document.Content[0]; {
		case node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null":
		case root != nil:
			return nil, fmt.Errorf("line %d: a second YAML document starts: give only one", document.Line)
		case node.Kind != yaml.MappingNode:
			return nil, fmt.Errorf("line %d: %s is not of the form key: value", node.Line, quote(lineOf(text, node.Line)))
		default:
			root = node
		}
	}
	return cmp.Or(root, &yaml.Node{Kind: yaml.MappingNode}), nil
}

// syntaxError adds the text of the line that the parser names.
func syntaxError(err error, text string) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	var line int
	if _, err := fmt.Sscanf(message, "line %d:", &line); err != nil {
		// The parser gives no number for the first line, nor for an unknown anchor.
		if strings.HasPrefix(message, "unknown anchor") {
			return errors.New(message)
		}
		line, message = 1, "line 1: "+message
	}
	near := lineOf(text, line)
	if strings.HasPrefix(strings.TrimLeft(near, " "), "\t") {
		message = fmt.Sprintf("line %d: indent with spaces, not a tab,", line)
	}
	if near = strings.TrimSpace(near); near != "" {
		message += " near " + quote(near)
	}
	return errors.New(message)
}

func lineOf(text string, number int) string {
	lines := strings.Split(text, "\n")
	if number < 1 || number > len(lines) {
		return ""
	}
	return lines[number-1]
}

func follow(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// expansion turns YAML nodes into JSON values, and counts what that costs.
type expansion struct{ size int }

func (e *expansion) value(node *yaml.Node, depth int) (any, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("line %d: nested more than %d deep", node.Line, maxDepth)
	}
	if e.size += 1 + len(node.Value); e.size > maxExpanded {
		return nil, fmt.Errorf("line %d: aliases expand to over %d bytes", node.Line, maxExpanded)
	}
	switch node.Kind {
	case yaml.MappingNode:
		return e.mapping(node, depth)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			var err error
			if items[i], err = e.value(follow(item), depth+1); err != nil {
				return nil, err
			}
		}
		return items, nil
	}
	return scalar(node)
}

func (e *expansion) mapping(node *yaml.Node, depth int) (map[string]any, error) {
	tree := map[string]any{}
	var inherited []any
	for pair := range slices.Chunk(node.Content, 2) {
		key, child := follow(pair[0]), follow(pair[1])
		if key.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("line %d: a key must be plain text", key.Line)
		}
		if _, twice := tree[key.Value]; twice {
			return nil, fmt.Errorf("line %d: key %s is given twice", key.Line, quote(key.Value))
		}
		e.size += len(key.Value)
		value, err := e.value(child, depth+1)
		if err != nil {
			return nil, err
		}
		if key.ShortTag() != "!!merge" {
			tree[key.Value] = value
		} else if several, ok := value.([]any); ok {
			inherited = append(inherited, several...)
		} else {
			inherited = append(inherited, value)
		}
	}
	for _, source := range inherited {
		parent, ok := source.(map[string]any)
		if !ok {
			return nil, fmt.Errorf("line %d: << needs a mapping", node.Line)
		}
		for key, value := range parent {
			if _, own := tree[key]; !own {
				tree[key] = value
			}
		}
	}
	return tree, nil
}

// scalar reads a value as Kubernetes does: a date stays text, and an unquoted
// yes or off is a boolean.
func scalar(node *yaml.Node) (any, error) {
	switch node.ShortTag() {
	case "!!null", "!!bool", "!!int", "!!float":
		var value any
		err := node.Decode(&value)
		if number, _ := value.(float64); err != nil || math.IsInf(number, 0) || math.IsNaN(number) {
			return nil, fmt.Errorf("line %d: cannot use the value %s", node.Line, quote(node.Value))
		}
		return value, nil
	}
	if node.Style == 0 {
		switch strings.ToLower(node.Value) {
		case "yes", "on":
			return true, nil
		case "no", "off":
			return false, nil
		}
	}
	return node.Value, nil
}
