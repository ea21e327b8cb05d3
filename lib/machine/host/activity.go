package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Process is one that runs a program of ours.
type Process struct {
	PID, Parent int
	// Program is the name of its executable.
	Program string
	// Stopped is set while a signal holds it. A debugger's hold does not count.
	Stopped bool
}

// Running returns the processes of the programs in the folder ours, but for those in containers.
// Of any other process it reads one link, since it is called every few seconds.
func (m Machine) Running(ours string) (running []Process, err error) {
	if resolved, err := filepath.EvalSymlinks(m.path(ours)); err == nil {
		ours = filepath.Join("/", strings.TrimPrefix(resolved, filepath.Clean(m.Root)))
	}
	proc, err := os.Open(m.path("proc"))
	if err != nil {
		return nil, fmt.Errorf("cannot list processes: %w", err)
	}
	defer proc.Close()
	names, err := proc.Readdirnames(-1)
	namespace := m.link("proc/self/ns/pid")
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		executable := strings.TrimSuffix(m.link("proc", name, "exe"), " (deleted)")
		if !isUnder(executable, ours) || m.link("proc", name, "ns/pid") != namespace {
			continue
		}
		if state, parent := parseStat(m.read("proc", name, "stat")); state != "" {
			running = append(running, Process{PID: pid, Parent: parent, Program: filepath.Base(executable), Stopped: state == "T"})
		}
	}
	return running, err
}

// parseStat reads on from the last parenthesis, since a process's name may hold anything.
func parseStat(text string) (state string, parent int) {
	_, _ = fmt.Sscan(text[strings.LastIndexByte(text, ')')+1:], &state, &parent) // It may have ended.
	return state, parent
}

// Activity tells a slow process from one that does nothing.
type Activity struct {
	// Demand is how long its threads have run, or waited for a core, so far.
	Demand time.Duration
	// OnDisk is set if a thread waits for a disk at this moment.
	OnDisk bool
}

// Activity returns that of a process.
func (m Machine) Activity(pid int) (activity Activity) {
	tasks := filepath.Join("proc", strconv.Itoa(pid), "task")
	threads, _ := os.ReadDir(m.path(tasks)) // It may have ended.
	for _, thread := range threads {
		var ran, waited int64
		_, _ = fmt.Sscan(m.read(tasks, thread.Name(), "schedstat"), &ran, &waited)
		state, _ := parseStat(m.read(tasks, thread.Name(), "stat"))
		activity.Demand += time.Duration(ran + waited)
		activity.OnDisk = activity.OnDisk || state == "D"
	}
	return activity
}
