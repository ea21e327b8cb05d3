package agent

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/repair"
)

// watchdogScript reads the agent's heartbeats, and kills an agent that is stopped or has missed many.
// It ends with its pipe. A check of Pebble's would not do: Pebble writes each result to
// disk, and on a full one it panics after five minutes, which ends every program.
const watchdogScript = `agent=$1 mark=$2 patience=$3 missed=0
while :; do
	read -r -t "$patience" && { missed=0; continue; }
	[ $? -gt 128 ] || exit 0
	read -r stat <"/proc/$agent/stat" || exit 0
	case ${stat##*) } in
	T*) break ;;
	[tD]*) ;;
	*) [ $((++missed)) -lt 18 ] || break ;;
	esac
done
echo >"$mark"
kill -KILL "$agent"
`

// watchdog has a shell kill an agent that hangs, and Pebble then starts another.
type watchdog struct {
	paths layout.Paths
	pid   int
	// patience is the wait for one heartbeat, and alive blocks while the agent is stuck.
	patience time.Duration
	alive    func()
}

func (w watchdog) mark() string { return w.paths.Runtime("agent-killed") }

func (w watchdog) run(ctx context.Context) {
	if name := string(w.paths.Role) + "-agent"; os.Remove(w.mark()) == nil {
		repair.Log{Paths: w.paths}.Record(repair.Program, name, "%s %s, and was restarted", name, faultSilent)
	}
	loop.Repeat(ctx, func() time.Duration {
		err := w.feed(ctx)
		if ctx.Err() == nil {
			slog.Warn("the agent has no watchdog", "error", err)
		}
		if errors.Is(err, exec.ErrNotFound) {
			return time.Hour
		}
		return loop.Calm
	})
}

func (w watchdog) feed(ctx context.Context) error {
	_ = os.MkdirAll(w.paths.Runtime(), disk.Executable) // Without it a restart only goes unrecorded.
	shell := exec.CommandContext(ctx, "bash", "-c", watchdogScript, "leadline-watchdog",
		strconv.Itoa(w.pid), w.mark(), strconv.FormatFloat(w.patience.Seconds(), 'f', -1, 64))
	// In a group of its own, a signal to the agent's does not stop it too.
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := shell.StdinPipe()
	if err != nil {
		return err
	}
	if err := shell.Start(); err != nil {
		return err
	}
	for err == nil && loop.Sleep(ctx, w.patience/3) {
		w.alive()
		_ = shell.Process.Signal(syscall.SIGCONT) // Nothing else watches the watchdog.
		_, err = pipe.Write([]byte("\n"))
	}
	return errors.Join(err, pipe.Close(), shell.Wait())
}
