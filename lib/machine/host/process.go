package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"leadline/lib/base/reason"
)

// CodeForeignProgram means that another container runtime, etcd or Kubernetes runs here.
const CodeForeignProgram reason.Code = "foreign-program"

type process struct {
	pid        string
	name       string
	executable string
}

func (p process) String() string {
	return fmt.Sprintf("%s (pid %s)", p.name, p.pid)
}

func (m Machine) pids() ([]string, error) {
	entries, err := os.ReadDir(m.path("proc"))
	if err != nil {
		return nil, fmt.Errorf("cannot list processes: %w", err)
	}
	var pids []string
	for _, entry := range entries {
		if name := entry.Name(); name[0] >= '1' && name[0] <= '9' {
			pids = append(pids, name)
		}
	}
	// Oldest first, as a rule: a server is named before the workers that it forked.
	slices.SortStableFunc(pids, func(a, b string) int { return len(a) - len(b) })
	return pids, nil
}

// process returns false for a kernel thread and for a process that has ended.
func (m Machine) process(pid string) (process, bool) {
	executable := strings.TrimSuffix(m.link("proc", pid, "exe"), " (deleted)")
	if executable == "" {
		return process{}, false
	}
	name := m.read("proc", pid, "comm")
	// The kernel cuts a name at 15 bytes.
	if base := filepath.Base(executable); strings.HasPrefix(base, name) {
		name = base
	}
	return process{pid: pid, name: name, executable: executable}, true
}

// isOurs reports whether p is this process or runs a program from the folder ours.
func (m Machine) isOurs(p process, ours string) bool {
	if p.pid == m.link("proc/self") {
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
	pids, err := m.pids()
	for _, pid := range pids {
		if p, running := m.process(pid); running && filepath.Base(p.executable) == program && m.isOurs(p, ours) {
			number, _ := strconv.Atoi(pid)
			if failure := syscall.Kill(number, syscall.SIGKILL); !errors.Is(failure, syscall.ESRCH) {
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
	pids, err := m.pids()
	if err != nil {
		return err
	}
	for _, pid := range pids {
		p, running := m.process(pid)
		if !running {
			continue
		}
		at := slices.IndexFunc(programs, func(program string) bool {
			return p.name == program || filepath.Base(p.executable) == program || isUnder(p.executable, "/snap/"+program)
		})
		if at >= 0 && !m.isOurs(p, ours) && !m.isContained(pid) {
			return reason.Blocked(CodeForeignProgram, "another %s (pid %s) runs on this machine", programs[at], pid).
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
	pids, err := m.pids()
	if err != nil {
		return nil, err
	}
	holders := map[socket][]process{}
	for _, pid := range pids {
		files, _ := os.ReadDir(m.path("proc", pid, "fd")) // It may have ended.
		for _, file := range files {
			if s, ok := wanted[m.link("proc", pid, "fd", file.Name())]; ok {
				if p, running := m.process(pid); running {
					holders[s] = append(holders[s], p)
				}
			}
		}
	}
	return holders, nil
}
