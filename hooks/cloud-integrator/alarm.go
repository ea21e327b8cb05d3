package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"leadline/lib/duty"
	"leadline/lib/juju"
)

const alarmInterval = time.Minute

// alarm wakes the charm at every alarmInterval while it is set. The integrator
// has no payload, and so no agent to do that.
type alarm interface {
	Set(ctx context.Context, on bool) error
}

// systemdTimer is a transient timer. A reboot ends it, and the start hook sets it again.
type systemdTimer struct{ unit juju.UnitName }

func (t systemdTimer) Set(ctx context.Context, on bool) error {
	const name = "leadline-cloud-integrator"
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if isOn := exec.CommandContext(ctx, "systemctl", "is-active", "--quiet", name+".timer").Run() == nil; isOn == on {
		return nil
	}
	command := exec.CommandContext(ctx, "systemctl", "stop", name+".timer")
	if on {
		interval := fmt.Sprint(alarmInterval.Seconds())
		command = exec.CommandContext(ctx, "systemd-run", "--unit="+name, "--collect", "--timer-property=AccuracySec=1",
			"--on-active="+interval, "--on-unit-inactive="+interval,
			"juju-exec", string(t.unit), "JUJU_DISPATCH_PATH=hooks/"+duty.WakeEvent+" ./dispatch")
	}
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("cannot run %s: %w: %s", command.Args[0], err, strings.TrimSpace(string(output)))
	}
	return nil
}
