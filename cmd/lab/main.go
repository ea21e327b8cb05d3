// Command lab runs a real Juju controller and its machines on this host, with
// no route out, and causes faults between them. docs/lab.md is its manual.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"leadline/tests/lab"
)

const usage = `Usage: build/lab COMMAND

  up [--machines N]                an empty model with N clean machines (default 2)
  demo                             up, deploy the core bundle, and test the cluster
  demo-firewall                    the same behind a cloud's firewall that lacks a rule, and repair it
  exec CMD...                      run CMD beside the machines, with juju and kubectl set up
  shell MACHINE [CMD]              a root shell, or one shell command, on a machine
  add-machine                      add one clean machine to the model
  poweroff MACHINE                 pull the plug
  poweron MACHINE [--address IP]   boot it again, at a new address if given
  fault NAME [MACHINE [PEER]]      cause a fault; --list names them
  heal                             undo every fault
  kubeconfig                       fetch the cluster's kubeconfig, and print its path
  down                             remove the whole lab
`

// usageError is a mistake on the command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(usage)
	case errors.As(err, new(usageError)):
		fmt.Fprintf(os.Stderr, "lab: %v\n\n%s", err, usage)
		os.Exit(2)
	case err != nil:
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	do, err := parse(args)
	if errors.Is(err, errList) {
		return listFaults(os.Stdout)
	}
	if err != nil {
		return usageError{err}
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	l, err := lab.Open(filepath.Dir(self), os.Stderr)
	if err != nil {
		return err
	}
	return do(ctx, l)
}
