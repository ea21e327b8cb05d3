package agent

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/repair"
	"leadline/lib/machine/host"
	"leadline/lib/machine/supervisor"
)

// system is what a programWatch sees of the machine and does to it. Tests put their own in its place.
type system struct {
	// self is the agent's process, and pebble its parent.
	self, pebble int
	programs     func() []supervisor.Program
	running      func() ([]host.Process, error)
	activity     func(pid int) host.Activity
	check        func(supervisor.Health, context.Context) error
	checkWithin  func(supervisor.Health, context.Context, time.Duration) error
	signal       func(pid int, signal syscall.Signal) error
}

// programWatch runs the health check of each of the unit's programs, and ends those that hang.
// What any other failure means is for the hook to find out, so none is held back here.
type programWatch struct {
	system
	paths   layout.Paths
	healthy loop.Guarded[map[string]bool]
	hung    loop.Guarded[[]string]

	runs map[string]*run
	// held is since when each helper has been stopped.
	held map[int]time.Time
}

func checkHealth(paths layout.Paths) Work {
	machine := host.Machine{Root: paths.Root}
	w := &programWatch{paths: paths, system: system{
		self: os.Getpid(), pebble: os.Getppid(),
		programs: func() []supervisor.Program { return supervisor.Programs(paths) },
		running:  func() ([]host.Process, error) { return machine.Running(paths.Shared()) },
		activity: machine.Activity, check: supervisor.Health.Check, checkWithin: supervisor.Health.CheckWithin, signal: syscall.Kill,
	}}
	return Work{Run: w.run, Report: func(report *agentapi.Report) { report.Healthy, report.Upkeep.Hung = w.healthy.Get(), w.hung.Get() }}
}

func (w *programWatch) run(ctx context.Context) {
	loop.Repeat(ctx, func() time.Duration { return loop.Pause(w.look(ctx)) })
}

func (w *programWatch) look(ctx context.Context) (calm bool) {
	processes, err := w.running()
	if err != nil {
		slog.Warn("cannot look for stopped programs", "error", err)
	}
	calm = w.resumeHelpers(processes)
	healthy, runs := map[string]bool{}, map[string]*run{}
	var hung []string
	for _, program := range w.programs() {
		symptom := w.check(program.Health, ctx)
		if ctx.Err() != nil {
			return true // A check that was cut short shows nothing.
		}
		healthy[program.Name], calm = symptom == nil, calm && symptom == nil
		at := slices.IndexFunc(processes, func(p host.Process) bool { return p.Program == program.Name && p.Parent == w.pebble })
		if at < 0 {
			continue
		}
		r := w.runs[program.Name]
		if r == nil || r.pid != processes[at].PID {
			r = &run{pid: processes[at].PID}
		}
		runs[program.Name] = r
		r.observe(ctx, w.system, program.Health, processes[at].Stopped, symptom)
		if w.treat(program, r) {
			hung = append(hung, program.Name)
		}
	}
	w.runs = runs
	w.healthy.Set(healthy)
	w.hung.Set(hung)
	return calm
}

// treat kills a program that hangs, and Pebble starts it again. It reports whether that is left to a hook.
func (w *programWatch) treat(program supervisor.Program, r *run) (forHook bool) {
	name, log := program.Name, repair.Log{Paths: w.paths}
	fault := r.fault()
	due := fault != "" && !backingOff(log, name)
	// One that takes turns goes on where it was stopped, which needs no turn and no hook.
	if due && program.TakesTurns && fault == faultStopped {
		if w.signal(r.pid, syscall.SIGCONT) == nil {
			log.Record(repair.Program, name, "%s %s, and was continued", name, fault)
		}
		return false
	}
	forHook = due && program.TakesTurns
	if marks := [2]bool{r.silent(), forHook}; !r.marked || marks != r.marks {
		r.marked, r.marks = true, marks
		supervisor.Silent.Set(w.paths, name, r.silent())
		supervisor.Hung.Set(w.paths, name, forHook)
	}
	// One that is stuck in the kernel outlives its kill for a while.
	if due && !forHook && !r.killed && w.signal(r.pid, syscall.SIGKILL) == nil {
		r.killed = true
		supervisor.Silent.Set(w.paths, name, false)
		log.Record(repair.Program, name, "%s %s, and was restarted", name, fault)
	}
	return forHook
}

// backingOff doubles the pause after each recent restart of a program.
func backingOff(log repair.Log, name string) bool {
	const first, longest = 15 * time.Second, 5 * time.Minute
	var pause time.Duration
	var last time.Time
	for _, r := range log.All() {
		if r.Kind == repair.Program && r.Subject == name && time.Since(r.At) < recurWithin {
			pause, last = min(max(2*pause, first), longest), r.At
		}
	}
	return time.Since(last) < pause
}

// resumeHelpers continues what a signal has stopped and nothing would start again as it was: Pebble,
// a pod's shim, and the agent's children. An operator's suspended kubectl is none of these.
func (w *programWatch) resumeHelpers(processes []host.Process) (calm bool) {
	held := map[int]time.Time{}
	for _, p := range processes {
		if !p.Stopped || p.PID != w.pebble && p.Parent != w.self && !strings.HasPrefix(p.Program, "containerd-shim") {
			continue
		}
		since, known := w.held[p.PID]
		switch {
		case !known:
			held[p.PID] = time.Now()
		case time.Since(since) < stoppedLimit:
			held[p.PID] = since
		case w.signal(p.PID, syscall.SIGCONT) == nil:
			repair.Log{Paths: w.paths}.Record(repair.Program, p.Program, "%s %s, and was continued", p.Program, faultStopped)
		}
	}
	w.held = held
	return len(held) == 0
}
