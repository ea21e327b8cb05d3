// Package reason says why something is not so yet, and what to do about it.
//
// Each Code is declared once, as a constant in the package that raises it, and
// has a row in docs/troubleshooting.md.
package reason

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxLine is where `juju status` cuts a message, in bytes.
const MaxLine = 120

// Code is the stable name of a kind of cause.
type Code string

// Unexpected is an error that no step foresaw. The charm tries again.
const Unexpected Code = "unexpected-error"

// Level says who has to act.
type Level string

const (
	// LevelBlocked means that a person must act.
	LevelBlocked Level = "blocked"
	// LevelWaiting means that the cause will pass by itself.
	LevelWaiting Level = "waiting"
	// LevelMaintenance means that the unit is working on it.
	LevelMaintenance Level = "maintenance"
	// LevelNote holds nothing back: the unit is active and mentions it.
	LevelNote Level = "active"
)

// Reason is a cause with its fix. A pointer to it is an error.
type Reason struct {
	Code    Code   `json:"code"`
	Level   Level  `json:"level"`
	Summary string `json:"summary"`
	Fix     string `json:"fix,omitempty"`
	// Detail is evidence too long for a status. The explain action shows it.
	Detail string `json:"detail,omitempty"`
}

// Blocked returns a reason that a person must act on.
func Blocked(code Code, format string, args ...any) *Reason {
	return &Reason{Code: code, Level: LevelBlocked, Summary: fmt.Sprintf(format, args...)}
}

// Waiting returns a reason that will pass by itself.
func Waiting(code Code, format string, args ...any) *Reason {
	return &Reason{Code: code, Level: LevelWaiting, Summary: fmt.Sprintf(format, args...)}
}

// Working returns a reason that the unit itself is dealing with.
func Working(code Code, format string, args ...any) *Reason {
	return &Reason{Code: code, Level: LevelMaintenance, Summary: fmt.Sprintf(format, args...)}
}

// Note returns a remark for the status of an active unit.
func Note(code Code, format string, args ...any) *Reason {
	return &Reason{Code: code, Level: LevelNote, Summary: fmt.Sprintf(format, args...)}
}

// Of returns the reason in err's chain, an Unexpected one for any other
// error, and nil for nil.
func Of(err error) *Reason {
	if err == nil {
		return nil
	}
	if r, ok := errors.AsType[*Reason](err); ok {
		return r
	}
	return Waiting(Unexpected, "%v", err).WithDetail("%v", err)
}

// WithFix returns a copy that also says what to do.
func (r *Reason) WithFix(format string, args ...any) *Reason {
	c := *r
	c.Fix = fmt.Sprintf(format, args...)
	return &c
}

// WithDetail returns a copy that also carries evidence.
func (r *Reason) WithDetail(format string, args ...any) *Reason {
	c := *r
	c.Detail = fmt.Sprintf(format, args...)
	return &c
}

// At returns a copy at another level.
func (r *Reason) At(level Level) *Reason {
	c := *r
	c.Level = level
	return &c
}

// Brief returns a copy without the evidence, for other units, and nil for nil.
func (r *Reason) Brief() *Reason {
	if r == nil {
		return nil
	}
	return r.WithDetail("")
}

// Err returns r as an error, and a nil error for a nil r.
func (r *Reason) Err() error {
	if r == nil {
		return nil
	}
	return r
}

// Error returns the summary and the fix, uncut.
func (r *Reason) Error() string {
	if r.Fix == "" {
		return r.Summary
	}
	return r.Summary + ": " + r.Fix
}

// Line returns the reason as a status message. When it is too long the summary
// gives way first, since half a command is of no use.
func (r *Reason) Line() string {
	const leastSummary = MaxLine / 2
	summary, fix := oneLine(r.Summary), oneLine(r.Fix)
	if fix == "" {
		return Cut(summary, MaxLine)
	}
	fix = ": " + fix
	return Cut(Cut(summary, max(MaxLine-len(fix), leastSummary))+fix, MaxLine)
}

// Cut shortens text to at most limit bytes, at a character's edge, and marks the cut.
func Cut(text string, limit int) string {
	const mark = "..."
	if len(text) <= limit {
		return text
	}
	end := max(limit-len(mark), 0)
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + mark
}

func oneLine(text string) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	})
	return strings.Join(words, " ")
}
