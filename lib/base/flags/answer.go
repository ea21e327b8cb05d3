package flags

import (
	"fmt"
	"strings"

	"leadline/lib/base/reason"
)

// mostEvidence is how many lines of a reason's detail an answer quotes.
const mostEvidence = 6

// Answer tells an operator what is wrong and what to do: the cause, then what else is down, then the notes.
func (o Outcome) Answer() string {
	text := "Nothing is wrong.\n"
	if o.Cause != nil {
		text = describe(headline(o.Cause.Level), o.Cause)
	}
	// The first flag that is down gave the cause, which may have been refined since.
	told := map[string]bool{}
	for _, known := range []*reason.Reason{o.Cause, o.Flags.Cause()} {
		if known != nil {
			told[known.Error()] = true
		}
	}
	for _, result := range o.Flags {
		if !result.Up && result.Reason != nil && !told[result.Reason.Error()] {
			told[result.Reason.Error()] = true
			text += "\n" + describe("Also, perhaps as a result", result.Reason)
		}
	}
	for _, note := range o.Flags.Notes() {
		text += "\n" + describe("Note", note)
	}
	return text
}

func headline(level reason.Level) string {
	switch level {
	case reason.LevelBlocked:
		return "Blocked until you act"
	case reason.LevelMaintenance:
		return "At work"
	default:
		return "Waiting"
	}
}

func describe(title string, r *reason.Reason) string {
	text := fmt.Sprintf("%s: %s\n", title, plain(r.Summary))
	if r.Fix != "" {
		text += fmt.Sprintf("  To do:    %s\n", plain(r.Fix))
	}
	if !strings.Contains(r.Error(), r.Detail) {
		var lines []string
		for line := range strings.Lines(r.Detail) {
			if line = plain(line); line != "" {
				lines = append(lines, line)
			}
		}
		if len(lines) > mostEvidence {
			lines = append(lines[:mostEvidence], fmt.Sprintf("and %d more under flags", len(lines)-mostEvidence))
		}
		text += fmt.Sprintf("  Evidence: %s\n", strings.Join(lines, "\n            "))
	}
	return text + fmt.Sprintf("  Look up:  %s, in docs/troubleshooting.md\n", r.Code)
}

// plain leaves no tab and no space at the end, for either of which `juju run` would print all as one quoted string.
func plain(text string) string { return strings.Join(strings.Fields(text), " ") }
