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
		"but keeps half":         {long, long, long[:57] + "...: " + long[:55] + "..."},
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
		line := (&reason.Reason{Summary: summary, Fix: fix}).Line()
		if len(line) > reason.MaxLine || !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl) {
			t.Errorf("%q is no status message", line)
		}
	})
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
