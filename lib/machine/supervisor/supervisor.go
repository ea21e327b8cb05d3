package supervisor

import (
	"cmp"
	"context"
	"errors"
	"os"
	"reflect"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/base/repair"
	"leadline/lib/base/stored"
)

const (
	// CodeStarting is a program that runs and fails its health check.
	CodeStarting reason.Code = "program-starting"
	// CodeSilent is a program that is stopped by a signal, or has long given no answer.
	CodeSilent reason.Code = "program-silent"
	// CodeCrashLoop is a program that keeps exiting.
	CodeCrashLoop reason.Code = "crash-loop"
	// CodeOptionRejected is an option with which a program does not run.
	CodeOptionRejected reason.Code = "option-rejected"
)

// firstBackoff outlasts Pebble's wait after a first exit.
const firstBackoff = 1500 * time.Millisecond

// Daemon is what runs the processes: Pebble, outside tests.
type Daemon interface {
	// Boot makes sure that the daemon runs, and will after a reboot.
	Boot(ctx context.Context, pebbleBinary string) error
	// Restart starts the processes together, in place of those of the same name.
	Restart(ctx context.Context, processes ...Process) error
	// Keep sees to it that a process which was started comes back after a reboot. It restarts nothing.
	Keep(process Process) error
	// Stop ends processes for good.
	Stop(ctx context.Context, names ...string) error
	// Kill ends a process at once, if it runs. Without a Stop the daemon soon starts it again.
	Kill(ctx context.Context, name string)
	// State says how a process is doing.
	State(ctx context.Context, name string) (State, error)
	// Started returns a process as it was last started, and when. Both are zero unless it runs.
	Started(ctx context.Context, name string) (Process, time.Time, error)
	// Check runs a health check.
	Check(ctx context.Context, health Health) error
	// Objection is what a program says against its arguments, and these files in place of those on disk, without starting.
	Objection(ctx context.Context, process Process, files []File, how DryRun) string
	// LastError is the last line of a process's log that reads like an error.
	LastError(ctx context.Context, name string) string
	// LastErrorAbout is its last error line since a time that holds any of the words, if any are given.
	LastErrorAbout(ctx context.Context, name string, since time.Time, words ...string) string
	// Retire removes the daemon from the machine if no unit uses it any more.
	Retire(ctx context.Context) error
}

// State is how a process is doing.
type State int

// The states.
const (
	Stopped State = iota
	Running
	// Exited is a process that ended by itself and is about to be started again.
	Exited
)

// Supervisor runs one unit's programs.
type Supervisor struct {
	Daemon Daemon
	Paths  layout.Paths
	Wait   *loop.Budget
	Now    func() time.Time
}

// job is one service during Ensure.
type job struct {
	Service
	record
	// process is set while a restart is due, with the sum and overrides to record after it.
	process   *Process
	nextSum   string
	next      []Override
	nextFiles []string
	deferred  error
	// hung is set if the agent's finding is all that calls for the restart.
	hung bool
}

// Ensure makes the services run as described, and returns nil once all are
// healthy. A reason about one that still serves is flags.Usable.
func (s *Supervisor) Ensure(ctx context.Context, services ...Service) error {
	jobs := make([]*job, len(services))
	for i, service := range services {
		if service.Refusal != nil && !s.Started(service.Name) {
			return service.Refusal
		}
		var err error
		if jobs[i], err = s.load(ctx, service); err != nil {
			return err
		}
		if err := s.prepare(ctx, jobs[i]); err != nil {
			return err
		}
	}
	restarted, err := s.restart(ctx, jobs...)
	if err != nil {
		return err
	}
	var failure, remark error
	for _, j := range jobs {
		failure = cmp.Or(failure, s.judge(ctx, j, restarted))
		if err := stored.Save(recordFile(s.Paths, j.Name), j.record); err != nil {
			return err
		}
		remark = cmp.Or(remark, j.Refusal, j.rejection(), j.deferred)
	}
	return cmp.Or(failure, flags.Usable(remark))
}

