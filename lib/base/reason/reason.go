// Package reason says why something is not so yet, and what to do about it.
//
// Each Code is declared once, as a constant in the package that raises it, and
// has a row in docs/troubleshooting.md.
package reason

import (
	"errors"
	"fmt"
	"strings"
)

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
	// Quiet keeps a note out of the status. It shows only among the flags.
	Quiet bool `json:"quiet,omitempty"`
	// Standing marks a note that lasts for months, and so leaves the status while others need its room.
	Standing bool `json:"standing,omitempty"`
}

// Blocked returns a reason that a person must act on.
func Blocked(code Code, format string, args ...any) *Reason {
	return build(code, LevelBlocked, format, args...)
}

// Waiting returns a reason that will pass by itself.
func Waiting(code Code, format string, args ...any) *Reason {
	return build(code, LevelWaiting, format, args...)
}

// Working returns a reason that the unit itself is dealing with.
func Working(code Code, format string, args ...any) *Reason {
	return build(code, LevelMaintenance, format, args...)
}

// Note returns a remark for the status of an active unit.
func Note(code Code, format string, args ...any) *Reason {
	return build(code, LevelNote, format, args...)
}

// build keeps the fix of a reason that the summary ends by quoting, where no cut reaches it.
func build(code Code, level Level, format string, args ...any) *Reason {
	r := &Reason{Code: code, Level: level, Summary: fmt.Sprintf(format, args...)}
	for _, arg := range args {
		err, _ := arg.(error)
		if quoted, ok := errors.AsType[*Reason](err); ok && quoted != nil && quoted.Fix != "" {
			if summary, last := strings.CutSuffix(r.Summary, beforeFix+quoted.Fix); last {
				r.Summary, r.Fix = summary, quoted.Fix
			}
		}
	}
	return r
}

// PointAt returns a wait for another unit, which has this cause. Where that unit's
// fix would crowd out its cause, the reader is sent to its status for it.
func PointAt(code Code, unit string, cause *Reason) *Reason {
	pointer := Waiting(code, "%s is %s: %v", unit, cause.Level, cause).WithDetail("%v", cause)
	if pointer.Fix != "" && len(pointer.Error()) > MaxLine {
		return pointer.WithFix("see its status")
	}
	return pointer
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

// Under returns a copy whose summary begins with what it is about, unless that is empty. It returns nil for nil.
func (r *Reason) Under(heading string) *Reason {
	if r == nil || heading == "" {
		return r
	}
	c := *r
	c.Summary = heading + ": " + c.Summary
	return &c
}

// At returns a copy at another level.
func (r *Reason) At(level Level) *Reason {
	c := *r
	c.Level = level
	return &c
}

// Quietly returns a copy of a note about what is usual and soon over, which no status mentions.
func (r *Reason) Quietly() *Reason {
	c := *r
	c.Quiet = true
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
	return r.Summary + beforeFix + r.Fix
}
