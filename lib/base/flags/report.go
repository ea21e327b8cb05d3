package flags

import (
	"fmt"
	"strings"

	"leadline/lib/base/display"
	"leadline/lib/base/reason"
)

// Result is how one flag came out.
type Result struct {
	Name string `json:"name"`
	Up   bool   `json:"up"`
	// Needs are the flags that this one depends on, gates included.
	Needs []string `json:"needs,omitempty"`
	// HeldBy are those of them that kept its step from running.
	HeldBy []string `json:"held-by,omitempty"`
	// Reads are the flags whose values its step takes, and does without while they are down.
	Reads []string `json:"reads,omitempty"`
	// Reason is why the step failed, or its note.
	Reason *reason.Reason `json:"reason,omitempty"`
}

// Report is the results of a Graph, in its order.
type Report []Result

// Outcome is how a hook came out. The explain action returns it as JSON, on request.
type Outcome struct {
	Flags Report `json:"flags"`
	// Cause is what the status shows, and nil for an active unit.
	Cause *reason.Reason `json:"cause,omitempty"`
}

// Cause returns the reason of the first flag that is down, or nil if all are up.
// That flag was held by no other, so a symptom never hides its cause.
func (r Report) Cause() *reason.Reason {
	for _, result := range r {
		if !result.Up {
			return result.Reason
		}
	}
	return nil
}

// Notes returns the remarks of the flags that are up, but for the quiet ones.
func (r Report) Notes() []*reason.Reason {
	var notes []*reason.Reason
	for _, result := range r {
		if result.Up && result.Reason != nil && !result.Reason.Quiet {
			notes = append(notes, result.Reason)
		}
	}
	return notes
}

// String returns the report as a table for people, with the evidence below it.
func (r Report) String() string {
	var rows display.Table
	var evidence strings.Builder
	for _, result := range r {
		state := "down"
		if result.Up {
			state = "up"
		}
		switch why := result.Reason; {
		case len(result.HeldBy) > 0:
			rows.Add(result.Name, state, "held by "+strings.Join(result.HeldBy, ", "))
		case why != nil:
			rows.Add(result.Name, state, fmt.Sprintf("[%s] %s", why.Code, why))
			if why.Detail != "" {
				fmt.Fprintf(&evidence, "\n%s: %s\n", result.Name, why.Detail)
			}
		default:
			rows.Add(result.Name, state, "-")
		}
	}
	return rows.String() + evidence.String()
}
