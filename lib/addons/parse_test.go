package addons

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/base/reason"
)

const (
	firstYAML  = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    one\n    ---\n    two\n"
	secondYAML = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: b\n"
	bothYAML   = firstYAML + "---\n" + secondYAML
	firstJSON  = `{"apiVersion":"v1","data":{"text":"one\n---\ntwo\n"},"kind":"ConfigMap","metadata":{"name":"a"}}`
	secondJSON = `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"b"}}`
)

func wantJSON(t *testing.T, objects []Object, err error, want ...string) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, object := range objects {
		data, err := json.Marshal(object.Object)
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, string(data))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func wantReason(t *testing.T, err error, level reason.Level, code reason.Code, text string) {
	t.Helper()
	if r := reason.Of(err); r == nil || r.Level != level || r.Code != code || !strings.Contains(r.Line(), text) {
		t.Errorf("got %#v, want %s, %s and %q", r, level, code, text)
	}
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func spellings() map[string]string {
	return map[string]string{
		"clean":            bothYAML,
		"Windows":          "\uFEFF" + strings.ReplaceAll(bothYAML, "\n", "\r\n"),
		"PowerShell":       inUTF16(binary.LittleEndian, bothYAML),
		"big-endian":       inUTF16(binary.BigEndian, bothYAML),
		"joined files":     "\uFEFF" + firstYAML + "\uFEFF---\n" + secondYAML,
		"empty documents":  "---\n---\n# none\n---\n" + firstYAML + "--- # next\nnull\n...\n---\n" + secondYAML + "---",
		"code fence":       "```yaml\n" + bothYAML + "```\n",
		"on the marker":    "%YAML 1.1\n--- " + firstJSON + "\n--- " + secondJSON,
		"List":             `{"apiVersion":"v1","kind":"List","items":[` + firstJSON + "," + secondJSON + "]}",
		"List in a List":   "kind: List\nitems:\n- kind: ConfigMapList\n  items: [" + firstJSON + "]\n- " + secondJSON,
		"array with tabs":  "[\n\t" + firstJSON + ",\n\t" + secondJSON + "\n]",
		"stream":           firstJSON + "\n" + secondJSON + "\n",
		"from kubectl get": bothYAML + "  uid: x\n  resourceVersion: '7'\n  managedFields: []\nstatus: {phase: Active}\n",
	}
}

func TestParseReadsEverySpellingAlike(t *testing.T) {
	for name, text := range spellings() {
		t.Run(name, func(t *testing.T) {
			objects, err := Parse("a.yaml", []byte(text))
			wantJSON(t, objects, err, firstJSON, secondJSON)
		})
	}
}

func TestParseReadsValuesAsKubectlDoes(t *testing.T) {
	objects, err := Parse("a.yaml", []byte(secondYAML+
		"spec: {a: &a {mode: 0644, big: 9007199254740993}, b: {<<: *a, mode: yes}, day: 2024-01-02}"))
	wantJSON(t, objects, err, strings.TrimSuffix(secondJSON, "}")+
		`,"spec":{"a":{"big":9007199254740993,"mode":420},"b":{"big":9007199254740993,"mode":true},"day":"2024-01-02"}}`)
}

func TestParseSaysWhereAndWhat(t *testing.T) {
	laughs := "a0: &a0 " + strings.Repeat("x", 1000) + "\n"
	for i := range 30 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for _, test := range []struct{ name, text, want string }{
		{"indentation", bothYAML + " labels: {}\n", "a.yaml, document 2, line 15: did not find expected key"},
		{"tab", bothYAML + "\tlabels: {}\n", "document 2, line 15: indent with spaces"},
		{"no-break space", "apiVersion:\u00A0v1\nkind: A\n", "line 1: a no-break space"},
		{"lost marker", firstYAML + secondYAML, `document 1, line 10: key "apiVersion" is given twice`},
		{"template", secondYAML + "spec: {{ .Values }}\n", "line 5: {{ }} is a template"},
		{"lost comma", "{\n\"a\": \"1\",\n\"b\": \"2\"\n\"c\": 3}", "line 4: did not find expected ','"},
		{"broken stream", firstJSON + "\n" + secondJSON + "\n{\"a\": ]", "document 3, line 3"},
		{"text after the end", secondJSON + "\nmore", "line 2"},
		{"no kind", firstYAML + "---\n# comment\napiVersion: v1\n", "document 2, line 12: no kind"},
		{"no name", "kind: List\nitems: [" + firstJSON + ", {apiVersion: v1, kind: Pod}]", "line 1, item 2: no metadata.name"},
		{"number for a name", "{apiVersion: v1, kind: Pod, metadata: {name: 1}}", "metadata.name is not text"},
		{"number for a namespace", secondYAML + "  namespace: 1\n", "metadata.namespace is not text"},
		{"boolean annotation", secondYAML + "  annotations: {a: true}\n", "metadata.annotations is not text"},
		{"path for a name", "{apiVersion: v1, kind: Pod, metadata: {name: a/b}}", "may not contain '/'"},
		{"bad version", "{apiVersion: a/b/c, kind: Pod, metadata: {name: a}}", "is no apiVersion"},
		{"web page", "<html>Not Found</html>", `"<html>Not Found</html>" is no Kubernetes object`},
		{"Latin-1", secondYAML + "# caf\xe9\n", "line 5: this is not UTF-8"},
		{"deep JSON", strings.Repeat("[", 500) + strings.Repeat("]", 500), "nested more than 100 deep"},
		{"very deep", strings.Repeat("[", 100000), "nested more than 100 deep"},
		{"alias of itself", "a: &a [*a]", "nested more than 100 deep"},
		{"alias bomb", laughs, "expands to over 16 MiB"},
		{"long document", "a: " + strings.Repeat("x", MaxDocumentSize), "one document holds over 4 MiB"},
		{"long file", strings.Repeat("\n", MaxSize+1), "a.yaml holds over 16 MiB"},
		{"many objects", strings.Repeat(secondJSON+"\n", MaxObjects+5), "over 1000 objects"},
	} {
		t.Run(test.name, func(t *testing.T) {
			objects, err := Parse("a.yaml", []byte(test.text))
			wantReason(t, err, reason.LevelBlocked, CodeInvalid, test.want)
			if objects != nil {
				t.Errorf("got %d objects beside the error", len(objects))
			}
		})
	}
}

// tarOf packs pairs of name and text.
func tarOf(t testing.TB, entries ...string) string {
	var data bytes.Buffer
	files := tar.NewWriter(&data)
	for i := 0; i < len(entries); i += 2 {
		header := &tar.Header{Name: entries[i], Size: int64(len(entries[i+1]))}
		if strings.HasPrefix(header.Name, "link") {
			header.Typeflag, header.Linkname = tar.TypeSymlink, "other.yaml"
		}
		if err := files.WriteHeader(header); err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(files, entries[i+1])
	}
	if err := files.Close(); err != nil {
		t.Fatal(err)
	}
	return data.String()
}

func gzipped(t testing.TB, text string) string {
	var data bytes.Buffer
	w := gzip.NewWriter(&data)
	fmt.Fprint(w, text)
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return data.String()
}

func TestReadArchive(t *testing.T) {
	read := func(content string) ([]Object, error) {
		file := filepath.Join(t.TempDir(), "addons.yaml")
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		archive, err := ReadArchive(file)
		return archive.Objects, err
	}
	packed := tarOf(t, "./a.YML", firstYAML, "README.md", "no", "._a.yaml", "\x00", ".github/ci.yml", "on: push", "b/b.json", secondJSON)
	for _, content := range []string{bothYAML, gzipped(t, bothYAML), packed, gzipped(t, packed)} {
		objects, err := read(content)
		wantJSON(t, objects, err, firstJSON, secondJSON)
	}
	objects, err := read("")
	wantJSON(t, objects, err)

	for _, test := range []struct{ content, want string }{
		{tarOf(t, "a.yaml", firstYAML, "./b/b.yaml", "kind: A"), "b/b.yaml, document 1, line 1: no apiVersion"},
		{tarOf(t, "README.md", "no"), "holds no .yaml"},
		{tarOf(t, "link.yaml", ""), "this is a link"},
		{packed[:1024], "damaged"}, // Cut between two files, where a tar reader sees nothing wrong.
		{gzipped(t, packed)[:100], "damaged"},
		{gzipped(t, strings.Repeat(" ", MaxSize+1)), "holds over 16 MiB"},
		{"PK\x03\x04", "zip file"},
	} {
		_, err := read(test.content)
		wantReason(t, err, reason.LevelBlocked, CodeInvalid, test.want)
	}
}

func TestFromTyped(t *testing.T) {
	object, err := FromTyped(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Data: map[string]string{"text": "one\n---\ntwo\n"}})
	wantJSON(t, []Object{object}, err, firstJSON)
	if _, err := FromTyped(&corev1.ConfigMap{}); err == nil {
		t.Error("an object with no name was taken")
	}
}

// FuzzParse checks that every input gives a reason, or objects that read back the same.
func FuzzParse(f *testing.F) {
	for _, text := range spellings() {
		f.Add([]byte(text))
	}
	f.Add([]byte(tarOf(f, "a.yaml", firstYAML)))
	f.Fuzz(func(t *testing.T, data []byte) {
		archive, err := readArchive("a", bytes.NewReader(data))
		if err != nil {
			wantReason(t, err, reason.LevelBlocked, CodeInvalid, "")
		}
		for _, object := range archive.Objects {
			text, err := json.Marshal(object.Object)
			if err != nil {
				t.Fatal(err)
			}
			if again, err := Parse("a", text); err != nil || len(again) != 1 || again[0].ref() != object.ref() {
				t.Errorf("%s reads back as %v, %v", text, again, err)
			}
		}
	})
}
