package host

import (
	"path"
	"strconv"
	"strings"
)

// Size is what a machine has. What cannot be read is 0.
type Size struct {
	CPUs int64
	// Memory is in bytes.
	Memory int64
	// Processes is how many processes and threads the kernel allows in all.
	Processes int64
}

// Size measures the machine.
func (m Machine) Size() Size {
	size := Size{Processes: min(m.number("proc/sys/kernel/pid_max"), m.number("proc/sys/kernel/threads-max"))}
	if proc, err := m.proc(); err == nil {
		if memory, err := proc.Meminfo(); err == nil && memory.MemTotalBytes != nil {
			size.Memory = int64(*memory.MemTotalBytes)
		}
	}
	// The list reads like "0-3,8".
	for span := range strings.SplitSeq(m.read("sys/devices/system/cpu/online"), ",") {
		first, last, isRange := strings.Cut(span, "-")
		if isRange {
			size.CPUs += parseNumber(last) - parseNumber(first) + 1
		} else if first != "" {
			size.CPUs++
		}
	}
	return size
}

// PodMemory returns the bytes that all pods use, counted as kubelet does when it decides to evict.
func (m Machine) PodMemory() int64 {
	folder, usage, idle := "sys/fs/cgroup/memory/kubepods", "memory.usage_in_bytes", "total_inactive_file"
	if m.unifiedCgroups() {
		folder, usage, idle = "sys/fs/cgroup/kubepods.slice", "memory.current", "inactive_file"
	}
	return max(0, m.number(path.Join(folder, usage))-m.figure(path.Join(folder, "memory.stat"), idle))
}

// number returns the one that a file holds.
func (m Machine) number(file string) int64 { return parseNumber(m.read(file)) }

// figure returns the number after a line's first word.
func (m Machine) figure(file, name string) int64 {
	for line := range strings.Lines(m.read(file)) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == name {
			return parseNumber(words[1])
		}
	}
	return 0
}

func parseNumber(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64) // Size says what 0 means.
	return n
}
