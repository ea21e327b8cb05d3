package ownership

import (
	"context"
	"log/slog"
	"reflect"
	"time"

	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/stored"
)

// guardInterval is short, since kubelet ends the pods that an API server on the wrong data does not list.
const guardInterval = time.Second

// Watch is the data that a master's API server runs on.
type Watch struct {
	Cluster Cluster `json:"cluster"`
	Etcd    Etcd    `json:"etcd"`
}

func watchFile(paths layout.Paths) string { return paths.State("ownership.json") }

// Save hands the watch to the unit's Guard.
func (w Watch) Save(paths layout.Paths) error { return stored.Save(watchFile(paths), w) }

// LoadWatch returns what Save has left, if anything.
func LoadWatch(paths layout.Paths) (watch Watch, found bool, err error) {
	return stored.Load[Watch](watchFile(paths))
}

// Guard works in a master's agent. No hook tells that another charm's etcd was
// emptied or restored, and none runs while Juju's controller is down.
type Guard struct {
	Paths layout.Paths
	Dial  Dialer
	// Halt stops the control plane, if it runs.
	Halt func(context.Context) error

	watch Watch
	store Store
}

// Run calls Halt whenever the data is known to be wrong, until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	defer g.disconnect()
	loop.Repeat(ctx, func() time.Duration {
		if err := g.Check(ctx); err != nil {
			slog.Warn("cannot stop the control plane, which runs on the wrong data", "error", err)
		}
		return guardInterval
	})
}

// Check looks once. An etcd that does not answer stops nothing.
func (g *Guard) Check(ctx context.Context) error {
	if watch, found, _ := LoadWatch(g.Paths); found && !reflect.DeepEqual(watch, g.watch) {
		g.watch = watch
		g.disconnect()
	}
	if g.judge(ctx).Wrong() {
		return g.Halt(ctx)
	}
	return nil
}

func (g *Guard) judge(ctx context.Context) Verdict {
	var err error
	if g.store == nil {
		if g.store, err = g.watch.Etcd.Open(ctx, g.Dial); err != nil {
			return Unknown
		}
	}
	verdict, _, err := g.watch.Cluster.Judge(ctx, g.store)
	if err != nil {
		g.disconnect() // Another member may answer.
	}
	return verdict
}

func (g *Guard) disconnect() {
	if g.store != nil {
		_ = g.store.Close() // It only read.
		g.store = nil
	}
}
