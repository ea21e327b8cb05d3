package model

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/juju/juju/api/client/client"
	"github.com/juju/loggo"

	"leadline/lib/base/loop"
)

const (
	// Leadership and lost agents are not announced, so a quiet model is read again now and then.
	quietInterval = 2 * time.Second
	// A status is costly for the controller, so a burst of changes is read once.
	busyInterval = 200 * time.Millisecond
)

// Watch yields the status at once, then soon after each change, and every two
// seconds when nothing changes. It ends after yielding an error, which is
// ctx's cause if ctx ended.
func (c *Client) Watch(ctx context.Context) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		changed := c.Changes(ctx)
		for {
			status, err := c.Status(ctx)
			if !yield(status, err) || err != nil {
				return
			}
			rested := time.Now().Add(busyInterval)
			select {
			case <-changed:
			case <-time.After(quietInterval):
			case <-ctx.Done():
			}
			if !loop.Sleep(ctx, time.Until(rested)) {
				yield(Status{}, fmt.Errorf("cannot watch model %s any longer: %w", c.model.Name, context.Cause(ctx)))
				return
			}
		}
	}
}

// Changes signals that something in the model has changed, until ctx ends.
// Signals that nobody has taken are merged. It is a hint: Juju 4 has no
// such watcher and never signals, so callers also look by the clock.
func (c *Client) Changes(ctx context.Context) <-chan struct{} {
	changed := make(chan struct{}, 1)
	go func() {
		watcher, err := client.NewClient(c.api, loggo.GetLogger("leadline.model")).WatchAll()
		if err != nil {
			return
		}
		context.AfterFunc(ctx, func() { _ = watcher.Stop() }) // it ends with the connection anyway
		for {
			if _, err := watcher.Next(); err != nil {
				return
			}
			loop.Nudge(changed)
		}
	}()
	return changed
}
