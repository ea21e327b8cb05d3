package options_test

import (
	"encoding/json"
	"errors"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"leadline/lib/base/options"
	"leadline/lib/base/reason"
)

func difference[T any](want, got T) string {
	return cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateComparable(netip.Prefix{}))
}

// accepts checks that every form, also as Windows saves it, reads as want.
func accepts[T any](t *testing.T, parse func(string) (T, error), want T, forms ...string) {
	t.Helper()
	for _, form := range forms {
		for _, text := range []string{form, "\ufeff" + strings.ReplaceAll(form+"\n", "\n", "\r\n")} {
			got, err := parse(text)
			if diff := difference(want, got); err != nil || diff != "" {
				t.Errorf("%q: %v\n%s", text, err, diff)
			}
		}
	}
}

// refuses checks that the error for each text holds the given words.
func refuses[T any](t *testing.T, parse func(string) (T, error), words map[string]string) {
	t.Helper()
	words[strings.Repeat("a", options.MaxSize+1)] = "over the limit of 65536"
	words["a\n\x00"] = "line 2: control character"
	words["\xff"] = "not UTF-8"
	for text, want := range words {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}

// fuzz checks that what parse accepts survives JSON, and passes more.
func fuzz[T any](f *testing.F, parse func(string) (T, error), seed string, more ...func(*testing.T, T)) {
	f.Add(seed)
	f.Fuzz(func(t *testing.T, text string) {
		value, err := parse(text)
		if err != nil {
			return
		}
		var back T
		data, err := json.MarshalIndent(value, "", " ")
		if err := errors.Join(err, json.Unmarshal(data, &back)); err != nil {
			t.Fatal(err)
		}
		if diff := difference(value, back); diff != "" {
			t.Error(diff)
		}
		for _, check := range more {
			check(t, value)
		}
	})
}

func TestList(t *testing.T) {
	accepts(t, options.List, []string{"a", "b"}, "a b", " a,b", "a, b,", "a\nb", "a;\tb", `["a", 'b']`, "- a\n- b", `"a b"`, "a\u00a0b")
	accepts(t, options.List, nil, "", " ", "[]", `""`)
	refuses(t, options.List, map[string]string{})
}

func TestLabels(t *testing.T) {
	accepts(t, options.Labels, map[string]string{"a": "B", "c": ""}, "a=B c=", "a=B,c=", `a="B" c=""`, "a=B c= d-", "d=1 a=B c= d=-", "a=1 a=B c=")
	accepts(t, options.Labels, map[string]string{"node-role.kubernetes.io/x": ""}, "node-role.kubernetes.io/x=", "Node-Role.Kubernetes.IO/x=")
	refuses(t, options.Labels, map[string]string{"a=b gpu": `"gpu" is not key=value`, "a=b=c": `bad value "b=c"`, "=b": `bad key ""`, "a/b/c-": `"a/b/c"`})
}

func TestTaints(t *testing.T) {
	accepts(t, options.Taints, []options.Taint{{Key: "key", Effect: "NoSchedule"}}, "key:NoSchedule", "key=:NoSchedule", "key:noschedule,key:NoSchedule")
	accepts(t, options.Taints, []options.Taint{{Key: "key", Value: "true", Effect: "PreferNoSchedule"}}, "key=true:PreferNoSchedule")
	refuses(t, options.Taints, map[string]string{"a=b": `"a=b" must end in`, "a:Never": `"a:Never"`, "$:NoExecute": `"$"`, "a=1:NoExecute a=2:NoExecute": "second value"})
}

func TestRange(t *testing.T) {
	four, six := netip.MustParsePrefix("192.168.0.0/17"), netip.MustParsePrefix("fd00:c00b:2::/112")
	accepts(t, options.Range, options.Ranges{IPv4: four}, "192.168.16.0/17", " 192.168.0.0/17,")
	accepts(t, options.Range, options.Ranges{IPv4: four, IPv6: six}, "192.168.0.0/17,fd00:c00b:2::/112", "FD00:C00B:2:0::7/112, 192.168.0.0/17")
	refuses(t, options.Range, map[string]string{
		"": "is needed", "10.0.0.0": `"10.0.0.0" is not a range`, "10.0.0.0/33": "/33", "fd00::/64": "an IPv4 range", "::ffff:10.0.0.0/104": "not a range",
		"10.0.0.0/8,fd00::/64,fd01::/64": "a second IPv6", "10.0.0.0/16 10.1.0.0/16": `"10.1.0.0/16" is a second`,
	})
}

func TestHostsAndDomain(t *testing.T) {
	accepts(t, options.Hosts, []string{"api.example.com", "*.example.com", "10.0.0.1", "fd00::1"}, "API.example.com. *.Example.com,10.0.0.1 ::ffff:10.0.0.1 FD00:0::1")
	refuses(t, options.Hosts, map[string]string{"10.0.0.256": "10.0.0.256", "a https://b": "https://b", "a.*.b": "a.*.b", "*": `"*"`, "a:6443": "a:6443"})
	accepts(t, options.Domain, "cluster.local", "cluster.local", " .Cluster.Local.")
	refuses(t, options.Domain, map[string]string{"": "not a DNS domain", "a b": `"a b"`, "my_domain": "my_domain", "a..b": "a..b"})
}

func TestSysctls(t *testing.T) {
	accepts(t, options.Sysctls, map[string]string{"net.ipv4.ip_forward": "1", "net.ports": "1024 65535"},
		"{ net.ipv4.ip_forward : 1, net.ports: 1024 65535 }", "net.ipv4.ip_forward: true\nnet.ports: '1024  65535'",
		"net.ipv4.ip_forward=1,net.ports=1024 65535", `net.ports="1024 65535" net/ipv4/ip_forward=1`,
		"# why\nnet.ipv4.ip_forward = 1 # on\n\n; ports\nnet.ports = 1024\t65535")
	accepts(t, options.Sysctls, map[string]string{"net.conf.flannel/1.x": "80,443"}, "net/conf/flannel.1/x=80,443", "net.conf.flannel/1.x: 80,443")
	accepts(t, options.Sysctls, nil, "", "{}", "# none")
	refuses(t, options.Sysctls, map[string]string{
		"../../etc/x=1": "not a sysctl name", "net.//.//.x=1": "not a sysctl name", "a.b=1 oops=2": `"oops"`, "a.b=": "no value",
		"a.b=1\noops": `"oops" is not key=value`, "a.b: 1\nc.d: [1]": `line 2: "c.d"`, "a.b=1 a.b=2": "two values", "a.b": "line 1",
	})
}

func TestInvalid(t *testing.T) {
	_, err := options.Labels(strings.Repeat("long", 99))
	got := options.Invalid("labels", err)
	if got.Level != reason.LevelBlocked || got.Code != "option-invalid" || got.Line() != "option labels: "+err.Error() {
		t.Errorf("got %+v", got)
	}
}

func FuzzList(f *testing.F)   { fuzz(f, options.List, `["a", b]`) }
func FuzzLabels(f *testing.F) { fuzz(f, options.Labels, "a/b=c d- e=") }
func FuzzTaints(f *testing.F) { fuzz(f, options.Taints, "a=b:NoSchedule") }
func FuzzRange(f *testing.F)  { fuzz(f, options.Range, "10.1.2.3/8") }
func FuzzHosts(f *testing.F)  { fuzz(f, options.Hosts, "*.a.b ::1") }
func FuzzDomain(f *testing.F) { fuzz(f, options.Domain, "a.b.") }
func FuzzArgs(f *testing.F)   { fuzz(f, options.ParseArgs, `--a "b c" d='e',--f`) }
func FuzzYAML(f *testing.F)   { fuzz(f, options.YAML, "a: &x {b: [1.5, <]}\nc: {<<: *x}") }

func FuzzSysctls(f *testing.F) {
	fuzz(f, options.Sysctls, "net/a.1/b=1 2, c.d=3", func(t *testing.T, settings map[string]string) {
		for key := range settings {
			if path := strings.NewReplacer(".", "/", "/", ".").Replace(key); !filepath.IsLocal(path) || filepath.Clean(path) != path {
				t.Errorf("%q is not a plain path under /proc/sys", key)
			}
		}
	})
}
