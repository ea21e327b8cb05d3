// Command leadline-agent is the service that each unit runs between its hooks.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"leadline/lib/agent"
	"leadline/lib/layout"
)

func main() {
	role := flag.String("role", "", "the `charm` whose unit this agent serves, such as master or etcd")
	flag.Parse()
	if *role == "" {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(layout.Role(*role)); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(role layout.Role) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	return agent.New(layout.Paths{Root: "/", Role: role}).Run(ctx)
}
