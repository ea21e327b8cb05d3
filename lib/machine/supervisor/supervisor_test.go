package supervisor_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/flags"
	"leadline/lib/base/layout"
	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/charm/unit/unittest"
	"leadline/lib/juju/jujutest"
	"leadline/lib/machine/supervisor"
)

const name = "kubelet"

// fixture is one service on a machine with a fake Pebble.
type fixture struct {
	*unittest.Unit
	model   *unittest.Model
	t       *testing.T
	service supervisor.Service
}

func setUp(t *testing.T) *fixture {
	t.Parallel()
	model := unittest.NewModel(t)
	u := model.Deploy("app", layout.Worker, jujutest.ParseCharm(t, "name: app\n", "", ""), nil).AddUnit()
	return &fixture{Unit: u, model: model, t: t, service: supervisor.Service{
		Name: name, Program: os.Args[0], Args: options.Args{{Name: "v", Value: "1"}},
		Files:  []supervisor.File{{Path: u.Paths.Config("config"), Content: "ours"}},
		Inputs: []string{u.Paths.Cert("node")},
		Health: supervisor.Health{Socket: "kubelet.sock"},
	}}
}

func (f *fixture) do(do func(context.Context, *supervisor.Supervisor) error) error {
	return f.Do(func(ctx context.Context, u *unit.Unit) error { return do(ctx, u.Services) }).Err
}

func (f *fixture) ensure() error {
	return f.do(func(ctx context.Context, s *supervisor.Supervisor) error { return s.Ensure(ctx, f.service) })
}

// want runs Ensure, and checks its code ("" for none) and the number of starts so far.
func (f *fixture) want(code reason.Code, starts int) error {
	f.t.Helper()
	err := f.ensure()
	var got reason.Code
	if err != nil {
		got = reason.Of(err).Code
	}
	if got != code || f.Daemon.Starts(name) != starts {
		f.t.Fatalf("got %q (%v) after %d starts, want %q after %d", got, err, f.Daemon.Starts(name), code, starts)
	}
	return err
}

func (f *fixture) override(flag string) {
	f.service.Overrides = []supervisor.Override{{Option: "extra-args", Args: options.Args{{Name: flag, Bare: true}}}}
}

func (f *fixture) wantArgs(want ...string) {
	f.t.Helper()
	if process, _ := f.Daemon.Process(name); !slices.Equal(process.Command[1:], want) {
		f.t.Fatalf("it runs with %q, want %q", process.Command[1:], want)
	}
}

func dislikes(flag string) func(supervisor.Process) string {
	return func(p supervisor.Process) string {
		if slices.Contains(p.Command, flag) {
			return "no good: " + flag
		}
		return ""
	}
}

func TestOnlyAChangeRestarts(t *testing.T) {
	for what, c := range map[string]struct {
		change func(*fixture)
		starts int
	}{
		"nothing":        {func(*fixture) {}, 1},
		"start argument": {func(f *fixture) { f.service.StartArgs = options.Args{{Name: "initial", Bare: true}} }, 1},
		"empty override": {func(f *fixture) { f.service.Overrides = []supervisor.Override{{Option: "extra-args"}} }, 1},
		"argument":       {func(f *fixture) { f.service.Args[0].Value = "2" }, 2},
		"override":       {func(f *fixture) { f.override("more") }, 2},
		"program":        {func(f *fixture) { f.service.Revision = "next" }, 2},
		"environment":    {func(f *fixture) { f.service.Env = map[string]string{"HTTP_PROXY": "proxy"} }, 2},
		"file":           {func(f *fixture) { f.service.Files[0].Content = "new" }, 2},
		"input":          {func(f *fixture) { _ = disk.Write(f.service.Inputs[0], []byte("renewed"), disk.Public) }, 2},
		"stop by hand":   {func(f *fixture) { _ = f.Daemon.Stop(f.t.Context(), name) }, 2},
		"restart action": {func(f *fixture) {
			_ = f.do(func(_ context.Context, s *supervisor.Supervisor) error { return s.Outdate(name) })
		}, 2},
	} {
		t.Run(what, func(t *testing.T) {
			f := setUp(t)
			_ = f.want("", 1)
			c.change(f)
			_ = f.want("", c.starts)
			before := f.Files()
			_ = f.want("", c.starts)
			if changed := f.ChangedSince(before); len(changed) > 0 {
				t.Errorf("a repeat wrote %v", changed)
			}
		})
	}
}

