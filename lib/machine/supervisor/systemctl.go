package supervisor

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// Systemctl runs systemctl.
func Systemctl(ctx context.Context, args ...string) error {
	return runSystemd(ctx, "systemctl", args...)
}

// SystemdActive reports whether a systemd unit runs.
func SystemdActive(ctx context.Context, unit string) bool {
	return Systemctl(ctx, "is-active", "--quiet", unit) == nil
}

// SystemdRun starts a systemd unit that leaves no file behind, with the arguments of systemd-run.
func SystemdRun(ctx context.Context, unit string, args ...string) error {
	return runSystemd(ctx, "systemd-run", append([]string{"--unit=" + unit, "--quiet", "--collect"}, args...)...)
}

// ReloadNetworks has systemd-networkd read its .network files again. It leaves alone the devices whose file is the same.
func ReloadNetworks(ctx context.Context) error { return runSystemd(ctx, "networkctl", "reload") }

// flushJournal moves the logs that are in memory to the disk.
func flushJournal(ctx context.Context) error { return runSystemd(ctx, "journalctl", "--flush") }

// lastLogged returns the last error in a systemd unit's journal.
func lastLogged(ctx context.Context, unit string) string {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// By this field, unlike with --unit, systemd's own remarks are left out.
	output, _ := exec.CommandContext(ctx, "journalctl", "_SYSTEMD_UNIT="+unit, "--since=-1min", "--lines=20", "--output=cat", "--quiet").Output()
	return cmp.Or(lastError(strings.Split(string(output), "\n")), "it logs nothing")
}

func runSystemd(ctx context.Context, program string, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if output, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("cannot run %s %s: %w: %s", program, args[0], err, bytes.TrimSpace(output))
	}
	return nil
}
