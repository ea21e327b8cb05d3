// Package juju is a charm's view of its model: typed hook commands behind one
// seam, Runner. No other package runs a hook command, and this one uses none
// that Juju 4 removes.
package juju

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"
)

const (
	commandTimeout = 30 * time.Second
	// resourceTimeout allows for a large download from a distant controller.
	resourceTimeout = 15 * time.Minute
)

// Command is one call of a hook command.
type Command struct {
	Name  string
	Args  []string
	Stdin []byte
}

// Runner runs hook commands. It returns a *CommandError when one fails.
type Runner interface {
	Run(ctx context.Context, cmd Command) (stdout []byte, err error)
}

// CommandError is a hook command's failure. It leaves out the arguments, which
// may hold an action's results.
type CommandError struct {
	Name   string
	Stderr string
}

func (e *CommandError) Error() string {
	return fmt.Sprintf("%s failed: %s", e.Name, e.Stderr)
}

// Exec is the Runner that runs the commands which Juju puts on a hook's PATH.
type Exec struct{}

// Run implements Runner.
func (Exec) Run(ctx context.Context, cmd Command) ([]byte, error) {
	timeout := commandTimeout
	if cmd.Name == "resource-get" {
		timeout = resourceTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	var stderr bytes.Buffer
	process := exec.CommandContext(ctx, cmd.Name, cmd.Args...)
	process.Stdin, process.Stderr = bytes.NewReader(cmd.Stdin), &stderr
	stdout, err := process.Output()
	if err == nil {
		return stdout, nil
	}
	said := strings.TrimPrefix(strings.TrimSpace(stderr.String()), "ERROR ")
	return nil, &CommandError{Name: cmd.Name, Stderr: cmp.Or(said, errors.Join(err, ctx.Err()).Error())}
}

// saidAny reports whether err is a hook command's failure with one of these
// phrases, which is all that Juju gives to tell failures apart.
func saidAny(err error, phrases ...string) bool {
	failure, ok := errors.AsType[*CommandError](err)
	return ok && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(failure.Stderr, phrase) })
}
