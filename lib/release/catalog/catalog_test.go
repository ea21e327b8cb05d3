package catalog

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
)

// outcome returns a value as text, or its error after "error: ".
func outcome[T any](value T, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	return fmt.Sprint(value)
}

func want(t *testing.T, input, got, want string) {
	t.Helper()
	if part, fails := strings.CutPrefix(want, "error: "); got != want && (!fails || !strings.HasPrefix(got, "error: ") || !strings.Contains(got, part)) {
		t.Errorf("%q gives %q, want %q", input, got, want)
	}
}

var channels = map[string]string{
	"1.34": "1.34", "v1.34": "1.34", "1.34.3": "1.34.3", "V1.34.3\r\n": "1.34.3", "1.34/stable": "1.34", `"1.30"`: "1.30", "3.6": "3.6",
	"stable": "stable", "": "stable", "\ufeff Latest/Stable": "stable", "1.35.0-rc.1": "1.35.0-rc.1",
	"1.3": `error: write "1.30" in quotes`, "1.34/edge": "error: only risk level", "1": "error: not of the form", "1.34.03": "error: not a version",
}

func TestParseChannel(t *testing.T) {
	for text, expected := range channels {
		want(t, text, outcome(ParseChannel(text)), expected)
	}
}

var sources = map[string]string{
	"": "", "Registry.Example:5000/ops/leadline/\n": "registry.example:5000/ops/leadline", "oci://10.0.0.1/l": "10.0.0.1/l",
	"https://example.com/r/": "https://example.com/r/catalog.json", "HTTPS://example.com/R/c.json": "https://example.com/R/c.json",
	"https://example.com":       "https://example.com/catalog.json",
	"http://example.com/c.json": "error: https://", "leadline": "error: HOST/REPOSITORY", "ops/leadline": "error: HOST/REPOSITORY",
	"registry.example/l:v3": "error: no tag", "https://me:hunter2@example.com/": "error: belong in a secret",
	"me:hunter2@registry.example/l": "error: belong in a secret", "https://example.com/c.json?token=hunter2": "error: no query",
}

func TestParseSource(t *testing.T) {
	for text, expected := range sources {
		got := outcome(ParseSource(text))
		if want(t, text, got, expected); strings.Contains(got, "hunter2") {
			t.Errorf("%q shows the password", got)
		}
	}
}

func TestNewestTagIsTheHighestNumber(t *testing.T) {
	if got := Newest([]string{"v9", "v10", "latest", "v11-rc", "12", "v013", "v+14", "v99999999999", "v2"}); got != 10 {
		t.Errorf("got %s", got)
	}
}

func TestCanFollow(t *testing.T) {
	for to, expected := range map[Version]string{
		"1.34.0": "ok", "1.33.9": "ok", "1.33.1": "ok", "1.34.0-rc.1": "ok",
		"1.35.0": "error: skips 1.34", "1.32.9": "error: lower minor", "2.0.0": "error: skips", "1.34": "error: not a version",
	} {
		want(t, string(to), outcome("ok", to.CanFollow("1.33.4")), expected)
	}
}

func archive(charm string, content int) Archive {
	sum := fmt.Sprintf("%x", fmt.Sprintf("%-24s%08d", charm, content))
	return Archive{Charm: charm, Arch: "amd64", ID: sum, SHA256: sum, Size: 1}
}

func sample() Catalog {
	c := Catalog{Edition: 7}
	for i, r := range []Release{
		{Version: "1.33.9"}, {Version: "1.33.10"}, {Version: "1.34.2"}, {Version: "1.34.3", Withdrawn: "loses leases"},
		{Version: "1.35.0", MinCharm: "2.0.0"}, {Version: "1.36.0-rc.1"}, {Version: "1.32.1", MaxCharm: "1.0.0"},
	} {
		r.Component, r.Build, r.Payloads = Kubernetes, 1, []Archive{archive("leadline-worker", i)}
		c.Releases = append(c.Releases, r)
	}
	return c
}

func TestResolve(t *testing.T) {
	for _, test := range []struct {
		channel Channel
		charm   Version
		want    string
	}{
		{"1.33", "1.2.0", "1.33.10"},
		{"1.34", "1.2.0", "1.34.2"},
		{Stable, "1.2.0", "1.34.2"},
		{Stable, "2.0.0", "1.35.0"},
		{Stable, "69b31af", "1.35.0"},
		{"1.36.0-rc.1", "1.2.0", "1.36.0-rc.1"},
		{"1.34.3", "1.2.0", "error: 1.34.3 is withdrawn (loses leases)"},
		{"1.35", "1.2.0", "error: not for charm 1.2.0"},
		{"1.32", "1.2.0", "error: not for charm 1.2.0"},
		{"1.31", "1.2.0", "error: choose from 1.34, 1.33"},
	} {
		want(t, string(test.channel), outcome(sample().Resolve(Kubernetes, test.channel, test.charm)), test.want)
	}
	want(t, "etcd", outcome(sample().Resolve(Etcd, Stable, "")), "error: no release of etcd")
}

