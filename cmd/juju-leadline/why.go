package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/juju/cmd/v3"

	"leadline/cmd/juju-leadline/findings"
	"leadline/cmd/juju-leadline/model"
	"leadline/lib/base/flags"
)

func whyCommand(t *target) cmd.Command {
	return &inquiry[diagnosis]{target: t, ask: cluster.why, info: cmd.Info{
		Name:    "why",
		Purpose: "Show the model's root causes, each with its fix.",
		Doc: `Runs the action explain on every unit. Units with the same cause are one
finding, and so are the units that only wait for them. The exit code is 1
unless every unit is active.`,
	}}
}

func (c cluster) why(ctx context.Context, limit time.Duration) diagnosis {
	return c.diagnose(c.explain(ctx, c.units(), limit), limit)
}

// explain asks units for their flags. It spares one whose hook has failed, since
// Juju's word on that is the cause whatever the flags say.
func (c cluster) explain(ctx context.Context, units []model.Unit, limit time.Duration) map[string]model.Result {
	units = slices.DeleteFunc(units, func(unit model.Unit) bool { return unit.State == model.Error || !canAnswer(unit) })
	answers := c.ask(ctx, units, "explain", model.Params{"full": true}, limit)
	// The first release's charms refuse the parameter, and answer in full without it.
	refused := slices.DeleteFunc(units, func(unit model.Unit) bool {
		err := answers[unit.Name].Err
		return err == nil || errors.Is(err, errNoAnswer)
	})
	for name, answer := range c.ask(ctx, refused, "explain", nil, limit) {
		if _, whole := answer.Values["json"]; whole || answer.Err != nil {
			answers[name] = answer
		}
	}
	return answers
}

// diagnosis is the report of why and of wait.
type diagnosis struct {
	Model model.Model `json:"model"`
	Units int         `json:"units"`
	// Active counts the units that no finding holds back.
	Active   int                `json:"active"`
	Findings []findings.Finding `json:"findings"`
	// Unanswered units are judged by their status.
	Unanswered []unanswered `json:"unanswered,omitempty"`
}

// diagnose folds the answers to explain, and the status of the units that gave none within the limit.
func (c cluster) diagnose(answers map[string]model.Result, limit time.Duration) diagnosis {
	d := diagnosis{Model: c.Model()}
	var accounts []findings.Account
	for _, unit := range c.units() {
		account := findings.Account{Unit: unit}
		account.Machine, _ = c.status.Machine(unit.Machine)
		if answer, asked := answers[unit.Name]; asked {
			if outcome, err := decode[flags.Outcome](answer); err == nil {
				account.Outcome = &outcome
			} else {
				account.Silent = errors.Is(err, errNoAnswer)
				account.MayBeBusy = limit < answerLimit || c.atWork(unit.Machine, answers)
				d.Unanswered = append(d.Unanswered, unanswered{Unit: unit.Name, Error: err.Error()})
			}
		}
		accounts = append(accounts, account)
	}
	d.Findings = findings.Fold(accounts)
	held := map[string]bool{}
	for _, finding := range d.Findings {
		if !finding.IsNote() {
			for _, unit := range slices.Concat(finding.Units, finding.Waiting) {
				held[unit] = true
			}
		}
	}
	d.Units, d.Active = len(accounts), len(accounts)-len(held)
	return d
}

// atWork reports whether some unit on a machine has answered, or runs a hook, which holds the machine's lock.
func (c cluster) atWork(machine string, answers map[string]model.Result) bool {
	return slices.ContainsFunc(c.status.Units(), func(unit model.Unit) bool {
		return unit.Machine == machine && (unit.Agent == model.Executing || answers[unit.Name].Values != nil)
	})
}

func (d diagnosis) allWell() bool { return d.Units > 0 && d.Active == d.Units }

func (d diagnosis) text(s screen) string {
	var text strings.Builder
	causes := len(slices.DeleteFunc(slices.Clone(d.Findings), findings.Finding.IsNote))
	switch {
	case d.Units == 0:
		fmt.Fprintf(&text, "Model %s: Leadline's applications have no units; see juju add-unit.\n", d.Model)
	case causes == 0:
		fmt.Fprintf(&text, "Model %s: %d of %s active.\n", d.Model, d.Active, count(d.Units, "unit"))
	default:
		fmt.Fprintf(&text, "Model %s: %d of %s active, %s.\n", d.Model, d.Active, count(d.Units, "unit"), count(causes, "root cause"))
	}
	for _, finding := range d.Findings {
		text.WriteString("\n" + describe(finding, s))
	}
	return text.String() + unansweredSection("Judged by status alone", d.Unanswered)
}

func describe(f findings.Finding, s screen) string {
	const mostVariants = 3
	level := string(f.Level)
	if f.IsNote() {
		level = "note"
	}
	text := s.paint(model.State(f.Level), level) + ": " + printable(f.Summary) + "\n"
	field := func(name, value string) {
		if value = strings.TrimSpace(printable(value)); value != "" {
			text += fmt.Sprintf("  %-9s %s\n", name, strings.ReplaceAll(value, "\n", "\n            "))
		}
	}
	field("fix", f.Fix)
	field("code", string(f.Code))
	field("units", listUnits(f.Units))
	field("waiting", listUnits(f.Waiting))
	field("flags", strings.Join(f.Flags, " > "))
	if !strings.Contains(f.Summary, f.Detail) {
		field("evidence", f.Detail)
	}
	for i, variant := range f.Variants {
		if i == mostVariants {
			field("likewise", fmt.Sprintf("%d more; --format json has all", len(f.Variants)-i))
			break
		}
		wording := listUnits(variant.Units) + ": " + variant.Summary
		if variant.Fix != f.Fix {
			wording += ": " + variant.Fix
		}
		field("likewise", wording)
	}
	return text
}
