package netpolicy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
	"k8s.io/apimachinery/pkg/types"

	"leadline/lib/base/disk"
	"leadline/lib/base/loop"
	"leadline/lib/base/stored"
	"leadline/lib/machine/podnet"
)

// Gate holds a new pod back, between its address and its first container, until the kernel has its rules.
//
// It is a folder in memory, which outlives the agent and not a reboot. The agent says there which namespaces have a
// policy. The CNI plugin leaves a file for each pod that arrives, and the engine renames it once the pod is protected.
type Gate struct{ Root string }

// waiting ends the name of an arrival's file until then.
const waiting = ".waiting"

// Guard is what the agent tells the plugin.
type Guard struct {
	// Namespaces are those whose pods must wait.
	Namespaces []string `json:"namespaces,omitempty"`
	// Failure is what keeps the engine from protecting them.
	Failure string `json:"failure,omitempty"`
}

// arrival is a pod's sandbox, with the addresses that it was given.
type arrival struct {
	Sandbox string    `json:"sandbox"`
	UID     types.UID `json:"uid"`
	IP      string    `json:"address"`
	IP6     string    `json:"address6,omitempty"`
	At      time.Time `json:"at"`
}

func (g Gate) folder() string    { return filepath.Join(g.Root, podnet.GateFolder) }
func (g Gate) guardFile() string { return filepath.Join(g.folder(), "guard.json") }
func (g Gate) podFolder() string { return filepath.Join(g.folder(), "pods") }

func (g Gate) file(sandbox string) string {
	return filepath.Join(g.podFolder(), filepath.Base(sandbox))
}

// Set is for the agent. Until it has been called, every pod waits.
func (g Gate) Set(guard Guard) error { return stored.Save(g.guardFile(), guard) }

// enter returns once the pod is protected, or needs no protection.
func (g Gate) enter(ctx context.Context, namespace string, a arrival) error {
	if err := errors.Join(g.leave(a.Sandbox), stored.Save(g.file(a.Sandbox)+waiting, a)); err != nil {
		return err
	}
	for {
		guard, known, _ := stored.Load[Guard](g.guardFile()) // The agent writes a damaged one anew.
		if known && !slices.Contains(guard.Namespaces, namespace) || disk.Exists(g.file(a.Sandbox)) {
			return nil
		}
		if !loop.Sleep(ctx, 10*time.Millisecond) {
			return fmt.Errorf("NetworkPolicy is not enforced: %s", cmp.Or(guard.Failure, "the node's agent has not made this pod's rules"))
		}
	}
}

// leave goes by the order of a rename, so that no file is left by one that comes between.
func (g Gate) leave(sandbox string) error {
	return errors.Join(disk.Remove(g.file(sandbox)+waiting), disk.Remove(g.file(sandbox)))
}

// watch signals each arrival and departure, until ctx ends.
func (g Gate) watch(ctx context.Context, changed chan<- struct{}) error {
	watcher, err := fsnotify.NewWatcher()
	if err == nil {
		context.AfterFunc(ctx, func() { _ = watcher.Close() })
		err = errors.Join(os.MkdirAll(g.podFolder(), disk.Executable), watcher.Add(g.podFolder()))
	}
	if err != nil {
		return fmt.Errorf("cannot watch for new pods: %w", err)
	}
	go func() {
		for ctx.Err() == nil {
			select {
			case <-watcher.Events:
			case err := <-watcher.Errors: // All is read anew anyway.
				slog.Debug("lost some news of pods", "error", err)
			}
			loop.Nudge(changed)
		}
	}()
	return nil
}

// arrivals returns those of the sandboxes that exist, the oldest first.
func (g Gate) arrivals() (all []arrival) {
	files, _ := os.ReadDir(g.podFolder())
	for _, file := range files {
		// One that is renamed or removed meanwhile brings another signal.
		if a, found, err := stored.Load[arrival](filepath.Join(g.podFolder(), file.Name())); found && err == nil && !strings.HasPrefix(file.Name(), ".") {
			all = append(all, a)
		}
	}
	slices.SortFunc(all, func(a, b arrival) int { return a.At.Compare(b.At) })
	return all
}

// admit lets pods go on whose rules the kernel has.
func (g Gate) admit(protected []arrival) {
	for _, a := range protected {
		// A sandbox that is wired anew arrives a second time.
		if now, found, _ := stored.Load[arrival](g.file(a.Sandbox) + waiting); found && now.At.Equal(a.At) {
			_ = os.Rename(g.file(a.Sandbox)+waiting, g.file(a.Sandbox)) // It fails for a pod that has left.
		}
	}
}
