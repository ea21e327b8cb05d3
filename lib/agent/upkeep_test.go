package agent

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/repair"
	"leadline/lib/base/stored"
	"leadline/lib/machine/supervisor"
)

func succeed(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestDamageRaisesOneAlarmAndAHookNone(t *testing.T) {
	w := &fileWatch{paths: layout.Paths{Root: t.TempDir(), Role: layout.Worker}}
	file := w.paths.Config("a")
	want := func(when string, alarms int) {
		t.Helper()
		for range 4 {
			w.look()
		}
		if got := w.alarms.Get(); got != alarms {
			t.Fatalf("%s: %d alarms, want %d", when, got, alarms)
		}
	}
	hook := func(content string, alarms int) {
		t.Helper()
		end := repair.BeginHook(w.paths)
		succeed(t, disk.Write(file, []byte(content), disk.Private))
		want("during a hook", alarms)
		succeed(t, stored.Save(repair.FingerprintFile(w.paths), repair.Fingerprint{file: repair.StampOf(file)}))
		end()
		want("after a hook", alarms)
	}
	want("before any hook", 0)
	hook("one", 0)
	hook("another", 0)
	for alarms := 1; alarms <= 2; alarms++ {
		succeed(t, os.Remove(file))
		want("once it is deleted", alarms)
		hook("another", alarms)
	}
	succeed(t, os.Truncate(repair.FingerprintFile(w.paths), 0))
	want("with no fingerprint", 3)
}

func TestARepairThatRecursBlocksUntilItIsQuiet(t *testing.T) {
	for gap, lasts := range map[time.Duration]time.Duration{5 * time.Second: time.Minute, 3 * time.Minute: 6 * time.Minute, 4 * time.Minute: 0} {
		synctest.Test(t, func(t *testing.T) {
			a := New(layout.Paths{Root: t.TempDir(), Role: layout.Worker})
			w := a.repairs
			recurring := func() bool { w.look(); return len(w.recurring.Get()) > 0 }
			for i := range recurCount {
				if time.Sleep(gap); recurring() {
					t.Fatalf("blocked after %d", i)
				}
				w.log.Record(repair.Sysctl, "ip_forward", "set back")
				w.log.Record(repair.Sysctl, time.Now().String(), "set back")
			}
			began := time.Now()
			for recurring() {
				time.Sleep(time.Second)
			}
			if got := time.Since(began); got != lasts {
				t.Errorf("every %s: blocked for %s, want %s", gap, got, lasts)
			}

			time.Sleep(forgetAfter + time.Second)
			w.look()
			families, err := a.gather()
			succeed(t, err)
			var total float64
			for _, family := range families {
				for _, metric := range family.GetMetric() {
					total += metric.GetCounter().GetValue()
				}
			}
			if left := w.log.All(); total != 2*recurCount || len(left) > 0 {
				t.Errorf("%v are counted, and %v remembered", total, left)
			}
		})
	}
}

func TestTheWatchdogKillsOnlyAnAgentThatHangs(t *testing.T) {
	for _, state := range []string{"well", "stopped", "stuck", "ended"} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			agent := exec.CommandContext(t.Context(), "sleep", "5")
			succeed(t, agent.Start())
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			w := watchdog{paths: layout.Paths{Root: t.TempDir(), Role: layout.Etcd}, pid: agent.Process.Pid, patience: 100 * time.Millisecond}
			w.alive = func() {
				switch state {
				case "stopped":
					_ = agent.Process.Signal(syscall.SIGSTOP)
					<-ctx.Done()
				case "stuck":
					<-ctx.Done()
				case "ended":
					cancel()
				}
			}
			go w.run(ctx)
			killed := agent.Wait() != nil
			if hangs := state == "stopped" || state == "stuck"; killed != hangs || disk.Exists(w.mark()) != hangs {
				t.Errorf("killed is %t", killed)
			}
		})
	}
}

func TestADeletedSocketIsMadeAgain(t *testing.T) {
	t.Chdir(t.TempDir()) // A socket's path must be short.
	paths := layout.Paths{Root: ".", Role: layout.Etcd}
	succeed(t, os.MkdirAll(paths.State(), disk.Executable))
	go func() {
		_ = serveSocket(t.Context(), paths, &http.Server{Handler: http.NewServeMux(), ReadHeaderTimeout: time.Second})
	}()
	for range 2 {
		if !loop.NewBudget(3*loop.Calm).Until(t.Context(), func() bool { return supervisor.Health{Socket: paths.AgentSocket()}.Passes(t.Context()) }) {
			t.Fatal("no answer")
		}
		succeed(t, os.Remove(paths.AgentSocket()))
	}
}
