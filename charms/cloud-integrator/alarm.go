package main

import (
	"context"
	"fmt"
	"time"

	"leadline/lib/duty"
	"leadline/lib/juju"
	"leadline/lib/systemd"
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
	switch {
	case systemd.Active(ctx, name+".timer") == on:
		return nil
	case !on:
		return systemd.Control(ctx, "stop", name+".timer")
	}
	interval := fmt.Sprint(alarmInterval.Seconds())
	timer := []string{"--timer-property=AccuracySec=1", "--on-active=" + interval, "--on-unit-inactive=" + interval}
	return systemd.Transient(ctx, name, append(timer, duty.WakeCommand(t.unit)...)...)
}