// prepare decides whether a service needs a restart, and writes its files if so.
func (s *Supervisor) prepare(ctx context.Context, j *job) error {
	overrides := j.overrides()
	if !reflect.DeepEqual(overrides, j.Rejected) {
		j.Rejected, j.Complaint, j.Blamed = nil, "", false
	}
	if j.Complaint != "" || j.Refusal != nil {
		overrides = j.Good
	}
	process, files, sum, err := j.render(overrides)
	if err != nil {
		return err
	}
	j.hung = false
	if sum == j.Sum {
		// The program would not come back from a reboot without these.
		if err := errors.Join(write(files), s.Daemon.Keep(Process{Name: j.Name, Command: j.Command, Env: j.Env})); err != nil {
			return err
		}
		j.hung = Hung.On(s.Paths, j.Name) && s.Daemon.Check(ctx, j.record.Health) != nil
		if !j.hung && !s.readOtherFiles(ctx, j, files) {
			j.FailingSince = time.Time{}
			return nil
		}
	}
	if !reflect.DeepEqual(overrides, j.Good) && overrides != nil {
		if objection := s.Daemon.Objection(ctx, process, files, j.Service.DryRun); objection != "" {
			j.Rejected, j.Complaint, j.Blamed = overrides, objection, true
			return s.prepare(ctx, j)
		}
	}
	if j.deferred = s.permit(ctx, j); j.deferred != nil {
		if j.hung {
			j.deferred = awaitsTurn(j.Name, j.deferred)
		}
		return nil // The job reports its turn later, and the others go on.
	}
	if err := write(files); err != nil {
		return err
	}
	j.nextFiles = nil
	for _, file := range files {
		j.nextFiles = append(j.nextFiles, file.Path)
	}
	j.process, j.nextSum, j.next = &process, sum, overrides
	return nil
}

func write(files []File) error {
	for _, file := range files {
		if err := disk.Write(file.Path, []byte(file.Content), disk.Private); err != nil {
			return err
		}
	}
	return nil
}

func (s *Supervisor) restart(ctx context.Context, jobs ...*job) (restarted bool, err error) {
	var processes []Process
	for _, j := range jobs {
		if j.process != nil {
			processes = append(processes, *j.process)
		}
	}
	if len(processes) == 0 {
		return false, nil
	}
	if err := s.Daemon.Restart(ctx, processes...); err != nil {
		return false, err
	}
	for _, j := range jobs {
		if j.process != nil {
			j.Sum, j.Running, j.record.Health = j.nextSum, j.next, j.Service.Health
			j.Command, j.Shown, j.StartedAs = j.process.Command, j.nextFiles, j.Release
			j.RestartedAt, j.record.Steps = time.Now(), j.Service.Steps
			j.process, j.Relapsed, j.FailingSince, j.UnwellSince = nil, false, time.Time{}, time.Time{}
			if j.hung {
				repair.Log{Paths: s.Paths}.Record(repair.Program, j.Name, "%s did not answer, and was restarted", j.Name)
			}
			err = errors.Join(err, clearMarks(s.Paths, j.Name), stored.Save(recordFile(s.Paths, j.Name), j.record))
		}
	}
	return true, err
}

// judge returns nil for a healthy service. One that exits on overrides which it
// never ran with goes back to the good ones.
func (s *Supervisor) judge(ctx context.Context, j *job, wait bool) error {
	var healthy bool
	var state State
	var symptom, err error
	look := func() bool {
		symptom = s.Daemon.Check(ctx, j.record.Health)
		if healthy = symptom == nil; !healthy {
			state, err = s.Daemon.State(ctx, j.Name)
		}
		return healthy || err != nil || state != Running
	}
	if !look() && wait {
		s.Wait.Until(ctx, look)
	}
	// One exit, as on losing a leader election, is no loop: Pebble starts it again within a second.
	if !healthy && !wait && !j.Relapsed && state == Exited {
		began := time.Now()
		s.Wait.Until(ctx, func() bool { look(); return healthy || state != Exited || time.Since(began) > firstBackoff })
	}
	switch {
	case healthy:
		j.Good, j.Blamed, j.Relapsed, j.FailingSince = j.Running, j.Complaint != "", false, time.Time{}
		j.UnwellSince, j.Taken = time.Time{}, j.record.Steps
		served.Set(s.Paths, j.Name, true)
		return nil
	case err != nil:
		return err
	case state == Running && !j.Relapsed && j.deferred != nil:
		return nil //nolint:nilerr // The job reports that it waits for its turn.
	case state == Running && !j.Relapsed:
		return s.unwell(ctx, j, symptom)
	case state == Stopped && !wait:
		return s.revive(ctx, j)
	}
	complaint := cmp.Or(s.Daemon.LastError(ctx, j.Name), "no output")
	if mend := j.Mend; mend != nil && mend(complaint) {
		j.Mend, j.Sum = nil, "" // Once a hook is enough.
		return s.retry(ctx, j)
	}
	j.Relapsed = true
	if j.Running != nil && !reflect.DeepEqual(j.Running, j.Good) {
		j.Rejected, j.Complaint = j.Running, complaint
		return s.retry(ctx, j)
	}
	if !j.Blamed {
		j.Rejected, j.Complaint = nil, "" // It fails without them too.
	} else if j.Good == nil && !served.On(s.Paths, j.Name) {
		// It runs without the option, which may hold what it needs to start.
		return j.refusal().WithDetail("without the option it exits: %s", complaint)
	}
	return reason.Blocked(CodeCrashLoop, "%s keeps exiting: %s", j.Name, complaint).WithDetail("%s", complaint)
}

