package nodeagent

import (
	"context"
	"time"

	"leadline/lib/agent"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/machine/supervisor"
	"leadline/lib/node/containerd"
)

// CodeImagesMissing is an image of the payload that containerd does not take.
const CodeImagesMissing reason.Code = "images-missing"

// imagePause is long because each look starts a program.
const imagePause = 30 * time.Second

// imageWatch keeps the payload's images in containerd, since no registry has them.
type imageWatch struct {
	paths  layout.Paths
	loaded loop.Guarded[agentapi.Check]
	// failing is whether the last try failed. A first failure may be containerd's restart.
	failing bool
}

func (n *nodeAgent) keepImages(images []agentapi.Image) agent.Work {
	w := &imageWatch{paths: n.paths}
	return agent.Work{
		Run:    func(ctx context.Context) { loop.Repeat(ctx, func() time.Duration { return w.keep(ctx, images) }) },
		Report: func(report *agentapi.Report) { report.Images = w.loaded.Get() },
	}
}

func (w *imageWatch) keep(ctx context.Context, images []agentapi.Image) time.Duration {
	if !(supervisor.Health{Socket: w.paths.Host(containerd.Socket)}).Passes(ctx) {
		w.failing = false // The hook tells why containerd is away.
		return loop.Busy
	}
	err := containerd.Client{Paths: w.paths}.Load(ctx, images)
	again := w.failing
	switch w.failing = err != nil; {
	case err == nil:
		w.loaded.Set(agentapi.Found())
		return imagePause
	case !again:
		return loop.Busy
	case len(w.loaded.Get().Causes) == 0:
		// The first text stands: each holds new temporary names, and would wake the charm.
		cause := reason.Blocked(CodeImagesMissing, "cannot import the payload's images: %v", err).WithFix("see `pebble logs containerd`")
		w.loaded.Set(agentapi.Found(cause.WithDetail("%v", err)))
	}
	return loop.Calm
}
