package host

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/loop"
)

func TestAStoppedProcessIsToldFromABusyOne(t *testing.T) {
	m, program := Machine{Root: "/"}, filepath.Join(t.TempDir(), "a) b")
	if err := disk.Copy(program, "/bin/sh"); err != nil {
		t.Fatal(err)
	}
	spinner := exec.CommandContext(t.Context(), program, "-c", "while :; do :; done")
	if err := spinner.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = spinner.Wait() })
	pid := spinner.Process.Pid
	for _, stopped := range []bool{false, true} {
		want := []Process{{PID: pid, Parent: os.Getpid(), Program: "a) b", Stopped: stopped}}
		var got []Process
		if !loop.NewBudget(10*time.Second).Until(t.Context(), func() bool {
			got, _ = m.Running(filepath.Dir(program))
			return slices.Equal(got, want)
		}) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		before := m.Activity(pid).Demand
		time.Sleep(300 * time.Millisecond)
		if demand := m.Activity(pid).Demand - before; (demand < 30*time.Millisecond) != stopped {
			t.Errorf("stopped is %t, and it wanted a core for %s", stopped, demand)
		}
		if err := spinner.Process.Signal(syscall.SIGSTOP); err != nil {
			t.Fatal(err)
		}
	}
}