// revive starts a program that someone stopped by hand, or that Pebble has given up on.
func (s *Supervisor) revive(ctx context.Context, j *job) error {
	ran := served.On(s.Paths, j.Name) // At boot it may only be that Pebble has not got to it.
	j.Sum = ""
	err := s.retry(ctx, j)
	if ran && j.Sum != "" && !j.Relapsed {
		repair.Log{Paths: s.Paths}.Record(repair.Program, j.Name, "%s had been stopped, and was started again", j.Name)
	}
	return err
}

func (s *Supervisor) retry(ctx context.Context, j *job) error {
	if err := s.prepare(ctx, j); err != nil {
		return err
	}
	if restarted, err := s.restart(ctx, j); err != nil || !restarted {
		return cmp.Or(err, j.deferred)
	}
	return s.judge(ctx, j, true)
}

func (j *job) rejection() error {
	if j.Complaint == "" {
		return nil
	}
	return j.refusal().WithDetail("%s runs with its last good settings", j.Name)
}

func (j *job) refusal() *reason.Reason {
	return reason.Blocked(CodeOptionRejected, "option %s: %s rejects it: %s", changedOptions(j.Rejected, j.Good), j.Name, j.Complaint)
}

// Started reports whether the service was started and not stopped since.
func (s *Supervisor) Started(name string) bool {
	return disk.Exists(recordFile(s.Paths, name)) || served.On(s.Paths, name)
}

// ChangedAt returns about when the service was last restarted, and the zero time if it does not run.
func (s *Supervisor) ChangedAt(name string) time.Time {
	info, err := os.Stat(recordFile(s.Paths, name))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// Outdate has the next Ensure restart the services, with their Permit.
func (s *Supervisor) Outdate(services ...string) error {
	for _, name := range services {
		r, found, err := stored.Load[record](recordFile(s.Paths, name))
		if found || stored.Damaged(err) || err == nil && served.On(s.Paths, name) {
			r.Sum = outdated
			err = stored.Save(recordFile(s.Paths, name), r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Stop ends services. They stay off, across reboots too, until the next Ensure.
func (s *Supervisor) Stop(ctx context.Context, services ...string) error {
	// Outdated first: should this hook be killed, no later one takes them for running.
	if err := s.Outdate(services...); err != nil {
		return err
	}
	err := s.Daemon.Stop(ctx, services...)
	if err != nil {
		return err
	}
	for _, name := range services {
		err = errors.Join(err, clearMarks(s.Paths, name), disk.Remove(recordFile(s.Paths, name)))
	}
	return err
}

// Kill is Stop for services that must not finish what they are doing.
func (s *Supervisor) Kill(ctx context.Context, services ...string) error {
	for _, name := range services {
		s.Daemon.Kill(ctx, name)
	}
	return s.Stop(ctx, services...)
}

// Remove ends all of the unit's services, and the daemon after the machine's last.
func (s *Supervisor) Remove(ctx context.Context) error {
	return errors.Join(s.Stop(ctx, names(s.Paths)...), s.Daemon.Retire(ctx))
}
