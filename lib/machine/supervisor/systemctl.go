// Package systemd runs systemd's own commands.
package systemd

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"time"
)

// Control is systemctl.
func Control(ctx context.Context, args ...string) error { return run(ctx, "systemctl", args...) }

// Active reports whether a unit runs.
func Active(ctx context.Context, unit string) bool {
	return Control(ctx, "is-active", "--quiet", unit) == nil
}

// Transient starts a unit that leaves no file behind, with the arguments of systemd-run.
func Transient(ctx context.Context, unit string, args ...string) error {
	return run(ctx, "systemd-run", append([]string{"--unit=" + unit, "--quiet", "--collect"}, args...)...)
}

// FlushJournal moves the logs that are in memory to the disk.
func FlushJournal(ctx context.Context) error { return run(ctx, "journalctl", "--flush") }

func run(ctx context.Context, program string, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if output, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("cannot run %s %s: %w: %s", program, args[0], err, bytes.TrimSpace(output))
	}
	return nil
}
