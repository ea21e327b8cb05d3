package supervisor

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"leadline/lib/base/layout"
	"leadline/lib/base/rotation"
	"leadline/lib/base/stored"
)

// record is what was last started under a name. It is written after the start,
// so a hook that is killed in between starts the program once more.
type record struct {
	Sum    string `json:"sum"`
	Health Health `json:"health"`
	DryRun DryRun `json:"dry-run,omitzero"`
	// StartedAs is the Service's Release.
	StartedAs string `json:"release,omitempty"`
	// RestartedAt is just after that start, on the kernel's clock. A process that is younger was started by the daemon.
	RestartedAt time.Time `json:"restarted-at,omitzero"`
	// Steps are those that it was started with, and Taken the last with which it was healthy.
	Steps rotation.Steps `json:"steps,omitzero"`
	Taken rotation.Steps `json:"taken,omitzero"`
	// Command and Shown are what the explain action tells of its settings.
	Command []string `json:"command"`
	Shown   []string `json:"shown,omitempty"`
	// Relapsed is set from an exit until the program is next healthy, so that one
	// which dies slowly does not pass for starting in between.
	Relapsed bool `json:"relapsed,omitempty"`
	// FailingSince is when a program that awaits its turn began to fail every health check.
	FailingSince time.Time `json:"failing-since,omitzero"`
	// UnwellSince is when a hook first found it running and unhealthy.
	UnwellSince time.Time `json:"unwell-since,omitzero"`
	// NoTurns is set if the service has no Permit, so that the agent may restart it.
	NoTurns bool `json:"no-turns,omitempty"`
	// Running are the overrides that the program was started with.
	Running []Override `json:"running,omitempty"`
	// Good are the last with which it was healthy.
	Good []Override `json:"good,omitempty"`
	// Rejected are the last with which it exited, and Complaint is what it said.
	Rejected  []Override `json:"rejected,omitempty"`
	Complaint string     `json:"complaint,omitempty"`
	// Blamed is set once the program has recovered without the Rejected
	// overrides, which shows that they were the cause.
	Blamed bool `json:"blamed,omitempty"`
}

func recordFile(paths layout.Paths, name string) string {
	return paths.State("services", name+".json")
}

// names lists the services that a unit has started and not stopped.
func names(paths layout.Paths) []string {
	files, _ := filepath.Glob(recordFile(paths, "*")) // The pattern is well formed.
	for i, file := range files {
		files[i] = strings.TrimSuffix(filepath.Base(file), ".json")
	}
	return files
}

// Release returns that of a service as it was last started.
func (s *Supervisor) Release(name string) string {
	r, _, _ := stored.Load[record](recordFile(s.Paths, name))
	return r.StartedAs
}

// taken returns the steps with which a service was last healthy.
func (s *Supervisor) taken(name string) rotation.Steps {
	r, _, _ := stored.Load[record](recordFile(s.Paths, name))
	return r.Taken
}

// Reached returns a step of the cluster's, or the earliest at which one of the services that run still is.
func (s *Supervisor) Reached(step int, names ...string) int {
	for _, name := range names {
		if step > 0 && s.Started(name) {
			step = min(step, s.taken(name).Cluster)
		}
	}
	return step
}

// ReachedEtcd returns the step of etcd's with which a service was last healthy. One that does not run will start with the latest.
func (s *Supervisor) ReachedEtcd(latest int, name string) int {
	if !s.Started(name) {
		return latest
	}
	return s.taken(name).Etcd
}

// Program is a service as the agent knows it.
type Program struct {
	Name   string
	Health Health
	// TakesTurns is set if only a hook may restart it, since that needs its Permit.
	TakesTurns bool
}

// Programs returns those that a unit runs.
func Programs(paths layout.Paths) (programs []Program) {
	for _, name := range names(paths) {
		if r, found, _ := stored.Load[record](recordFile(paths, name)); found {
			programs = append(programs, Program{Name: name, Health: r.Health, TakesTurns: !r.NoTurns})
		}
	}
	return programs
}

// HealthChecks returns the checks of the programs that a unit runs, by name.
func HealthChecks(paths layout.Paths) map[string]Health {
	checks := map[string]Health{}
	for _, program := range Programs(paths) {
		checks[program.Name] = program.Health
	}
	return checks
}

// Settings returns, by name, the arguments and the files without secrets that
// each of a unit's programs was started with.
func Settings(paths layout.Paths) map[string]string {
	settings := map[string]string{}
	for _, name := range names(paths) {
		r, _, _ := stored.Load[record](recordFile(paths, name))
		lines := r.Command
		for _, path := range r.Shown {
			content, _ := os.ReadFile(path)
			lines = append(lines, "# "+path, strings.TrimSpace(string(content)))
		}
		settings[name] = strings.Join(lines, "\n") + "\n"
	}
	return settings
}
