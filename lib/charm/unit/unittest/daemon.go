package unittest

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/machine/supervisor"
)

// Daemon is a supervisor.Daemon that runs nothing. Unless told otherwise, every
// program starts and is healthy at once. Each start and stop is an effect of the
// hook, named as in "restart kubelet".
type Daemon struct {
	// Objects, if set, returns what a program says against its arguments, or "".
	Objects func(supervisor.Process) string
	// Exits, if set, returns the last words of a program that keeps exiting, or "".
	Exits func(supervisor.Process) string
	// Unhealthy, if set, says whether a program that runs fails its health check.
	Unhealthy func(supervisor.Process) bool
	// Symptom, if set, is how a health check fails.
	Symptom error
	// Logged holds each program's last error line.
	Logged map[string]string
	// OnStart, if set, is told of each start.
	OnStart func(supervisor.Process)
	// Err, if set, fails every call that can fail.
	Err error

	unit      *Unit
	processes map[string]*process
	// known are the checks as they were read since the last start or stop.
	known map[string]supervisor.Health
}

type process struct {
	supervisor.Process
	starts  int
	since   time.Time
	stopped bool
}

// Process returns a program as it was last started, and whether it has not been stopped since.
func (d *Daemon) Process(name string) (supervisor.Process, bool) {
	if p := d.processes[name]; p != nil {
		return p.Process, !p.stopped
	}
	return supervisor.Process{}, false
}

// Running returns the sorted names of the programs that were started and not stopped.
func (d *Daemon) Running() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.processes)), func(name string) bool { return d.processes[name].stopped })
}

// Starts returns how often a program was started.
func (d *Daemon) Starts(name string) int {
	if p := d.processes[name]; p != nil {
		return p.starts
	}
	return 0
}

// Boot implements supervisor.Daemon.
func (d *Daemon) Boot(_ context.Context, pebbleBinary string) error {
	if d.Err != nil || disk.Exists(d.binary()) {
		return d.Err
	}
	return disk.Copy(d.binary(), pebbleBinary)
}

func (d *Daemon) binary() string { return d.unit.Paths.Shared("bin", "pebble") }

// Restart implements supervisor.Daemon.
func (d *Daemon) Restart(_ context.Context, processes ...supervisor.Process) error {
	if d.Err != nil {
		return d.Err
	}
	for _, p := range processes {
		if !disk.Exists(p.Command[0]) {
			return errors.New("cannot start " + p.Name + ": there is no " + p.Command[0])
		}
		d.processes[p.Name] = &process{Process: p, starts: d.Starts(p.Name) + 1, since: time.Now()}
		if d.OnStart != nil {
			d.OnStart(p)
		}
		d.known = nil
		d.unit.Effect("restart " + p.Name)
	}
	return nil
}

// Keep implements supervisor.Daemon.
func (*Daemon) Keep(supervisor.Process) error { return nil }

// Stop implements supervisor.Daemon. Between hooks it is an operator's `pebble stop`.
func (d *Daemon) Stop(_ context.Context, names ...string) error {
	if d.Err != nil {
		return d.Err
	}
	d.known = nil
	for _, name := range names {
		if p := d.processes[name]; p != nil && !p.stopped {
			p.stopped = true
			d.unit.Effect("stop " + name)
		}
	}
	return nil
}

// Kill implements supervisor.Daemon. The process is back at once, as far as a test can tell.
func (d *Daemon) Kill(_ context.Context, name string) {
	if d.state(name) == supervisor.Running {
		d.unit.Effect("kill " + name)
	}
}

// State implements supervisor.Daemon.
func (d *Daemon) State(_ context.Context, name string) (supervisor.State, error) {
	return d.state(name), d.Err
}

// Started implements supervisor.Daemon.
func (d *Daemon) Started(_ context.Context, name string) (supervisor.Process, time.Time, error) {
	if d.state(name) != supervisor.Running {
		return supervisor.Process{}, time.Time{}, d.Err
	}
	return d.processes[name].Process, d.processes[name].since, d.Err
}

func (d *Daemon) state(name string) supervisor.State {
	switch p, running := d.Process(name); {
	case !running:
		return supervisor.Stopped
	case d.Exits != nil && d.Exits(p) != "":
		return supervisor.Exited
	default:
		return supervisor.Running
	}
}

// Healthy reports whether a program runs and passes its check.
func (d *Daemon) Healthy(name string) bool {
	return d.state(name) == supervisor.Running && (d.Unhealthy == nil || !d.Unhealthy(d.processes[name].Process))
}

// Check implements supervisor.Daemon. It knows a program by its check, so each needs its own.
func (d *Daemon) Check(_ context.Context, health supervisor.Health) error {
	for name, check := range d.checks() {
		if check == health && d.Healthy(name) {
			return nil
		}
	}
	return cmp.Or(d.Symptom, errors.New("connection refused"))
}

func (d *Daemon) checks() map[string]supervisor.Health {
	if len(d.known) != len(d.Running()) {
		d.known = supervisor.HealthChecks(d.unit.Paths)
	}
	return d.known
}

// Objection implements supervisor.Daemon.
func (d *Daemon) Objection(_ context.Context, p supervisor.Process, _ []supervisor.File, _ supervisor.DryRun) string {
	if d.Objects == nil {
		return ""
	}
	return d.Objects(p)
}

// LastError implements supervisor.Daemon.
func (d *Daemon) LastError(_ context.Context, name string) string {
	if p, running := d.Process(name); running && d.Exits != nil {
		return d.Exits(p)
	}
	return ""
}

// LastErrorAbout implements supervisor.Daemon.
func (d *Daemon) LastErrorAbout(_ context.Context, name string, _ time.Time, words ...string) string {
	line := d.Logged[name]
	if len(words) > 0 && !slices.ContainsFunc(words, func(word string) bool { return strings.Contains(line, word) }) {
		return ""
	}
	return line
}

// Retire implements supervisor.Daemon.
func (d *Daemon) Retire(context.Context) error {
	inUse := slices.ContainsFunc(d.unit.model.units, func(u *Unit) bool {
		return u.Machine == d.unit.Machine && len(u.Daemon.Running()) > 0
	})
	if d.Err != nil || inUse {
		return d.Err
	}
	return disk.Remove(d.binary())
}
