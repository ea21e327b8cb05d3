package fetch

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/juju"
	"leadline/lib/release/payload"
)

const (
	lookInterval = 500 * time.Millisecond
	// pollInterval is the time between rounds, and retryInterval that after a failure.
	pollInterval  = time.Minute
	retryInterval = 10 * time.Second
	// progressInterval spaces the hooks that only show a percentage.
	progressInterval = 5 * time.Second
)

// Fetcher carries out a unit's agentapi.FetchPlan.
type Fetcher struct {
	Files agentapi.FetchFiles
	// Wake runs the charm.
	Wake func(context.Context, juju.UnitName) error
}

// Run works until ctx ends or the plan is removed.
func (f Fetcher) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go f.tell(ctx)
	for ctx.Err() == nil {
		plan, found, err := stored.Load[agentapi.FetchPlan](f.Files.Plan())
		if err != nil || !found {
			return err
		}
		f.follow(ctx, plan)
	}
	return nil
}

// follow repeats rounds for as long as the plan stands.
func (f Fetcher) follow(ctx context.Context, plan agentapi.FetchPlan) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		for loop.Sleep(ctx, lookInterval) {
			if now, _, _ := stored.Load[agentapi.FetchPlan](f.Files.Plan()); now != plan {
				return
			}
		}
	}()
	for pause := time.Duration(0); loop.Sleep(ctx, pause); {
		err := f.Round(ctx, plan)
		switch {
		case err == nil || ctx.Err() != nil:
			pause = pollInterval
		case reason.Of(err).Code == payload.CodeBadSum:
			pause = 5 * pollInterval // Each try costs a whole download.
		default:
			pause = retryInterval
			slog.Warn("cannot fetch", "error", err, "detail", reason.Of(err).Detail)
		}
	}
}

// tell wakes the charm for each new report. It has a goroutine of its own,
// since a hook may wait long for the machine's lock.
func (f Fetcher) tell(ctx context.Context) {
	var told agentapi.FetchReport
	woken := time.Now()
	for pause := lookInterval; loop.Sleep(ctx, pause); {
		pause = lookInterval
		report, _, _ := stored.Load[agentapi.FetchReport](f.Files.Report())
		plan, found, _ := stored.Load[agentapi.FetchPlan](f.Files.Plan())
		if remind := plan.Remind && time.Since(woken) > retryInterval; !found || !remind && reflect.DeepEqual(report, told) {
			continue
		}
		if err := f.Wake(ctx, plan.Unit); err != nil {
			slog.Warn("cannot wake the charm; is the controller up?", "error", err)
			pause = retryInterval
			continue
		}
		told, woken = report, time.Now()
	}
}

// Round carries out a plan once, and leaves the outcome in the report.
func (f Fetcher) Round(ctx context.Context, plan agentapi.FetchPlan) error {
	client := Client{Source: plan.Source, Login: plan.Login, Proxy: plan.Proxy}
	report, _, _ := stored.Load[agentapi.FetchReport](f.Files.Report())
	if report.Source != plan.Source || report.SHA256 != plan.Download.SHA256 {
		report = agentapi.FetchReport{Source: plan.Source, SHA256: plan.Download.SHA256, Edition: report.Edition}
	}
	save := func() error {
		if ctx.Err() != nil || !disk.Exists(f.Files.Plan()) {
			return ctx.Err() // What was cut short has not failed.
		}
		return stored.Save(f.Files.Report(), report)
	}
	if plan.Watch != "" {
		report.Unread = reason.Of(f.refresh(ctx, client, &report)).Brief()
		if err := save(); err != nil {
			return err
		}
	}
	path := f.Files.Download(plan.Download)
	if err := f.sweep(path); err != nil || plan.Download.SHA256 == "" {
		return errors.Join(err, report.Unread.Err())
	}
	var err error
	if !disk.Exists(path) {
		shown := time.Now()
		err = client.Download(ctx, plan.Download, path, func(bytes int64) {
			if time.Since(shown) >= progressInterval {
				shown, report.Percent, report.Stalled = time.Now(), int(min(100*bytes/plan.Download.Size, 99)), nil
				_ = save() // The last one's failure is returned.
			}
		})
	}
	if report.Stalled = reason.Of(err).Brief(); err == nil {
		report.Percent = 100
	}
	return errors.Join(err, report.Unread.Err(), save())
}

// refresh replaces the kept catalog only with a good one.
func (f Fetcher) refresh(ctx context.Context, client Client, report *agentapi.FetchReport) error {
	kept, _, _ := stored.Load[agentapi.KeptCatalog](f.Files.Catalog())
	if kept.Source != client.Source {
		kept, report.Edition = agentapi.KeptCatalog{Source: client.Source}, 0
	}
	latest, err := client.Latest(ctx, kept.Catalog)
	if err != nil {
		return err
	}
	kept.Catalog, report.Edition = latest, latest.Edition
	return stored.Save(f.Files.Catalog(), kept)
}

// sweep deletes every download but the one at path.
func (f Fetcher) sweep(path string) error {
	files, err := filepath.Glob(filepath.Join(f.Files.Folder(), "*.tar.zst*"))
	for _, file := range files {
		if !strings.HasPrefix(file, path) {
			err = errors.Join(err, disk.Remove(file))
		}
	}
	return err
}
