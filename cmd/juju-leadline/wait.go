package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/juju/cmd/v3"
	"github.com/juju/gnuflag"

	"leadline/cmd/juju-leadline/model"
)

// usualStuckLimit is longer than the 30 s that a charm may take to notice a fix.
const usualStuckLimit = 45 * time.Second

type waitCommand struct {
	cmd.CommandBase
	target              *target
	output              output
	timeout, stuckLimit duration
}

func (*waitCommand) Info() *cmd.Info {
	return &cmd.Info{
		Name:    "wait",
		Purpose: "Show progress until every unit is active, or fail with the cause.",
		Doc: `Prints each change of status. When a unit stays blocked or in error, or the
time is up, it prints what why would and exits with 1.`,
	}
}

func (w *waitCommand) SetFlags(f *gnuflag.FlagSet) {
	w.output.addFlags(f)
	w.timeout.addFlag(f, "timeout", 30*time.Minute, "How long to wait in all")
	w.stuckLimit.addFlag(f, "patience", usualStuckLimit, "How long a unit may stay blocked or in error")
}

func (w *waitCommand) Run(console *cmd.Context) error {
	c, err := w.target.open(console)
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	out := console.Stdout
	if w.output.format != asTable {
		out = console.Stderr
	}
	fmt.Fprintf(out, "Waiting for model %s.\n", c.Model())
	p := &progress{
		out: out, screen: screenOf(out, w.output.noColor), stuckLimit: w.stuckLimit.Duration,
		began: time.Now(), shown: map[string]model.Unit{},
	}

	ctx, cancel := context.WithTimeoutCause(console, w.timeout.Duration, gaveUp(fmt.Sprintf("the model did not settle within %s", w.timeout)))
	defer cancel()
	for {
		verdict := w.follow(ctx, &c, p)
		if _, judged := errors.AsType[gaveUp](verdict); verdict != nil && !judged {
			return verdict
		}
		troubled := slices.DeleteFunc(c.units(), func(unit model.Unit) bool { return unit.State == model.Active })
		d := c.diagnose(c.explain(console, troubled, answerLimit), answerLimit)
		if verdict != nil && d.allWell() && ctx.Err() == nil {
			// The cause went away just as the units were asked for it.
			clear(p.stuckSince)
			continue
		}
		fmt.Fprintln(out)
		if err := w.output.print(console.Stdout, d); err != nil || verdict == nil {
			return err
		}
		// For any other error Juju's library would add an empty document to the report.
		cmd.WriteError(console.Stderr, verdict)
		return cmd.ErrSilent
	}
}

// follow keeps c's status current until the model settles, or returns why it will not.
func (w *waitCommand) follow(ctx context.Context, c *cluster, p *progress) error {
	for {
		var lost error
		worked := false
		for status, err := range c.Watch(ctx) {
			if lost = err; err != nil {
				break
			}
			c.status, worked = status, true
			if settled, err := p.observe(*c); settled || err != nil {
				return err
			}
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !worked {
			return lost
		}
		// A long wait should outlive a restart of the controller.
		p.say("%v; connecting again", lost)
		again, err := w.target.read(ctx, model.Options{Model: c.Model().String()})
		if err != nil {
			return err
		}
		_ = c.Close()
		*c = again
	}
}
