package agent

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/repair"
	"leadline/lib/machine/host"
	"leadline/lib/machine/supervisor"
)

// patient is one program, and how it behaves from a test's first minute on.
type patient struct {
	process    host.Process
	takesTurns bool
	// answer is what its check returns, after delay.
	answer error
	delay  time.Duration
	// load is the part of a core that it wants.
	load   float64
	onDisk bool
}

const (
	selfPID   = 2
	pebblePID = 1
	never     = time.Hour
)

type sent struct {
	signal syscall.Signal
	after  time.Duration
}

// watch runs a programWatch for ten minutes. The patient's every successor is as ill.
func (p patient) watch(t *testing.T) (signals []sent) {
	synctest.Test(t, func(t *testing.T) {
		onset := time.Now().Add(time.Minute)
		ill := func() bool { return time.Now().After(onset) }
		check := func(_ supervisor.Health, ctx context.Context, limit time.Duration) error {
			if !ill() {
				return nil
			}
			if loop.Sleep(ctx, min(p.delay, limit)); p.delay > limit {
				return supervisor.ErrSilent
			}
			return p.answer
		}
		w := &programWatch{paths: layout.Paths{Root: t.TempDir(), Role: layout.Worker}, system: system{
			self: selfPID, pebble: pebblePID, checkWithin: check,
			check: func(h supervisor.Health, ctx context.Context) error { return check(h, ctx, 2*time.Second) },
			programs: func() []supervisor.Program {
				return []supervisor.Program{{Name: "etcd", Health: supervisor.Health{Socket: "s"}, TakesTurns: p.takesTurns}}
			},
			running: func() ([]host.Process, error) {
				process := p.process
				process.Stopped = process.Stopped && ill()
				if process.Program == "etcd" {
					process.PID += len(signals)
				}
				return []host.Process{process}, nil
			},
			activity: func(int) host.Activity {
				return host.Activity{Demand: time.Duration(float64(time.Since(onset)) * p.load), OnDisk: p.onDisk}
			},
			signal: func(_ int, signal syscall.Signal) error {
				signals = append(signals, sent{signal, time.Since(onset)})
				return nil
			},
		}}
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		w.run(ctx)
		if recorded := (repair.Log{Paths: w.paths}).All(); len(recorded) != len(signals) {
			t.Errorf("%v were sent, and %v recorded", signals, recorded)
		}
		if forHook := p.takesTurns && !p.process.Stopped; supervisor.Hung.On(w.paths, "etcd") != forHook {
			t.Errorf("the mark for the hook is not %t", forHook)
		}
	})
	return signals
}

func TestWhatHangsIsRestartedAndWhatIsSlowIsNot(t *testing.T) {
	running := host.Process{PID: 10, Parent: pebblePID, Program: "etcd"}
	stopped := func(pid, parent int, program string) host.Process {
		return host.Process{PID: pid, Parent: parent, Program: program, Stopped: true}
	}
	for name, c := range map[string]struct {
		patient
		// want is the first signal, and the latest that it may come.
		want sent
	}{
		"stopped":             {patient{process: stopped(10, pebblePID, "etcd"), delay: never}, sent{syscall.SIGKILL, 20 * time.Second}},
		"stopped, with turns": {patient{process: stopped(10, pebblePID, "etcd"), delay: never, takesTurns: true}, sent{syscall.SIGCONT, 20 * time.Second}},
		"silent and idle":     {patient{process: running, delay: never, load: 0.02}, sent{syscall.SIGKILL, 45 * time.Second}},
		"without its socket":  {patient{process: running, answer: syscall.ENOENT}, sent{syscall.SIGKILL, 15 * time.Second}},
		"stopped Pebble":      {patient{process: stopped(pebblePID, 0, "pebble")}, sent{syscall.SIGCONT, 15 * time.Second}},
		"stopped shim":        {patient{process: stopped(10, 0, "containerd-shim-runc-v2")}, sent{syscall.SIGCONT, 15 * time.Second}},
		"stopped child":       {patient{process: stopped(10, selfPID, layout.AgentName)}, sent{syscall.SIGCONT, 15 * time.Second}},

		"in need of its turn":  {patient: patient{process: running, delay: never, takesTurns: true}},
		"silent and busy":      {patient: patient{process: running, delay: never, load: 0.5}},
		"waiting for its disk": {patient: patient{process: running, delay: never, onDisk: true}},
		"slow":                 {patient: patient{process: running, delay: 25 * time.Second}},
		"without quorum":       {patient: patient{process: running, delay: 7 * time.Second, answer: errors.New("no leader")}},
		"an operator's own":    {patient: patient{process: stopped(10, 99, "etcd")}},
	} {
		t.Run(name, func(t *testing.T) {
			signals := c.watch(t)
			if first := append(signals, sent{})[0]; first.signal != c.want.signal || first.after > c.want.after {
				t.Errorf("got %v, want %v", signals, c.want)
			}
		})
	}
}

func TestRestartsBackOff(t *testing.T) {
	signals := patient{process: host.Process{PID: 10, Parent: pebblePID, Program: "etcd", Stopped: true}, delay: never}.watch(t)
	var pauses []time.Duration
	for i := range signals[1:] {
		pauses = append(pauses, signals[i+1].after-signals[i].after)
	}
	if len(pauses) < 4 || len(pauses) > 6 || !slices.IsSorted(pauses) {
		t.Errorf("the pauses are %v", pauses)
	}
}
