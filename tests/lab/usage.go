package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Usage is what all of a machine's processes take, those that have ended and those in pods too.
type Usage struct {
	// CPU is the time used since the machine booted.
	CPU time.Duration
	// Memory is anonymous memory in bytes. It leaves out files, which the kernel charges to whoever read them first.
	Memory int64
}

// Usage reads a machine's cgroups.
func (l *Lab) Usage(id ID) (Usage, error) {
	s, err := l.running()
	if err != nil {
		return Usage{}, err
	}
	m, err := s.machine(id)
	if err != nil {
		return Usage{}, err
	}
	microseconds, hasCPU := m.Cgroups.statistic("cpu.stat", "usage_usec")
	memory, hasMemory := m.Cgroups.statistic("memory.stat", "total_rss", "anon")
	if !hasCPU || !hasMemory {
		return Usage{}, fmt.Errorf("the cgroups of machine %s do not count both CPU and memory", id)
	}
	return Usage{CPU: time.Duration(microseconds) * time.Microsecond, Memory: memory}, nil
}

// statistic returns the first of the keys that any hierarchy has in this file.
func (c cgroups) statistic(file string, keys ...string) (int64, bool) {
	for _, dir := range c {
		data, _ := os.ReadFile(filepath.Join(dir, file)) // most hierarchies lack it
		for line := range strings.Lines(string(data)) {
			for _, key := range keys {
				if text, ok := strings.CutPrefix(strings.TrimSpace(line), key+" "); ok {
					value, err := strconv.ParseInt(text, 10, 64)
					return value, err == nil
				}
			}
		}
	}
	return 0, false
}
