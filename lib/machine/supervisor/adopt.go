package supervisor

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/stored"
)

// outdated is a record's sum that no settings have.
const outdated = "outdated"

// load returns a service's job. It writes a damaged or deleted record anew from what runs.
func (s *Supervisor) load(ctx context.Context, service Service) (*job, error) {
	file := recordFile(s.Paths, service.Name)
	r, found, err := stored.Load[record](file)
	if stored.Damaged(err) || !found && err == nil && served.On(s.Paths, service.Name) {
		if r, err = s.adopt(ctx, service); err == nil {
			err = stored.Save(file, r)
		}
	}
	r.Health, r.NoTurns, r.DryRun = cmp.Or(r.Health, service.Health), service.Permit == nil, service.DryRun
	if r.StartedAs != service.Release {
		r.Rejected, r.Complaint, r.Blamed = nil, "", false // Another release may take what this one did not.
	}
	return &job{Service: service, record: r}, err
}

// adopt returns the record of a program that runs just as the service describes it, or else an outdated one.
func (s *Supervisor) adopt(ctx context.Context, service Service) (record, error) {
	overrides := service.overrides()
	want, files, sum, err := service.render(overrides)
	if err != nil {
		return record{}, err
	}
	want.Command = want.Command[:len(want.Command)-len(service.StartArgs.Strings())]
	have, since, err := s.Daemon.Started(ctx, service.Name)
	if err != nil {
		return record{}, err
	}
	r := record{Sum: sum, Health: service.Health, StartedAs: service.Release, RestartedAt: since, Command: have.Command, Running: overrides, Steps: service.Steps}
	same := have.extends(want, len(service.StartArgs.Strings()))
	for _, file := range files {
		r.Shown = append(r.Shown, file.Path)
		same = same && disk.Holds(file.Path, []byte(file.Content), disk.Private)
	}
	read := append([]string{service.Program}, service.Inputs...)
	if payloads := s.Paths.Payloads(); strings.HasPrefix(service.Program, payloads) {
		read = append(read, filepath.Join(payloads, "current"))
	}
	if !same || slices.ContainsFunc(read, func(path string) bool { return changedAfter(path, since) }) {
		return record{Sum: outdated, Health: service.Health, Command: have.Command}, nil
	}
	return r, nil
}

// readOtherFiles reports whether the daemon started a program, as at boot, before one of its files was put back.
// The sum is then as it was, and yet the program may hold what was there in between.
func (s *Supervisor) readOtherFiles(ctx context.Context, j *job, files []File) bool {
	read := slices.Clone(j.Inputs)
	for _, file := range files {
		read = append(read, file.Path)
	}
	read = slices.DeleteFunc(read, func(path string) bool { return !changedAfter(path, j.RestartedAt) })
	if len(read) == 0 {
		return false
	}
	_, since, _ := s.Daemon.Started(ctx, j.Name) // Without an answer it is zero, and the next hook asks again.
	return since.After(j.RestartedAt) && slices.ContainsFunc(read, func(path string) bool { return changedAfter(path, since) })
}

// changedAfter goes by the time that the kernel keeps, since the agent's file bears a made-up date.
func changedAfter(path string, since time.Time) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && time.Unix(stat.Ctim.Unix()).After(since)
}
