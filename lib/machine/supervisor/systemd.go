package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/canonical/pebble/client"

	"leadline/lib/base/disk"
	"leadline/lib/base/loop"
)

const (
	unitName = "leadline.service"
	unitPath = "/etc/systemd/system/" + unitName

	// Pods must outlive Pebble, hence KillMode=process. The price is that a killed
	// Pebble leaves its services behind, so sweepScript ends those.
	unitFile = `[Unit]
Description=Leadline's programs, under Pebble
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
ExecStart=%[1]s run --verbose
ExecStopPost=%[2]s
SyslogIdentifier=leadline
UnsetEnvironment=http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
Restart=always
RestartSec=1
KillMode=process
Delegate=yes
LimitNOFILE=1048576
LimitNPROC=infinity
TasksMax=infinity
OOMScoreAdjust=-900
LogRateLimitIntervalSec=0

[Install]
WantedBy=multi-user.target
`
	sweepScript = `#!/bin/sh
# Ends the services that a killed Pebble left behind. Containers' shims stay.
for process in /proc/[0-9]*; do
	grep -qs '/leadline\.service$' "$process/cgroup" || continue
	case $(readlink "$process/exe") in
	*/containerd-shim*) ;;
	/var/lib/leadline/*) kill -KILL "${process#/proc/}" ;;
	esac
done
exit 0
`
)

// ShutdownDelay is how long a machine waits for its pods to stop. Ubuntu's own settings allow no more.
const ShutdownDelay = 30 * time.Second

// logindPath sorts early, so that an operator's or kubelet's longer delay wins.
const logindPath = "/etc/systemd/logind.conf.d/10-leadline.conf"

// Boot implements Daemon. The first unit on a machine brings Pebble's binary.
func (p Pebble) Boot(ctx context.Context, pebbleBinary string) error {
	binary, sweep := p.Paths.Shared("bin", "pebble"), p.Paths.Shared("bin", "sweep")
	unit := fmt.Appendf(nil, unitFile, binary, sweep)
	if disk.Holds(p.Paths.Host(unitPath), unit, disk.Private) && disk.Holds(sweep, []byte(sweepScript), disk.Executable) && p.answers(ctx) {
		return nil
	}
	if !disk.Exists(binary) {
		if err := disk.Copy(binary, pebbleBinary); err != nil {
			return err
		}
	}
	err := errors.Join(
		os.MkdirAll(p.Paths.Pebble("layers"), disk.Executable),
		disk.Write(sweep, []byte(sweepScript), disk.Executable),
		disk.Write(p.Paths.Host(unitPath), unit, disk.Private),
		p.delayShutdown(ctx),
		p.persistJournal(ctx))
	if err != nil {
		return err
	}
	if err := Systemctl(ctx, "enable", "--now", unitName); err != nil {
		return err
	}
	if !loop.NewBudget(5*time.Second).Until(ctx, func() bool { return p.answers(ctx) }) {
		return errors.New("cannot start Pebble: see `journalctl -u leadline`")
	}
	return nil
}

// delayShutdown lets kubelet hold a shutdown up. kubelet would set this itself, but it
// reads the value back before logind has reloaded it, and then gives up for good.
func (p Pebble) delayShutdown(ctx context.Context) error {
	const logind = "systemd-logind.service"
	config := fmt.Appendf(nil, "[Login]\nInhibitDelayMaxSec=%.0f\n", ShutdownDelay.Seconds())
	if err := disk.Write(p.Paths.Host(logindPath), config, disk.Public); err != nil || !SystemdActive(ctx, logind) {
		return err
	}
	return Systemctl(ctx, "kill", "--signal=HUP", logind)
}

func (p Pebble) answers(ctx context.Context) bool {
	// Without its socket the client would try again for seconds.
	if !(Health{Socket: p.Paths.Pebble(".pebble.socket")}).Passes(ctx) {
		return false
	}
	_, err := call(ctx, p, callTimeout, (*client.Client).SysInfo)
	return err == nil
}

// persistJournal makes logs outlive a reboot, which journald does once its folder exists.
func (p Pebble) persistJournal(ctx context.Context) error {
	folder := p.Paths.Host("/var/log/journal")
	if disk.Exists(folder) {
		return nil
	}
	if err := os.MkdirAll(folder, disk.Executable); err != nil {
		return err
	}
	return flushJournal(ctx)
}

// Retire implements Daemon.
func (p Pebble) Retire(ctx context.Context) error {
	if layers, _ := filepath.Glob(p.Paths.Pebble("layers", "*.yaml")); len(layers) > 0 || !disk.Exists(p.Paths.Host(unitPath)) {
		return nil
	}
	return errors.Join(
		Systemctl(ctx, "disable", "--now", unitName),
		disk.Remove(p.Paths.Host(unitPath)),
		disk.Remove(p.Paths.Host(logindPath)),
		Systemctl(ctx, "daemon-reload"),
		os.RemoveAll(p.Paths.Pebble()),
		os.RemoveAll(p.Paths.Shared("bin")))
}