func TestBuilds(t *testing.T) {
	c := Catalog{Edition: 1}
	step := func(expected string, payloads int) func(Catalog, error) {
		return func(next Catalog, err error) {
			t.Helper()
			if c = next; err != nil {
				t.Fatal(err)
			}
			release, err := c.Resolve(Kubernetes, Stable, "")
			if want(t, "stable", outcome(release, err), expected); len(release.Payloads) != payloads {
				t.Fatalf("%s has %d payloads, want %d", release, len(release.Payloads), payloads)
			}
		}
	}
	with := func(a Archive) (Catalog, error) {
		return c.With(Release{Component: Kubernetes, Version: "1.34.3", Payloads: []Archive{a}})
	}
	step("1.34.3", 1)(with(archive("leadline-master", 1)))
	step("1.34.3", 2)(with(archive("leadline-worker", 1)))
	if again, _ := with(archive("leadline-master", 1)); !reflect.DeepEqual(again, c) {
		t.Errorf("publishing the same again gives %+v", again)
	}
	step("1.34.3+2", 2)(with(archive("leadline-worker", 2)))
	step("1.34.3", 2)(c.Without("v1.34.3+2", "the patch is wrong"))
	step("1.34.3+3", 2)(with(archive("leadline-worker", 3)))
	step("error: withdrawn", 0)(c.Without("1.34.3", "all are"))
	step("1.34.3+4", 1)(with(archive("leadline-worker", 1)))
	want(t, "1.2.3", outcome(c.Without("1.2.3", "why")), "error: no release")
	want(t, "no reason", outcome(c.Without("1.34.3", " ")), "error: needs its reason")
}

func FuzzChannel(f *testing.F) {
	for text := range channels {
		f.Add(text, "1.34.3")
	}
	f.Fuzz(func(t *testing.T, text, version string) {
		channel, err := ParseChannel(text)
		if again, _ := ParseChannel(string(channel)); err == nil && again != channel {
			t.Errorf("%q gives %q, which gives %q", text, channel, again)
		}
		if a, b := Version(text), Version(version); a.Ahead(b) != -b.Ahead(a) || a.Valid() && a.CanFollow(a) != nil {
			t.Errorf("%q and %q are not in order", a, b)
		}
	})
}

func FuzzSource(f *testing.F) {
	for text := range sources {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if source, err := ParseSource(text); err == nil && source != "" && (source.Host() == "" || strings.Contains(source.Host(), "@")) {
			t.Errorf("%q gives %q, on host %q", text, source, source.Host())
		}
	})
}

func FuzzCatalog(f *testing.F) {
	data, err := stored.Encode(sample())
	if err != nil {
		f.Fatal(err)
	}
	f.Add(data, "1.34")
	f.Add([]byte("<html>"), "stable")
	f.Add([]byte(`{"format":1,"data":{"edition":1,"releases":[{"component":"kubernetes","version":"1.34.3","build":1,"payloads":[{"sha256":"../x"}]}]}}`), "stable")
	f.Fuzz(func(t *testing.T, data []byte, channel string) {
		c, err := Parse(data)
		if err != nil {
			if reason.Of(err).Level != reason.LevelBlocked {
				t.Errorf("%v does not block", err)
			}
			return
		}
		release, err := c.Resolve(Kubernetes, Channel(channel), "1.2.0")
		if err == nil && (release.Withdrawn != "" || !Channel(channel).Holds(release.Version)) {
			t.Errorf("channel %q gives %+v", channel, release)
		}
		for _, a := range c.Archives() {
			if strings.ContainsAny(a.SHA256, "./") {
				t.Errorf("%q would name a file", a.SHA256)
			}
		}
	})
}

func TestEndOfLife(t *testing.T) {
	for version, want := range map[string]string{"1.32.9": "2026-02", "1.34.3": "2026-10", "1.35.0": "2027-02", "1.36.8": "2027-06", "1.37.3": "2027-10"} {
		if got := Version(version).EndOfLife().Format("2006-01"); got != want {
			t.Errorf("%s: got %s, want %s", version, got, want)
		}
	}
}
