package main

import (
	"context"

	"github.com/juju/cmd/v3"
	"github.com/juju/gnuflag"
)

// inquiry is what the commands share that ask every unit one question and print a report.
type inquiry struct {
	cmd.CommandBase
	target  *target
	output  output
	timeout duration
}

func (i *inquiry) SetFlags(f *gnuflag.FlagSet) {
	i.output.addFlags(f)
	i.timeout.addFlag(f, "timeout", answerLimit, "How long the units have to answer")
}

func (i *inquiry) run(console *cmd.Context, ask func(cluster) report) error {
	c, err := i.target.open(console)
	if err != nil {
		return err
	}
	defer c.close()
	answer := ask(c)
	if console.Err() != nil {
		return context.Cause(console)
	}
	return i.output.conclude(console, answer)
}
