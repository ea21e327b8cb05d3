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
	ctx, cancel := context.WithTimeout(ctx, cmd.timeout())
	defer cancel()

	var stderr bytes.Buffer
	process := exec.CommandContext(ctx, cmd.Name, cmd.Args...)
	process.Stdin, process.Stderr = bytes.NewReader(cmd.Stdin), &stderr
	stdout, err := process.Output()
	if err == nil {
		return stdout, nil
	}
	return nil, cmd.failure(stderr.Bytes(), errors.Join(err, ctx.Err()))
}

func (c Command) timeout() time.Duration {
	if c.Name == "resource-get" {
		return resourceTimeout
	}
	return commandTimeout
}

// failure holds what the command said, or else the cause.
func (c Command) failure(stderr []byte, cause error) error {
	return &CommandError{Name: c.Name, Stderr: cmp.Or(strings.TrimPrefix(strings.TrimSpace(string(stderr)), "ERROR "), cause.Error())}
}

// saidAny reports whether err is a hook command's failure with one of these
// phrases, which is all that Juju gives to tell failures apart.
func saidAny(err error, phrases ...string) bool {
	failure, ok := errors.AsType[*CommandError](err)
	if !ok {
		return false
	}
	for _, phrase := range phrases {
		if strings.Contains(failure.Stderr, phrase) {
			return true
		}
	}
	return false
}
