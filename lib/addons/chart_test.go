package addons

import (
	"fmt"
	"strings"
	"testing"

	"leadline/lib/base/reason"
)

func TestChartsFindTheirReleaseAndValues(t *testing.T) {
	chart := gzipped(t, tarOf(t, "web/Chart.yaml", "name: web"))
	for want, entries := range map[string][]string{
		"web in web with web.values.yaml; 1 objects":           {"web-1.2.3.tgz", chart, "web.values.yaml", "a: 1", "more.yaml", firstYAML},
		"web in shop with values.yml; 0 objects":               {"./Web.shop-v1.2.3-rc.1 (2).tgz", chart, "./values.yml", "a: 1"},
		"a in a with c/values-a.json; b in b with ; 0 objects": {"c/a.tgz", chart, "c/b.tar.gz", chart, "c/values-a.json", "{}"},
		"1 objects": {"backup.tgz", gzipped(t, tarOf(t, "notes.txt", "")), "more.yaml", firstYAML},
	} {
		archive, err := readArchive("addons.yaml", strings.NewReader(tarOf(t, entries...)))
		var got string
		for _, c := range archive.Charts {
			got += fmt.Sprintf("%s in %s with %s; ", c.Release, c.Namespace, c.Values.Name)
		}
		if got += fmt.Sprint(len(archive.Objects), " objects"); got != want || err != nil {
			t.Errorf("got %s (%v), want %s", got, err, want)
		}
	}
	for want, entries := range map[string][]string{
		"web/Chart.yaml: this is a chart that is not packaged": {"web/Chart.yaml", "name: web"},
		"web-1.0.0.tgz is release web too":                     {"web-1.0.0.tgz", chart, "web-2.0.0.tgz", chart},
		"values.yaml has the values of web already":            {"web.tgz", chart, "values.yaml", "", "web-values.yaml", ""},
		"name it RELEASE.tgz":                                  {"my_web.tgz", chart},
		"web.tgz: the file is damaged":                         {"web.tgz", chart[:len(chart)/2]},
		"values.yaml, document 1, line 1: no apiVersion":       {"a.tgz", chart, "b.tgz", chart, "values.yaml", "a: 1"},
	} {
		_, err := readArchive("addons.yaml", strings.NewReader(tarOf(t, entries...)))
		wantReason(t, err, reason.LevelBlocked, CodeInvalid, want)
	}
}

func TestParseValues(t *testing.T) {
	for text, want := range map[string]string{"": "{}", "# none\n": "{}", "\ufeff---\r\na: {b: 1}\r\n": `{"a":{"b":1}}`, `{"a": null}`: `{"a":null}`} {
		if got, err := ParseValues(File{"v.yaml", []byte(text)}); string(got) != want || err != nil {
			t.Errorf("%q: got %s (%v), want %s", text, got, err, want)
		}
	}
	for text, want := range map[string]string{"a: 1\n\tb: 2": "v.yaml, line 2: indent", "- a": "one mapping", "a: 1\n---\nb: 2": "one mapping"} {
		_, err := ParseValues(File{"v.yaml", []byte(text)})
		wantReason(t, err, reason.LevelBlocked, CodeInvalid, want)
	}
}
