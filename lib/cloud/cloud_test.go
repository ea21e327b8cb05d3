package cloud

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestSpansBecomeCIDRs(t *testing.T) {
	for want, ranges := range map[string][]string{
		"0.0.0.0/0":                           {"10.0.0.1", "0.0.0.0/0", "::/0"},
		"10.0.0.1/32 10.0.0.2/31 10.0.0.9/32": {"10.0.0.9", "10.0.0.3", "10.0.0.1", "10.0.0.2"},
		"10.0.0.0/23 255.255.255.255/32":      {"10.0.1.7/24", "255.255.255.255", "10.0.0.0/24"},
	} {
		spans, err := ParseSpans(ranges...)
		if got := strings.Join(CIDRs(Join(spans)), " "); got != want || err != nil {
			t.Errorf("%v gave %q, %v; want %q", ranges, got, err, want)
		}
	}
	if _, err := ParseSpans("10.0.0.0/33"); err == nil {
		t.Error("a bad range was read")
	}
}

func TestParsePorts(t *testing.T) {
	traffic, err := ParsePorts("6", "22", "100:200", " 201-300")
	if got := Describe(Union(traffic)); got != "22/tcp, 100-300/tcp" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	for _, bad := range []string{"", "http", "9-1", "65536"} {
		if _, err := ParsePorts(TCP, bad); err == nil {
			t.Errorf("%q was read as ports", bad)
		}
	}
}

func TestInventoryNeverGuesses(t *testing.T) {
	inventory := Inventory[string]{}
	inventory.Add("10.0.0.1", "", "02:00:00:00:00:0A", new("first"))
	inventory.Add("10.0.0.1", "", "02:00:00:00:00:0b", new("second"))
	inventory.Add("10.0.0.2", "node.internal", "", new("named"))
	one, two := netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2")
	for machine, want := range map[Machine]string{
		{Addr: one, MAC: "02:00:00:00:00:0a"}: "first",
		{Addr: one, MAC: "02:00:00:00:00:0c"}: "",
		{Addr: one}:                           "",
		{Addr: two, Hostname: "Node"}:         "named",
		{Addr: two, Hostname: "stranger"}:     "",
	} {
		if got := inventory.Find(machine); (got == nil) != (want == "") || got != nil && *got != want {
			t.Errorf("%v found %v, want %q", machine, got, want)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	if got, want := (Command{"a", "b c", "$(d)'", ""}).String(), `a 'b c' '$(d)'\''' ''`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got, want := Section("Global", "password", "a\"\\;\n[x]", "empty", ""), "[Global]\npassword = \"a\\\"\\\\;\\n[x]\"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPagesRefusesACircle(t *testing.T) {
	if _, err := Pages(func(string) ([]int, string, error) { return []int{1}, "again", nil }); err == nil {
		t.Error("an endless listing gave no error")
	}
}

func TestApplyStopsAtAFailureAndSaysWhatItMade(t *testing.T) {
	refused := errors.New("refused")
	change := func(name string, independent bool, err error) Change {
		return Change{Summary: name, Independent: independent, Apply: func(context.Context) error { return err }}
	}
	made, err := Apply(t.Context(), []Change{change("a", false, nil), change("b", true, refused), change("c", true, nil), change("d", false, nil)})
	var names []string
	for _, change := range made {
		names = append(names, change.Summary)
	}
	if !errors.Is(err, refused) || !slices.Equal(names, []string{"a", "c"}) {
		t.Errorf("made %v, with %v", names, err)
	}
}
