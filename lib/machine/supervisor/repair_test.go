package supervisor_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/reason"
	"leadline/lib/base/repair"
	"leadline/lib/machine/supervisor"
)

func (f *fixture) wantRepairs(want int) {
	f.t.Helper()
	if got := (repair.Log{Paths: f.Paths}).All(); len(got) != want {
		f.t.Fatalf("the repairs are %v, want %d", got, want)
	}
}

func TestAHungProgramIsRestartedInItsTurn(t *testing.T) {
	f := setUp(t)
	refusal := reason.Waiting("not-yet", "another restarts").Err()
	f.service.Permit = func(context.Context) error { return refusal }
	_ = f.want("", 1)
	supervisor.Hung.Set(f.Paths, name, true)
	_ = f.want("", 1) // It has answered since.

	f.slow(true)
	if err := f.want(supervisor.CodeSilent, 1); !strings.Contains(err.Error(), "does not answer") {
		t.Errorf("got %v", err)
	}
	refusal = nil
	_ = f.want("", 2)
	_ = f.want("", 2)
	f.wantRepairs(1)
}

func TestOnlyAProgramThatHadRunCountsAsStopped(t *testing.T) {
	f := setUp(t)
	_ = f.want("", 1)
	f.override("more")
	_ = f.want("", 2)
	_ = f.Daemon.Stop(t.Context(), name)
	if err := os.RemoveAll(f.Paths.Runtime()); err != nil { // A reboot.
		t.Fatal(err)
	}
	_ = f.want("", 3)
	f.wantRepairs(0)

	_ = f.Daemon.Stop(t.Context(), name)
	_ = f.want("", 4)
	f.wantRepairs(1)
}

func TestADeletedRecordRestartsNothing(t *testing.T) {
	f := setUp(t)
	_ = f.want("", 1)
	if err := os.Remove(f.Paths.State("services", name+".json")); err != nil {
		t.Fatal(err)
	}
	_ = f.want("", 1)
}

func TestAnUnhealthyProgramIsQuoted(t *testing.T) {
	for what, c := range map[string]struct {
		wasHealthy bool
		symptom    error
		level      reason.Level
		text       string
	}{
		"new":     {false, nil, reason.LevelWaiting, "kubelet runs and is not healthy yet: no cgroup"},
		"relapse": {true, nil, reason.LevelBlocked, "kubelet is no longer healthy: no cgroup"},
		"slow":    {true, supervisor.ErrSilent, reason.LevelWaiting, "kubelet runs and does not answer"},
	} {
		t.Run(what, func(t *testing.T) {
			f := setUp(t)
			if c.wasHealthy {
				_ = f.want("", 1)
			}
			f.slow(true)
			f.Daemon.Symptom, f.Daemon.Logged = c.symptom, map[string]string{name: "no cgroup"}
			if first := reason.Of(f.want(supervisor.CodeStarting, 1)); first.Level != reason.LevelWaiting || strings.Contains(first.Summary, "cgroup") {
				t.Errorf("at first it is %s: %v", first.Level, first)
			}
			f.model.Now = f.model.Now.Add(time.Minute)
			if got := reason.Of(f.want(supervisor.CodeStarting, 1)); got.Level != c.level || got.Summary != c.text {
				t.Errorf("later it is %s: %v", got.Level, got)
			}
			f.slow(false)
			_ = f.want("", 1)
		})
	}
}

func TestAProgramThatStartedOnADamagedFileIsRestarted(t *testing.T) {
	for what, c := range map[string]struct {
		input, bounced bool
		starts         int
	}{
		"a file that it never read":   {starts: 1},
		"an input that it never read": {input: true, starts: 1},
		"a file that it read":         {bounced: true, starts: 3},
		"an input that it read":       {input: true, bounced: true, starts: 3},
	} {
		t.Run(what, func(t *testing.T) {
			f := setUp(t)
			write := func(path, content string) {
				time.Sleep(20 * time.Millisecond) // Files are dated by the kernel's ticks.
				if err := disk.Write(path, []byte(content), disk.Private); err != nil {
					t.Fatal(err)
				}
			}
			cert, path := f.service.Inputs[0], f.service.Files[0].Path
			if c.input {
				path = cert
			}
			write(cert, "valid")
			_ = f.want("", 1)
			write(path, "damaged")
			if process, _ := f.Daemon.Process(name); c.bounced {
				_ = f.Daemon.Restart(t.Context(), process)
			}
			write(cert, "valid")
			_ = f.want("", c.starts)
			_ = f.want("", c.starts)
		})
	}
}
