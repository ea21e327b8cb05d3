package options_test

import (
	"fmt"
	"strings"
	"testing"

	"leadline/lib/base/options"
)

func TestYAML(t *testing.T) {
	accepts(t, options.YAML, options.Document(`{"a":{"b":true},"c":"2024-01-02"}`),
		"a:\n  b: true\nc: 2024-01-02", "```yaml\na: {b: on}\nc: 2024-01-02\n```",
		"---\n{a: {b: yes}, c: '2024-01-02'}\n---", `{"a": {"b": true}, "c": "2024-01-02"}`, "  a: {b: True}\n  c: 2024-01-02")
	accepts(t, options.YAML, options.Document(`{"a":{"b":1,"c":"no"},"d":{"b":2,"c":"no"}}`), "a: &x {b: 1, c: 'no'}\nd: {<<: *x, b: 2}")
	accepts(t, options.YAML, nil, "", "# nothing", "{}", "---", "null")
	bomb := "k0: &k0 [x, x]\n"
	for i := 1; i < 25; i++ {
		bomb += fmt.Sprintf("k%d: &k%[1]d [*k%d, *k%[2]d]\n", i, i-1)
	}
	refuses(t, options.YAML, map[string]string{
		"a: 1\nb: 2\na: 3": `line 3: key "a" is given twice`, "a:\n\tb: 2": "line 2: indent with spaces", "a: b: c": "line 1", "a: b: c\nd: 1": "line 1",
		"maxPods=5": `line 1: "maxPods=5"`, "- a": "line 1", "a: 1\n---\nb: 2": "second YAML document", "a: .inf": `".inf"`,
		"a: &a [*a]": "nested more than", "a: " + strings.Repeat("[", 99) + strings.Repeat("]", 99): "nested more than", bomb: "aliases expand",
	})
}

func TestOver(t *testing.T) {
	const base = `{"big":9007199254740993,"list":[1,2],"map":{"a":1,"b":2}}`
	for text, want := range map[string]string{
		"":                             base,
		"map:":                         base,
		"map: {}":                      base,
		"{list: [3], map: {b: false}}": `{"big":9007199254740993,"list":[3],"map":{"a":1,"b":false}}`,
	} {
		if got, err := mustParse(t, options.YAML, text).Over([]byte(base)); err != nil || string(got) != want {
			t.Errorf("%q: got %s, %v, want %s", text, got, err, want)
		}
	}
}

func TestDocumentWithout(t *testing.T) {
	const refused = "a.b is set by the charm"
	for text, want := range map[string]string{
		"": "", "b: 1": `{"b":1}`, "a: {b: 7, c: 1}": `{"a":{"c":1}}`, "x: ''": "{}",
		"a: {b: 1}": refused, "a: {b: {c: 1}}": refused, "A: {B: 1}": refused, "a: 5": refused,
		"{a: {b: 1}, x: 1}": "leave out x, a.b, which",
	} {
		rest, err := mustParse(t, options.YAML, text).Without([]byte(`{"a": {"b": 7}}`), "x", "a.b")
		if err == nil && string(rest) != want || err != nil && (want == "" || !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("%q: got %s (%v), want %s", text, rest, err, want)
		}
	}
}

func TestCheck(t *testing.T) {
	type config struct {
		MaxPods int32 `json:"maxPods"`
		Logging struct {
			Format string `json:"format"`
		} `json:"logging"`
	}
	check := func(text string) (got config, err error) {
		document, err := options.YAML(text)
		if err == nil {
			err = document.Check(&got)
		}
		return got, err
	}
	accepts(t, check, config{MaxPods: 5}, "maxPods: 5")
	accepts(t, check, config{}, "")
	refuses(t, check, map[string]string{
		"maxpods: 5": `unknown field "maxpods"`, "logging: {colour: 1}": `unknown field "logging.colour"`,
		"maxPods: many": `field "maxPods" must be a number`, "logging: {format: 1}": `field "logging.format" must be text`,
	})
}
