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
	fetch := flag.Bool("fetch", false, "fetch the catalog and payloads, and do nothing else")
	policy := flag.Bool("policy", false, "enforce network policies, and do nothing else")
	flag.Parse()
	if *role == "" {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(layout.Role(*role), *fetch, *policy); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(role layout.Role, fetch, policy bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	paths := layout.Paths{Root: "/", Role: role}
	switch {
	case fetch:
		return agent.Fetch(ctx, paths)
	case policy:
		return agent.EnforcePolicy(ctx, paths)
	}
	return agent.New(paths).Run(ctx)
}
