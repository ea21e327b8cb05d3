package options_test

import (
	"fmt"
	"testing"

	"leadline/lib/base/options"
)

func commandLine(text string) ([]string, error) {
	args, err := options.ParseArgs(text)
	return args.Strings(), err
}

func mustParse[T any](t *testing.T, parse func(string) (T, error), text string) T {
	t.Helper()
	value, err := parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestParseArgs(t *testing.T) {
	accepts(t, commandLine, []string{"--max-pods=50", "--profiling"},
		"max-pods=50 profiling", "--max-pods=50 --profiling", "--max-pods 50 --profiling", "max-pods 50\nprofiling", "max_pods=50, profiling",
		"--Max-Pods='50',--profiling", "--max-pods=50 \\\n  # why\n  -profiling", `"--max-pods=50" "--profiling"`, `["--max-pods=50", "--profiling"]`,
		`"max-pods=50 profiling"`, "Max-Pods=50 profiling", "max-pods = 50 profiling")
	accepts(t, commandLine, []string{"--runtime-config=batch/v1=true"}, "runtime-config=batch/v1=true", "--runtime-config batch/v1=true")
	accepts(t, commandLine, []string{"--feature-gates=A=true,B=false"}, "feature-gates=A=true,B=false", "feature-gates=A=true, B=false")
	accepts(t, commandLine, []string{"--kube-reserved=cpu=1,memory=1Gi", "--v=2"}, "kube-reserved=cpu=1, memory=1Gi v=2")
	accepts(t, commandLine, []string{"--eviction-hard=memory.available<5%,x<$(y)`z`;"}, "eviction-hard=memory.available<5%,x<$(y)`z`;")
	accepts(t, commandLine, []string{`--a=it's`, `--b=x "y" \z`, "--c=", "--d=-999", "--d=two words"}, `a=it's b='x "y" \z' c= --d -999 --d "two words"`)
	accepts(t, commandLine, []string{"--profiling", "--v=2"}, "profiling v=2", "--profiling v=2", "--profiling\nv=2")
	accepts(t, commandLine, []string{"--format=json"}, "--format json")
	refuses(t, commandLine, map[string]string{`a="b c`: "not closed", `a="b"c`: "follows the closing quote", "a=1 /etc/x": `"/etc/x" is not a flag`, "--": `"--"`, "=1": `"=1"`})
}

func TestMerge(t *testing.T) {
	const defaults = "v=1 key=a key=b feature-gates=A=true,B=true enable-admission-plugins=NodeRestriction"
	for over, want := range map[string]string{
		"":                             defaults,
		"key=c v=2 v=3 new":            "feature-gates=A=true,B=true enable-admission-plugins=NodeRestriction key=c v=2 v=3 new",
		"feature_gates=B=false,C=true": "v=1 key=a key=b enable-admission-plugins=NodeRestriction feature-gates=A=true,B=false,C=true",
		"enable-admission-plugins=X,NodeRestriction enable-admission-plugins=Y": "v=1 key=a key=b feature-gates=A=true,B=true " +
			"enable-admission-plugins=NodeRestriction,X enable-admission-plugins=Y",
	} {
		override := mustParse(t, options.ParseArgs, over)
		got := mustParse(t, options.ParseArgs, defaults).Merge(override)
		if diff := difference(mustParse(t, options.ParseArgs, want), got); diff != "" {
			t.Errorf("%q:\n%s", over, diff)
		}
		if diff := difference(mustParse(t, options.ParseArgs, over), override); diff != "" {
			t.Errorf("%q was changed:\n%s", over, diff)
		}
	}
}

func TestArgsWithout(t *testing.T) {
	for text, want := range map[string]string{
		"secure-ports=1 etcd":               "[--secure-ports=1 --etcd] <nil>",
		"v=2 secure_port=6443 profiling":    "[--v=2] <nil>",
		"v=2 secure_port=1":                 "[--v=2] --secure-port is set by the charm: leave it out",
		"etcd-cafile=x profiling=false v=2": "[--v=2] leave out --etcd-cafile, --profiling, which the charm sets otherwise",
	} {
		rest, err := mustParse(t, options.ParseArgs, text).Without("secure-port=6443", "etcd_*", "profiling=true")
		if got := fmt.Sprint(rest.Strings(), " ", err); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
