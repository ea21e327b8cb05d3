package ownership

import (
	"context"
	"errors"
	"testing"

	"leadline/lib/base/layout"
	"leadline/lib/base/pki"
	"leadline/lib/base/stored"
)

// member is an etcd member with its keys. A nil one is cut off.
type member map[string]string

func (m member) Close() error { return nil }

func (m member) Get(ctx context.Context, key string) (string, error) {
	if m == nil {
		<-ctx.Done()
		return "", ctx.Err()
	}
	if m["down"] != "" {
		return "", errors.New("no quorum")
	}
	return m[key], nil
}

func (m member) Put(_ context.Context, key, value string) error {
	m[key] = value
	return nil
}

func dialer(members map[string]member) Dialer {
	return func(url string, _ pki.Files) (Store, error) { return members[url], nil }
}

func markOf(t *testing.T, id string) string {
	t.Helper()
	data, err := stored.Encode(Mark{ID: id})
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestJudge(t *testing.T) {
	cluster := Cluster{ID: "ours", CA: "our CA\n", TokenID: "abcdef"}
	ours, theirs := markOf(t, "ours"), markOf(t, "theirs")
	for name, c := range map[string]struct {
		data member
		want Verdict
	}{
		"newly founded":                 {member{MarkKey: ours}, Own},
		"in use":                        {member{MarkKey: ours, inUseKey: "x"}, Own},
		"empty":                         {member{"/other/client": "x"}, Empty},
		"marked by a killed hook":       {member{MarkKey: theirs}, Empty},
		"another's":                     {member{MarkKey: theirs, inUseKey: "x", tokenKey + "abcdef": "x"}, Foreign},
		"another's, with no mark":       {member{inUseKey: "x", tokenKey + "uvwxyz": "x", caKey: "their CA"}, Foreign},
		"no mark, and our token":        {member{inUseKey: "x", tokenKey + "abcdef": "x"}, Unmarked},
		"no mark, and our CA":           {member{inUseKey: "x", caKey: "\x0a\x06our CA\n\x1a"}, Unmarked},
		"a damaged mark, and our token": {member{MarkKey: "{", inUseKey: "x", tokenKey + "abcdef": "x"}, Unmarked},
		"a mark from a later charm":     {member{MarkKey: `{"format":2,"data":{}}`, inUseKey: "x"}, Unknown},
		"no answer":                     {member{"down": "yes"}, Unknown},
	} {
		if got, _, err := cluster.Judge(t.Context(), c.data); got != c.want || (err != nil) != (c.want == Unknown) {
			t.Errorf("%s: got verdict %d and %v, want %d", name, got, err, c.want)
		}
	}
}

func TestOpenDoesNotWaitForAMemberThatIsCutOff(t *testing.T) {
	store, err := Etcd{URLs: []string{"cut off", "down", "up"}}.Open(t.Context(), dialer(map[string]member{"down": {"down": "yes"}, "up": {"name": "up"}}))
	if err != nil {
		t.Fatal(err)
	}
	if name, _ := store.Get(t.Context(), "name"); name != "up" {
		t.Errorf("got member %q", name)
	}
}

func TestGuardHaltsOnlyOnDataThatIsKnownToBeWrong(t *testing.T) {
	data, halts := member{MarkKey: markOf(t, "ours"), inUseKey: "x"}, 0
	guard := Guard{
		Paths: layout.Paths{Root: t.TempDir(), Role: layout.Master}, Dial: dialer(map[string]member{"etcd": data}),
		Halt: func(context.Context) error { halts++; return nil },
	}
	check := func(when string, want int) {
		t.Helper()
		if err := guard.Check(t.Context()); err != nil || halts != want {
			t.Fatalf("%s: %d halts and %v, want %d", when, halts, err, want)
		}
	}
	check("with nothing to watch", 0)
	if err := (Watch{Cluster: Cluster{ID: "ours"}, Etcd: Etcd{URLs: []string{"etcd"}}}).Save(guard.Paths); err != nil {
		t.Fatal(err)
	}
	check("on its own data", 0)
	clear(data)
	data["down"] = "yes"
	check("while etcd is down", 0)
	clear(data)
	check("when etcd is back, empty", 1)
}