func TestRejectedOptionLeavesTheLastGoodSettings(t *testing.T) {
	for how, c := range map[string]struct {
		reject func(*unittest.Daemon)
		starts int
	}{
		"in a trial run": {func(d *unittest.Daemon) { d.Objects = dislikes("--bad") }, 1},
		"by exiting":     {func(d *unittest.Daemon) { d.Exits = dislikes("--bad") }, 3},
	} {
		t.Run(how, func(t *testing.T) {
			f := setUp(t)
			c.reject(f.Daemon)
			f.override("good")
			_ = f.want("", 1)
			f.override("bad")
			for range 2 {
				err := f.want(supervisor.CodeOptionRejected, c.starts)
				if want := "option extra-args: kubelet rejects it: no good: --bad"; err.Error() != want || !flags.Serves(err) {
					t.Fatalf("got %q, want %q and a program that serves", err, want)
				}
				f.wantArgs("--v=1", "--good")
			}

			// The charm's own changes still get through.
			f.service.Args[0].Value = "2"
			_ = f.want(supervisor.CodeOptionRejected, c.starts+1)
			f.wantArgs("--v=2", "--good")

			f.override("better")
			_ = f.want("", c.starts+2)
			f.wantArgs("--v=2", "--better")
		})
	}
}

func TestARefusalHoldsAFirstStartAndStopsNothing(t *testing.T) {
	f := setUp(t)
	refusal := options.Invalid("extra-args", errors.New("no good"))
	f.service.Refusal = refusal
	_ = f.want(reason.Of(refusal).Code, 0)
	f.service.Refusal = nil
	f.override("good")
	_ = f.want("", 1)
	f.service.Refusal = refusal
	f.override("bad")
	if err := f.want(reason.Of(refusal).Code, 1); !flags.Serves(err) {
		t.Errorf("%v holds the other flags back", err)
	}
	f.wantArgs("--v=1", "--good")
}

func TestAnOptionIsNotRejectedForWhatCanBeMended(t *testing.T) {
	f := setUp(t)
	_ = f.want("", 1)
	f.Daemon.Exits = dislikes("--new")
	f.service.Mend = func(complaint string) bool {
		f.Daemon.Exits = nil
		return complaint == "no good: --new"
	}
	f.override("new")
	_ = f.want("", 3)
	f.wantArgs("--v=1", "--new")
}

func TestRejectedFileIsPutBack(t *testing.T) {
	f := setUp(t)
	path := f.service.Files[0].Path
	f.Daemon.Exits = func(supervisor.Process) string {
		if !disk.Holds(path, []byte("ours"), disk.Private) {
			return "bad file"
		}
		return ""
	}
	f.service.Overrides = []supervisor.Override{{Option: "extra-config", Files: []supervisor.File{{Path: path, Content: "theirs"}}}}
	_ = f.want(supervisor.CodeOptionRejected, 2)
	if shown := supervisor.Settings(f.Paths)[name]; !strings.HasSuffix(shown, "# "+path+"\nours\n") {
		t.Errorf("explain shows %q", shown)
	}
}

func TestCrashLoopNamesTheLastWordsAndClears(t *testing.T) {
	f := setUp(t)
	_ = f.want("", 1)
	f.Daemon.Exits = func(supervisor.Process) string { return "disk on fire" }
	if err := f.want(supervisor.CodeCrashLoop, 1); err.Error() != "kubelet keeps exiting: disk on fire" || flags.Serves(err) {
		t.Errorf("got %v", err)
	}
	// Between two exits it runs for a while, which is no fresh start.
	f.Daemon.Exits, f.Daemon.Unhealthy = nil, func(supervisor.Process) bool { return true }
	_ = f.want(supervisor.CodeCrashLoop, 1)
	f.Daemon.Unhealthy = nil
	_ = f.want("", 1)
	f.Daemon.Unhealthy = func(supervisor.Process) bool { return true }
	_ = f.want(supervisor.CodeStarting, 1)
}

func TestOptionIsNotBlamedForACrashWithoutIt(t *testing.T) {
	f := setUp(t)
	f.Daemon.Exits = func(supervisor.Process) string { return "disk on fire" }
	f.override("innocent")
	_ = f.want(supervisor.CodeCrashLoop, 2)
	f.Daemon.Exits = nil
	_ = f.want("", 3)
	f.wantArgs("--v=1", "--innocent")
}

func TestRejectedOptionIsNamedWhereTheProgramCannotStartWithoutIt(t *testing.T) {
	f := setUp(t)
	f.Daemon.Objects = dislikes("--typo")
	f.Daemon.Exits = func(p supervisor.Process) string {
		if slices.Contains(p.Command, "--needed") {
			return ""
		}
		return "cgroup v1"
	}
	f.override("typo")
	for range 2 {
		if err := f.want(supervisor.CodeOptionRejected, 1); flags.Serves(err) {
			t.Errorf("got %v, and a program that serves", err)
		}
	}
	f.override("needed")
	_ = f.want("", 2)
}

