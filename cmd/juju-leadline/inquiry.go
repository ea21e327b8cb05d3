package main

import (
	"context"
	"time"

	"github.com/juju/cmd/v3"
	"github.com/juju/gnuflag"
)

// inquiry is a command that asks every unit one question and prints a report.
type inquiry[R report] struct {
	cmd.CommandBase
	info    cmd.Info
	ask     func(c cluster, ctx context.Context, limit time.Duration) R
	target  *target
	output  output
	timeout duration
}

func (i *inquiry[R]) Info() *cmd.Info { return new(i.info) }

func (i *inquiry[R]) SetFlags(f *gnuflag.FlagSet) {
	i.output.addFlags(f)
	i.timeout.addFlag(f, "timeout", answerLimit, "How long the units have to answer")
}

func (i *inquiry[R]) Run(console *cmd.Context) error {
	c, err := i.target.open(console)
	if err != nil {
		return err
	}
	defer c.Close()
	answer := i.ask(c, console, i.timeout.Duration)
	if console.Err() != nil {
		return context.Cause(console)
	}
	if err := i.output.print(console.Stdout, answer); err != nil || answer.allWell() {
		return err
	}
	return cmd.ErrSilent
}
