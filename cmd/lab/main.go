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
  add-machine [--vm | --userns]    add one clean machine: a virtual one, or a container in a user namespace
  poweroff MACHINE                 pull the plug
  poweron MACHINE [--address IP]   boot it again, at a new address if given
  fault NAME [MACHINE [PEER]]      cause a fault; --list names them
  heal                             undo every fault
  kubeconfig                       fetch the cluster's kubeconfig, and print its path
  down                             remove the whole lab
`

func main() {
	switch do, err := parse(os.Args[1:]); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(usage)
	case errors.Is(err, errList):
		fmt.Print(faultList())
	case err != nil:
		fmt.Fprintf(os.Stderr, "lab: %v\n\n%s", err, usage)
		os.Exit(2)
	default:
		if err := run(do); err != nil {
			fmt.Fprintln(os.Stderr, "lab:", err)
			os.Exit(1)
		}
	}
}

func run(do command) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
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
