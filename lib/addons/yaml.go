package addons

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
	kyaml "sigs.k8s.io/yaml"
)

var (
	numbered = regexp.MustCompile(`(?s)^yaml: line (\d+): (.*)`)
	// grammar matches the errors of the parser proper, not of its scanner.
	grammar = regexp.MustCompile(`^did not find expected (key|node content|'-' indicator|',' or|<document start>)`)
)

// yamlToJSON converts one document with kubectl's own library, so that every
// value means what it does there. That library knows no lines and few limits,
// so the document's tree is inspected first.
func (p *parser) yamlToJSON(text string) ([]byte, *fault) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		// The second round finds text after the document's end, which the conversion would drop.
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, syntaxFault(text, err)
		}
		if f := p.inspect(&root, -1); f != nil {
			return nil, f
		}
	}
	data, err := kyaml.YAMLToJSON([]byte(text))
	if err != nil {
		return nil, faultOf(err)
	}
	return data, nil
}

func (p *parser) inspect(node *yaml.Node, depth int) *fault {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if depth > MaxDepth {
		return tooDeep(node.Line)
	}
	// Counting a node as several bytes also bounds the memory for many short ones.
	if p.size += max(len(node.Value), 4); p.size > MaxSize {
		return &fault{node.Line, fmt.Sprintf("the text expands to over %d MiB", MaxSize>>20)}
	}
	keys := map[string]bool{}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			if child.Kind == yaml.MappingNode {
				return &fault{child.Line, "{{ }} is a template; render it first"}
			}
			if keys[child.Value] && child.Value != "<<" {
				return &fault{child.Line, fmt.Sprintf("key %q is given twice; is a --- missing?", child.Value)}
			}
			keys[child.Value] = true
		}
		if f := p.inspect(child, depth+1); f != nil {
			return f
		}
	}
	return nil
}

func faultOf(err error) *fault {
	match := numbered.FindStringSubmatch(err.Error())
	if match == nil {
		return &fault{1, strings.TrimPrefix(err.Error(), "yaml: ")}
	}
	line, _ := strconv.Atoi(match[1])
	if grammar.MatchString(match[2]) {
		line++ // These are counted from 0.
	}
	return &fault{line, match[2]}
}

// syntaxFault finds the line to blame. The tree's library names where the broken
// block begins, and kubectl's where it breaks.
func syntaxFault(text string, err error) *fault {
	f := faultOf(err)
	if strings.Contains(f.message, "exceeded max depth") {
		return tooDeep(f.line)
	}
	if grammar.MatchString(f.message) || strings.Contains(f.message, "tab character") {
		var discard struct{}
		if err := yamlv2.Unmarshal([]byte(text), &discard); err != nil && numbered.MatchString(err.Error()) {
			f = faultOf(err)
		}
	}
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	f.line = min(f.line, len(lines))
	if strings.HasPrefix(strings.TrimLeft(lines[f.line-1], " "), "\t") {
		f.message = "indent with spaces, not tabs"
	}
	// The parser may notice it only on the next line.
	for line := max(f.line-1, 1); line <= f.line; line++ {
		if strings.ContainsRune(lines[line-1], '\u00A0') {
			return &fault{line, "a no-break space stands for a plain one; retype it"}
		}
	}
	return f
}
