package agent

import (
	"context"
	"time"

	"leadline/lib/containerd"
	"leadline/lib/duty"
	"leadline/lib/layout"
	"leadline/lib/reason"
	"leadline/lib/supervisor"
)

// CodeImagesMissing is an image of the payload that containerd does not take.
const CodeImagesMissing reason.Code = "images-missing"

// imagePause is long because each look starts a program.
const imagePause = 30 * time.Second

// imageWatch keeps the payload's images in containerd, since no registry has them.
type imageWatch struct {
	paths  layout.Paths
	loaded guarded[duty.Check]
	// failing is whether the last try failed. A first failure may be containerd's restart.
	failing bool
}

func (w *imageWatch) keep(ctx context.Context, images []duty.Image) time.Duration {
	if !(supervisor.Health{Socket: w.paths.Host(containerd.Socket)}).Passes(ctx) {
		w.failing = false // The hook tells why containerd is away.
		return busyPause
	}
	err := containerd.Client{Paths: w.paths}.Load(ctx, images)
	again := w.failing
	switch w.failing = err != nil; {
	case err == nil:
		w.loaded.set(duty.Found())
		return imagePause
	case !again:
		return busyPause
	case len(w.loaded.get().Causes) == 0:
		// The first text stands: each holds new temporary names, and would wake the charm.
		cause := reason.Blocked(CodeImagesMissing, "cannot import the payload's images: %v", err).WithFix("see `pebble logs containerd`")
		w.loaded.set(duty.Found(cause.WithDetail("%v", err)))
	}
	return calmPause
}