// refused returns a service that runs, has new settings, and is refused its turn.
func refused(t *testing.T) *fixture {
	f := setUp(t)
	f.service.Permit = func(context.Context) error { return reason.Waiting("not-yet", "another restarts") }
	_ = f.want("", 1)
	f.service.Files[0].Content = "new"
	return f
}

func (f *fixture) slow(slow bool) {
	f.Daemon.Unhealthy = func(supervisor.Process) bool { return slow && f.Daemon.Starts(name) == 1 }
}

func TestAProgramThatRunsWaitsForItsPermitHoweverSlow(t *testing.T) {
	f := refused(t)
	for _, slow := range []bool{false, true, false, true, false} {
		f.slow(slow)
		if err := f.want("not-yet", 1); !flags.Serves(err) || !disk.Holds(f.service.Files[0].Path, []byte("ours"), disk.Private) {
			t.Errorf("a program that waits must go on serving from its old files, got %v", err)
		}
		f.model.Now = f.model.Now.Add(time.Hour)
	}
}

func TestAProgramThatIsDownNeedsNoPermit(t *testing.T) {
	for how, fell := range map[string]func(*fixture){
		"stopped": func(f *fixture) { _ = f.Daemon.Stop(f.t.Context(), name) },
		"exiting": func(f *fixture) {
			f.Daemon.Exits = func(supervisor.Process) string { return strings.Repeat("broken", 2-f.Daemon.Starts(name)) }
		},
		"hung": func(f *fixture) {
			f.slow(true)
			_ = f.want("not-yet", 1)
			f.model.Now = f.model.Now.Add(supervisor.DownAfter - time.Second)
			_ = f.want("not-yet", 1)
			f.model.Now = f.model.Now.Add(time.Second)
		},
	} {
		t.Run(how, func(t *testing.T) {
			f := refused(t)
			fell(f)
			_ = f.want("", 2)
		})
	}
}

func TestDamagedRecordIsWorkedOutFromWhatRuns(t *testing.T) {
	for what, c := range map[string]struct {
		change func(*fixture)
		code   reason.Code
		starts int
	}{
		"nothing":        {func(*fixture) {}, "", 1},
		"start argument": {func(f *fixture) { f.service.StartArgs[0].Value = "b" }, "", 1},
		"argument":       {func(f *fixture) { f.service.Args[0].Value = "2" }, "not-yet", 1},
		"override":       {func(f *fixture) { f.service.Overrides = nil }, "not-yet", 1},
		"environment":    {func(f *fixture) { f.service.Env = map[string]string{"A": "b"} }, "not-yet", 1},
		"file":           {func(f *fixture) { f.service.Files[0].Content = "new" }, "not-yet", 1},
		"stop by hand":   {func(f *fixture) { _ = f.Daemon.Stop(f.t.Context(), name) }, "", 2},
	} {
		t.Run(what, func(t *testing.T) {
			f := setUp(t)
			f.service.Permit = func(context.Context) error { return reason.Waiting("not-yet", "another restarts") }
			f.service.StartArgs = options.Args{{Name: "initial", Value: "a"}}
			f.override("more")
			_ = f.want("", 1)
			if err := os.Truncate(f.Paths.State("services", name+".json"), 0); err != nil {
				t.Fatal(err)
			}
			c.change(f)
			for range 2 {
				_ = f.want(c.code, c.starts)
			}
		})
	}
}

func TestDamagedFileIsPutBackWithoutARestart(t *testing.T) {
	f := setUp(t)
	_ = f.want("", 1)
	path := f.service.Files[0].Path
	if err := os.Truncate(path, 0); err != nil {
		t.Fatal(err)
	}
	if _ = f.want("", 1); !disk.Holds(path, []byte("ours"), disk.Private) {
		t.Error("the program would not start again")
	}
}

func TestKillAfterAStartOrAStopLosesNothing(t *testing.T) {
	f := setUp(t)
	f.KillNext(jujutest.Kill{After: 1})
	if err := f.ensure(); err == nil {
		t.Fatal("the hook was not killed")
	}
	_ = f.want("", 2)

	f.KillNext(jujutest.Kill{After: 1})
	if err := f.do(func(ctx context.Context, s *supervisor.Supervisor) error { return s.Stop(ctx, name) }); err == nil {
		t.Fatal("the hook was not killed")
	}
	_ = f.want("", 3)

	err := f.do(func(ctx context.Context, s *supervisor.Supervisor) error { return s.Remove(ctx) })
	if err != nil || len(f.Daemon.Running()) > 0 || len(supervisor.HealthChecks(f.Paths)) > 0 {
		t.Errorf("after Remove (%v), %v run", err, f.Daemon.Running())
	}
}
