package host

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"leadline/lib/base/reason"
)

// CodeForeignProgram means that another container runtime, etcd or Kubernetes runs here.
const CodeForeignProgram reason.Code = "foreign-program"

type process struct {
	procfs.Proc
	name       string
	executable string
}

func (p process) String() string {
	return fmt.Sprintf("%s (pid %d)", p.name, p.PID)
}

// processes leaves out the kernel's threads, and what ends meanwhile.
func (m Machine) processes() ([]process, error) {
	proc, err := m.proc()
	var all procfs.Procs
	if err == nil {
		all, err = proc.AllProcs()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot list processes: %w", err)
	}
	// Oldest first, as a rule: a server is named before the workers that it forked.
	sort.Sort(all)
	var running []process
	for _, p := range all {
		executable, _ := p.Executable()
		if executable = strings.TrimSuffix(executable, " (deleted)"); executable == "" {
			continue
		}
		name, _ := p.Comm()
		// The kernel cuts a name at 15 bytes.
		if base := filepath.Base(executable); strings.HasPrefix(base, name) {
			name = base
		}
		running = append(running, process{Proc: p, name: name, executable: executable})
	}
	return running, nil
}

// isOurs reports whether p is this process or runs a program from the folder ours.
func (m Machine) isOurs(p process, ours string) bool {
	if strconv.Itoa(p.PID) == m.link("proc/self") {
		return true
	}
	if ours == "" {
		return false
	}
	if isUnder(p.executable, ours) {
		return true
	}
	resolved, err := filepath.EvalSymlinks(m.path(ours))
	return err == nil && isUnder(m.path(p.executable), resolved)
}

// Kill ends the processes of one program from the folder ours.
func (m Machine) Kill(ours, program string) error {
	processes, err := m.processes()
	for _, p := range processes {
		if filepath.Base(p.executable) == program && m.isOurs(p, ours) {
			if failure := syscall.Kill(p.PID, syscall.SIGKILL); !errors.Is(failure, syscall.ESRCH) {
				err = errors.Join(err, failure)
			}
		}
	}
	return err
}

// CheckForeign names a running process of one of programs that is not from the
// folder ours. A snap's name stands for all of its programs. Processes in pods
// and containers are left out, since they share no state with the machine.
func (m Machine) CheckForeign(ours string, programs ...string) error {
	processes, err := m.processes()
	if err != nil {
		return err
	}
	for _, p := range processes {
		at := slices.IndexFunc(programs, func(program string) bool {
			return p.name == program || filepath.Base(p.executable) == program || isUnder(p.executable, "/snap/"+program)
		})
		if at >= 0 && !m.isOurs(p, ours) && !m.isContained(strconv.Itoa(p.PID)) {
			return reason.Blocked(CodeForeignProgram, "another %s (pid %d) runs on this machine", programs[at], p.PID).
				WithFix("stop and remove it, or use a clean machine").WithDetail("Its executable is %s.", p.executable)
		}
	}
	return nil
}

func (m Machine) isContained(pid string) bool {
	for _, namespace := range []string{"ns/pid", "ns/net"} {
		if m.link("proc", pid, namespace) != m.link("proc/self", namespace) {
			return true
		}
	}
	// A pod may share both namespaces with the machine, and the machine may be a pod.
	depth := func(pid string) int { return strings.Count(m.read("proc", pid, "cgroup"), "kubepods") }
	return depth(pid) > depth("self")
}

// socketHolders returns the processes that have each of the sockets open.
func (m Machine) socketHolders(sockets []socket) (map[socket][]process, error) {
	wanted := map[string]socket{}
	for _, s := range sockets {
		wanted["socket:["+strconv.FormatUint(s.inode, 10)+"]"] = s
	}
	processes, err := m.processes()
	if err != nil {
		return nil, err
	}
	holders := map[socket][]process{}
	for _, p := range processes {
		files, _ := p.FileDescriptorTargets() // It may have ended.
		for _, file := range files {
			if s, ok := wanted[file]; ok {
				holders[s] = append(holders[s], p)
			}
		}
	}
	return holders, nil
}
