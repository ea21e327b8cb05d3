// Command juju-leadline is a Juju plugin that looks at a model of Leadline's
// charms as a whole. docs/plugin.md is its manual.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/juju/cmd/v3"
)

func main() {
	console, err := cmd.DefaultContext()
	if err != nil {
		fmt.Fprintln(os.Stderr, "ERROR", err)
		os.Exit(1)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := cmd.Main(newPlugin(clientStore{}), console.With(ctx), os.Args[1:])
	stop()
	os.Exit(code)
}

// newPlugin returns the whole command. Juju's own library gives it --description,
// help, and Juju's exit codes: 1 for a failure and 2 for a mistake on the command line.
func newPlugin(models models) cmd.Command {
	target := &target{models: models}
	plugin := cmd.NewSuperCommand(cmd.SuperCommandParams{
		Name:        "juju-leadline",
		Purpose:     "Find out why a Leadline Kubernetes cluster is not ready.",
		FlagKnownAs: "option",
		GlobalFlags: target,
	})
	plugin.Register(whyCommand(target))
	plugin.Register(matrixCommand(target))
	plugin.Register(inventoryCommand(target))
	plugin.Register(&waitCommand{target: target})
	plugin.Register(&collectCommand{target: target})
	plugin.Register(&kubeconfigCommand{target: target})
	return plugin
}
