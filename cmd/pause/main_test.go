package main

import (
	"errors"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestReapCollectsEveryExitedChildAndNoOther(t *testing.T) {
	start := func(args ...string) int {
		child := exec.CommandContext(t.Context(), args[0], args[1:]...)
		if err := child.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = child.Process.Kill(), child.Wait() })
		return child.Process.Pid
	}
	running, exited := start("sleep", "600"), []int{start("true"), start("true")}
	for _, pid := range exited {
		if err := unix.Waitid(unix.P_PID, pid, nil, unix.WEXITED|unix.WNOWAIT, nil); err != nil {
			t.Fatal(err)
		}
	}
	reap()
	for _, pid := range exited {
		if _, err := syscall.Wait4(pid, nil, syscall.WNOHANG, nil); !errors.Is(err, syscall.ECHILD) {
			t.Errorf("process %d was not reaped: %v", pid, err)
		}
	}
	if err := syscall.Kill(running, 0); err != nil {
		t.Errorf("the running child is gone: %v", err)
	}
}
