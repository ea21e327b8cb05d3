package host

import (
	"os"
	"testing"
)

const (
	watches   = "proc/sys/fs/inotify/max_user_watches"
	instances = "proc/sys/fs/inotify/max_user_instances"
)

func sixteenGigabytes() files {
	return files{
		"proc/meminfo": "MemTotal:       16777216 kB\nMemFree: 1 kB\n", "sys/devices/system/cpu/online": "0-3,8\n",
		"proc/sys/kernel/pid_max": "4194304\n", "proc/sys/kernel/threads-max": "127000\n",
	}
}

func TestSize(t *testing.T) {
	if got, want := machineWith(t, sixteenGigabytes()).Size(), (Size{CPUs: 5, Memory: 16 << 30, Processes: 127000}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := machineWith(t).Size(); got != (Size{}) {
		t.Errorf("an unreadable machine has %+v", got)
	}
}

func TestPodMemory(t *testing.T) {
	for _, cgroups := range []files{
		{"sys/fs/cgroup/cgroup.controllers": "", "sys/fs/cgroup/kubepods.slice/memory.current": "900", "sys/fs/cgroup/kubepods.slice/memory.stat": "anon 1\ninactive_file 200\n"},
		{"sys/fs/cgroup/memory/kubepods/memory.usage_in_bytes": "900", "sys/fs/cgroup/memory/kubepods/memory.stat": "inactive_file 0\ntotal_inactive_file 200\n"},
	} {
		if got := machineWith(t, cgroups).PodMemory(); got != 700 {
			t.Errorf("got %d of %v", got, cgroups)
		}
	}
}

func TestRaiseInotify(t *testing.T) {
	for name, c := range map[string]struct {
		before   files
		chosen   map[string]string
		readOnly bool
		want     string
	}{
		"stock":     {before: files{watches: "8192", instances: "128"}, want: "1048576 8192"},
		"higher":    {before: files{watches: "9999999", instances: "128"}, want: "9999999 8192"},
		"chosen":    {before: files{watches: "8192", instances: "128"}, chosen: map[string]string{"fs.inotify.max_user_instances": "128"}, want: "1048576 128"},
		"read-only": {before: files{watches: "8192", instances: "128"}, readOnly: true, want: "8192 128"},
	} {
		m := machineWith(t, sixteenGigabytes(), c.before)
		if c.readOnly {
			must(t, os.Chmod(m.path(watches), 0o444))
			must(t, os.Chmod(m.path(instances), 0o444))
		}
		must(t, m.RaiseInotify(c.chosen))
		if got := m.read(watches) + " " + m.read(instances); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
