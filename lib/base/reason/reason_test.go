package reason_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"leadline/lib/base/reason"
)

func TestLine(t *testing.T) {
	const command = "juju integrate worker master"
	long := strings.Repeat("x", 200)
	for name, test := range map[string]struct{ summary, fix, want string }{
		"short":                  {"no relation", command, "no relation: " + command},
		"just fits":              {long[:120], "", long[:120]},
		"a byte too long":        {long[:121], "", long[:117] + "..."},
		"the summary gives way":  {long, command, long[:87] + "...: " + command},
		"to a long fix too":      {long, long[:98], long[:17] + "...: " + long[:98]},
		"no half a fix":          {"full", long, "full: run action explain for the fix"},
		"no half a character":    {strings.Repeat("é", 100), "", strings.Repeat("é", 58) + "..."},
		"a program's many lines": {"bad\r\n\tflag\x1b \xff", "", "bad flag ?"},
	} {
		if got := reason.Blocked("code", "%s", test.summary).WithFix("%s", test.fix).Line(); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func FuzzLine(f *testing.F) {
	f.Add(strings.Repeat("日本", 30), "fix\nit")
	f.Fuzz(func(t *testing.T, summary, fix string) {
		r := &reason.Reason{Summary: summary, Fix: fix}
		for _, line := range []string{r.Line(), reason.Join(summary, []*reason.Reason{r, r}), reason.Attribute("etcd/0", r.Line())} {
			if len(line) > reason.MaxLine || !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl) {
				t.Errorf("%q is no status message", line)
			}
		}
	})
}

func TestTheFixSurvivesEveryCut(t *testing.T) {
	for length := 1; length <= reason.MaxFix; length++ {
		for _, size := range []int{5, 40, 80, 200} {
			summary, fix := strings.Repeat("s", size), strings.Repeat("f", length)
			r, chatter := reason.Note("code", "%s", summary).WithFix("%s", fix), reason.Note("code", "%s", summary)
			for name, line := range map[string]string{
				"alone":       r.Line(),
				"as a note":   reason.Join(summary, []*reason.Reason{chatter, r, chatter}),
				"attributed":  reason.Attribute("kubernetes-worker/10", r.Line()),
				"as an error": reason.Blocked("outer", "held: %v", fmt.Errorf("wrapped: %w", r)).Line(),
			} {
				if len(line) > reason.MaxLine || !strings.Contains(line, ": "+fix) {
					t.Fatalf("%s, a fix of %d bytes gives %q", name, length, line)
				}
			}
		}
	}
}

func TestJoin(t *testing.T) {
	const workers = "1 of 2 workers ready; worker/1 is waiting"
	off := reason.Note("code", "master/1 10.77.0.12 answers neither on 6443/tcp nor through Juju").WithFix("check that its machine is on")
	long, short := reason.Note("code", "%s", strings.Repeat("x", 200)), reason.Note("code", "ignoring mtu")
	for want, got := range map[string]string{
		"ready":                               reason.Join("ready", nil),
		"ready; ignoring mtu; " + off.Error(): reason.Join("ready", []*reason.Reason{short, off}),
		workers + "; master/1 10.77.0.12 answers neither on 6443/...: check that its machine is on": reason.Join(workers, []*reason.Reason{off}),
		workers + "; master/1 10.77.0.12 answers neither...: check that its machine is on; +1 more": reason.Join(workers, []*reason.Reason{long, off}),
		long.Line(): reason.Join(long.Summary, nil),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAttribute(t *testing.T) {
	long := strings.Repeat("x", 200)
	for line, want := range map[string]string{
		"full: free some":              "etcd/0: full: free some",
		long[:109] + ": free some":     "etcd/0: " + long[:98] + "...: free some",
		"exits: " + long[:110] + "...": "etcd/0: exits: " + long[:102] + "...",
		long[:20] + ": " + long[:98]:   long[:20] + ": " + long[:98],
	} {
		if got := reason.Attribute("etcd/0", line); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAPointerHasTheFixOrSaysWhereItIs(t *testing.T) {
	lost := reason.Blocked("lost", "quorum is lost without etcd/0, etcd/1").WithFix("bring them back, or juju run etcd/2 rebuild")
	first := reason.PointAt("code", "etcd/2", lost)
	for want, pointer := range map[string]*reason.Reason{
		"etcd/2 is blocked: " + lost.Error():                                                      first,
		"kubernetes-master/2 is waiting: etcd/2 is blocked: " + lost.Summary + ": see its status": reason.PointAt("code", "kubernetes-master/2", first),
		"etcd/2 is waiting: starting":                                                             reason.PointAt("code", "etcd/2", reason.Waiting("slow", "starting")),
	} {
		if pointer.Line() != want || pointer.Level != reason.LevelWaiting {
			t.Errorf("got %#v, want %q", pointer, want)
		}
	}
}

func TestOf(t *testing.T) {
	cause := reason.Working("code", "unpacking")
	if got := reason.Of(errors.Join(errors.New("other"), fmt.Errorf("wrapped: %w", cause))); got != cause {
		t.Errorf("got %v from a chain that holds a reason", got)
	}
	if got := reason.Of(errors.New("100% full")); got.Code != reason.Unexpected || got.Level != reason.LevelWaiting || got.Summary != "100% full" {
		t.Errorf("got %+v from a plain error", got)
	}
	if err := reason.Of(nil).Err(); err != nil {
		t.Errorf("got %v from no error", err)
	}
}

func TestCopiesLeaveTheOriginal(t *testing.T) {
	original := reason.Waiting("code", "summary")
	changed := original.WithFix("fix").WithDetail("detail").At(reason.LevelBlocked)
	if *original != *reason.Waiting("code", "summary") {
		t.Errorf("the original became %+v", *original)
	}
	if want := (reason.Reason{Code: "code", Level: reason.LevelBlocked, Summary: "summary", Fix: "fix", Detail: "detail"}); *changed != want {
		t.Errorf("got %+v", *changed)
	}
}

func TestAStandingNoteCutsNoOther(t *testing.T) {
	standing := reason.Note("old", "the release is past its end of life")
	standing.Standing = true
	for news, want := range map[string]string{"short": "; the release is past its end of life", strings.Repeat("long ", 18) + "end": ""} {
		if got := reason.Join("ready", []*reason.Reason{reason.Note("news", "%s", news), standing}); got != "ready; "+news+want {
			t.Errorf("got %q", got)
		}
	}
}
