package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/canonical/pebble/client"
	"go.yaml.in/yaml/v3"

	"leadline/lib/base/disk"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
)

const (
	unitName = "leadline.service"
	unitPath = "/etc/systemd/system/" + unitName
	// wantsPath is the link that starts the unit at boot.
	wantsPath = "/etc/systemd/system/multi-user.target.wants/" + unitName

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

// Ubuntu's needrestart would restart all of a machine's programs after an unattended
// upgrade of a library: on every machine within the hour, and out of turn.
const (
	needrestartPath   = "/etc/needrestart/conf.d/leadline.conf"
	needrestartConfig = `$nrconf{override_rc}{qr(^leadline\.service$)} = 0;` + "\n"
)

// machineFile is one that Boot writes for all of a machine's units.
type machineFile struct {
	path    string
	content []byte
	mode    fs.FileMode
}

func (f machineFile) differs() bool { return !disk.Holds(f.path, f.content, f.mode) }

func (p Pebble) binary() string { return p.Paths.Shared("bin", "pebble") }

func (p Pebble) machineFiles() []machineFile {
	sweep := p.Paths.Shared("bin", "sweep")
	return []machineFile{
		{sweep, []byte(sweepScript), disk.Executable},
		{p.Paths.Host(unitPath), fmt.Appendf(nil, unitFile, p.binary(), sweep), disk.Private},
		{p.Paths.Host(logindPath), fmt.Appendf(nil, "[Login]\nInhibitDelayMaxSec=%.0f\n", ShutdownDelay.Seconds()), disk.Public},
		{p.Paths.Host(needrestartPath), []byte(needrestartConfig), disk.Public},
	}
}

// Boot implements Daemon. The first unit on a machine brings Pebble's binary.
func (p Pebble) Boot(ctx context.Context, pebbleBinary string) error {
	files, binary := p.machineFiles(), p.binary()
	installed := !slices.ContainsFunc(files, machineFile.differs) && disk.Exists(p.Paths.Host(wantsPath)) && disk.Exists(binary)
	if installed && p.answers(ctx) {
		return nil
	}
	if !disk.Exists(binary) {
		if err := disk.Copy(binary, pebbleBinary); err != nil {
			return err
		}
	}
	err := os.MkdirAll(p.Paths.Pebble("layers"), disk.Executable)
	for _, file := range files {
		err = errors.Join(err, disk.Write(file.path, file.content, file.mode))
	}
	if err := errors.Join(err, p.dropUnreadable(), reloadLogind(ctx), p.persistJournal(ctx)); err != nil {
		return err
	}
	if err := Systemctl(ctx, "enable", unitName); err != nil {
		return err
	}
	// A hook has the network, for which systemd would wait two minutes if any one device is not configured.
	if err := Systemctl(ctx, "start", "--job-mode=ignore-dependencies", unitName); err != nil {
		return err
	}
	comesUp := func() bool { return loop.NewBudget(5*time.Second).Until(ctx, func() bool { return p.answers(ctx) }) }
	if comesUp() {
		return nil
	}
	if !NoListener(p.knock(ctx)) {
		return reason.Waiting(CodeSilent, "Pebble runs and does not answer")
	}
	// Only a new Pebble makes a socket that was deleted or replaced.
	if Systemctl(ctx, "restart", unitName) == nil && comesUp() {
		return nil
	}
	return fmt.Errorf("cannot start Pebble: %s", lastLogged(ctx, unitName))
}

// Files returns what Boot puts on the machine for all of its units, but for Pebble's binary.
func (p Pebble) Files() []string {
	paths := []string{p.Paths.Host(wantsPath), p.socket()}
	for _, file := range p.machineFiles() {
		paths = append(paths, file.path)
	}
	return paths
}

// dropUnreadable deletes the files with which Pebble would refuse to start. Each
// unit writes its layers again, and Pebble's state holds only what it did in the past.
func (p Pebble) dropUnreadable() error {
	files, err := filepath.Glob(p.Paths.Pebble("layers", "*.yaml"))
	for _, file := range files {
		if data, unread := os.ReadFile(file); unread == nil && yaml.Unmarshal(data, new(layer)) != nil {
			err = errors.Join(err, disk.Remove(file))
		}
	}
	state := p.Paths.Pebble(".pebble.state")
	if data, unread := os.ReadFile(state); unread == nil && !json.Valid(data) {
		err = errors.Join(err, disk.Remove(state))
	}
	return err
}

// reloadLogind lets kubelet hold a shutdown up. kubelet would set the delay itself, but it
// reads the value back before logind has reloaded it, and then gives up for good.
func reloadLogind(ctx context.Context) error {
	const logind = "systemd-logind.service"
	if !SystemdActive(ctx, logind) {
		return nil
	}
	return Systemctl(ctx, "kill", "--signal=HUP", logind)
}

// listens is asked before a call, since without its socket the client would try again for seconds.
func (p Pebble) listens(ctx context.Context) bool { return p.knock(ctx) == nil }

func (p Pebble) knock(ctx context.Context) error {
	conn, err := (&net.Dialer{Timeout: checkTimeout}).DialContext(ctx, "unix", p.socket())
	if err != nil {
		return err
	}
	return conn.Close()
}

// NoListener reports whether the error of a dial means that a Unix socket is gone or stale, and not that its program is slow.
func NoListener(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED)
}

func (p Pebble) answers(ctx context.Context) bool {
	if !p.listens(ctx) {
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
	err := Systemctl(ctx, "disable", "--now", unitName)
	for _, file := range p.machineFiles() {
		err = errors.Join(err, disk.Remove(file.path))
	}
	return errors.Join(err, Systemctl(ctx, "daemon-reload"), os.RemoveAll(p.Paths.Pebble()), os.RemoveAll(p.Paths.Shared("bin")))
}
