package agent

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"leadline/lib/agent/agentapi"
	"leadline/lib/agent/fetch"
	"leadline/lib/base/layout"
)

// Jobs are what the agent's program can be started for.
type Jobs map[agentapi.Job]func(context.Context, layout.Paths) error

// Called reports whether the charm's program was started as the agent, and not as a hook.
func Called() bool { return filepath.Base(os.Args[0]) == layout.AgentName }

// Main runs the job that --job names. Own adds to those of every agent, or replaces them.
func Main(role layout.Role, own Jobs) {
	jobs := Jobs{
		agentapi.Serve: func(ctx context.Context, paths layout.Paths) error { return New(paths).Run(ctx) },
		agentapi.Fetch: func(ctx context.Context, paths layout.Paths) error {
			return fetch.Fetcher{Files: agentapi.FetchFiles{Paths: paths}, Wake: wakeUnit}.Run(ctx)
		},
	}
	maps.Copy(jobs, own)
	name := flag.String("job", "", fmt.Sprint("one of ", slices.Sorted(maps.Keys(jobs))))
	flag.Parse()
	job, known := jobs[agentapi.Job(*name)]
	if !known {
		flag.Usage()
		os.Exit(2)
	}
	// It mostly sleeps, and with more threads most of its time goes on waking them.
	runtime.GOMAXPROCS(1)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	err := job(ctx, layout.Paths{Root: "/", Role: role})
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
