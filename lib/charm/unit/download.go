package unit

import (
	"context"
	"os"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/stored"
	"leadline/lib/machine/supervisor"
)

// Fetcher is the process that carries out a agentapi.FetchPlan.
type Fetcher interface {
	Running(context.Context) bool
	// Start replaces the one that runs.
	Start(context.Context) error
}

// Fetch hands a plan to the fetcher, which wakes the charm with what comes of it.
func (u *Unit) Fetch(ctx context.Context, plan agentapi.FetchPlan) (err error) {
	if plan.Revision, err = u.installAgent(); err != nil {
		return err
	}
	plan.Unit, plan.Proxy = u.Unit, u.Proxy
	file := agentapi.FetchFiles{Paths: u.Paths}.Plan()
	old, _, _ := stored.Load[agentapi.FetchPlan](file)
	if err := stored.Save(file, plan); err != nil {
		return err
	}
	// With no earlier plan, one that still runs is about to end.
	if old.Revision == plan.Revision && u.Fetcher.Running(ctx) {
		return nil
	}
	return u.Fetcher.Start(ctx)
}

// StopFetching has the fetcher end, and deletes what it kept.
func (u *Unit) StopFetching() error {
	files := agentapi.FetchFiles{Paths: u.Paths}
	if err := disk.Remove(files.Plan()); err != nil {
		return err
	}
	return os.RemoveAll(files.Folder())
}

// transientFetcher is a systemd service that leaves no file behind. After a
// reboot, the start hook starts it again.
type transientFetcher struct{ paths layout.Paths }

func (f transientFetcher) name() string { return f.paths.Role.Charm() + "-fetch.service" }

func (f transientFetcher) Running(ctx context.Context) bool {
	return supervisor.SystemdActive(ctx, f.name())
}

func (f transientFetcher) Start(ctx context.Context) error {
	_ = supervisor.Systemctl(ctx, "stop", f.name()) // There may be none.
	return supervisor.SystemdRun(ctx, f.name(), "--description=Leadline's downloads",
		"--property=Restart=on-failure", "--property=RestartSec=5",
		f.paths.Agent(), agentapi.Fetch.Flag())
}
