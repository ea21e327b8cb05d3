package reason

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A line that is too long loses the end of a summary, and never any of a fix: half a command is of no use.
const (
	// MaxLine is where `juju status` cuts a message, in bytes.
	MaxLine = 120
	// MaxFix is the longest fix that leaves room for a useful summary. A test holds the tree to it.
	MaxFix = 78

	// leastSummary and leastNote are as far as those are cut.
	leastSummary = 20
	leastNote    = 32

	cutMark   = "..."
	beforeFix = ": "
	// fixElsewhere stands in for a fix that long names have made too long for any status.
	fixElsewhere = "run action explain for the fix"
)

// Line returns the reason as a status message.
func (r *Reason) Line() string {
	summary, fix := r.parts()
	return Cut(summary, MaxLine-len(fix)) + fix
}

// parts returns the summary, and what follows it uncut.
func (r *Reason) parts() (summary, fix string) {
	summary, fix = oneLine(r.Summary), oneLine(r.Fix)
	switch {
	case fix == "":
		return summary, ""
	case min(len(summary), leastSummary)+len(beforeFix+fix) > MaxLine:
		return summary, beforeFix + fixElsewhere
	}
	return summary, beforeFix + fix
}

// Join returns the status message of an active unit: its summary, then its notes. To make room standing notes are left out,
// the others' summaries are cut, then whole notes are only counted, those with no fix first, and last the unit's summary is cut.
func Join(summary string, notes []*Reason) string {
	summary = oneLine(summary)
	if whole, _ := fitNotes(notes, math.MaxInt); len(summary+whole) > MaxLine {
		notes = slices.DeleteFunc(slices.Clone(notes), func(note *Reason) bool { return note.Standing })
	}
	if text, fits := fitNotes(notes, MaxLine-len(summary)); fits {
		return summary + text
	}
	var withFix, without []*Reason
	for _, note := range notes {
		if note.Fix != "" {
			withFix = append(withFix, note)
		} else {
			without = append(without, note)
		}
	}
	notes = slices.Concat(withFix, without)
	var text string
	for shown := len(notes); shown > 0; shown-- {
		var more string
		if shown < len(notes) {
			more = fmt.Sprintf("; +%d more", len(notes)-shown)
		}
		fitted, fits := fitNotes(notes[:shown], MaxLine-len(summary)-len(more))
		if text = fitted + more; fits {
			break
		}
	}
	if room := MaxLine - len(text); room >= min(len(summary), leastSummary) {
		return Cut(summary, room) + text
	}
	return notes[0].Line()
}

// fitNotes cuts the longest summaries until the notes fit in the room, or can be cut no more.
func fitNotes(notes []*Reason, room int) (text string, fits bool) {
	for longest := MaxLine; longest >= leastNote && !fits; longest-- {
		text = ""
		for _, note := range notes {
			summary, fix := note.parts()
			text += "; " + Cut(summary, longest) + fix
		}
		fits = len(text) <= room
	}
	return text, fits
}

// Attribute puts a unit's name before its status message, unless that would cost the fix or all of the summary.
func Attribute(unit, line string) string {
	name := unit + ": "
	at := strings.LastIndex(line, beforeFix)
	if len(name+line) <= MaxLine || at < 0 || strings.HasSuffix(line, cutMark) {
		return Cut(name+line, MaxLine)
	}
	summary, fix := line[:at], line[at:]
	if room := MaxLine - len(name+fix); room >= leastSummary {
		return name + Cut(summary, room) + fix
	}
	return line
}

// Cut shortens text to at most limit bytes, at a character's edge, and marks the cut.
// It is for a name or a quotation, and not for a line with a fix.
func Cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	end := max(limit-len(cutMark), 0)
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + cutMark
}

func oneLine(text string) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	})
	return strings.Join(words, " ")
}
