// Command juju-leadline is a Juju plugin that looks at a model of Leadline's
// charms as a whole. docs/plugin.md is its manual.
package main

import (
	"fmt"
	"os"

	"github.com/juju/cmd/v3"
)

func main() {
	console, err := cmd.DefaultContext()
	if err != nil {
		fmt.Fprintln(os.Stderr, "ERROR", err)
		os.Exit(1)
	}
	plugin := cmd.NewSuperCommand(cmd.SuperCommandParams{
		Name: "juju-leadline", FlagKnownAs: "option",
		Purpose: "Find out why a Leadline Kubernetes cluster is not ready.",
	})
	os.Exit(cmd.Main(plugin, console, os.Args[1:]))
}
