package cloudintegrator

import (
	"context"
	"fmt"
	"time"

	"leadline/lib/agent/agentapi"
	"leadline/lib/juju"
	"leadline/lib/machine/supervisor"
)

const alarmInterval = time.Minute

// Alarm wakes the charm at every alarmInterval while it is set. The integrator
// has no payload, and so no agent to do that.
type Alarm interface {
	Set(ctx context.Context, on bool) error
}

// SystemdTimer is a transient timer. A reboot ends it, and the start hook sets it again.
type SystemdTimer struct{ Unit juju.UnitName }

// Set implements Alarm.
func (t SystemdTimer) Set(ctx context.Context, on bool) error {
	const name = "leadline-cloud-integrator"
	switch {
	case supervisor.SystemdActive(ctx, name+".timer") == on:
		return nil
	case !on:
		return supervisor.Systemctl(ctx, "stop", name+".timer")
	}
	interval := fmt.Sprint(alarmInterval.Seconds())
	timer := []string{"--timer-property=AccuracySec=1", "--on-active=" + interval, "--on-unit-inactive=" + interval}
	return supervisor.SystemdRun(ctx, name, append(timer, agentapi.WakeCommand(t.Unit)...)...)
}
