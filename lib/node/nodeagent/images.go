package nodeagent

import (
	"context"
	"time"

	"leadline/lib/agent"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/base/repair"
	"leadline/lib/charm/unit"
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
	// complete is set once containerd has had them all, so that any later import is a repair.
	complete bool
}

func (n *nodeAgent) keepImages(images []agentapi.Image) agent.Work {
	w := &imageWatch{paths: n.paths}
	return agent.Work{
		Run:    func(ctx context.Context) { loop.Repeat(ctx, func() time.Duration { return w.keep(ctx, images) }) },
		Report: func(report *agentapi.Report) { report.Images = w.loaded.Get() },
	}
}

func (w *imageWatch) keep(ctx context.Context, images []agentapi.Image) time.Duration {
	runtime, began := supervisor.Health{Socket: w.paths.Host(containerd.Socket)}, time.Now()
	if !runtime.Passes(ctx) {
		w.failing = false // The hook tells why containerd is away.
		return loop.Busy
	}
	lacking, err := containerd.Client{Paths: w.paths}.Load(ctx, images)
	again := w.failing
	switch w.failing = err != nil; {
	case err == nil:
		for _, ref := range lacking {
			if w.complete {
				repair.Log{Paths: w.paths}.Record(repair.Image, ref, "image %s was missing or damaged, and was imported again", ref)
			}
		}
		w.complete = true
		w.loaded.Set(agentapi.Found())
		return imagePause
	case !again || !runtime.Passes(ctx):
		return loop.Busy
	case len(w.loaded.Get().Causes) == 0:
		// The first text stands: each holds new temporary names, and would wake the charm.
		cause := reason.Blocked(CodeImagesMissing, "cannot import the payload's images: %v", err).
			WithFix("check %s", containerd.Root).WithDetail("%v", err)
		if logged := (supervisor.Pebble{Paths: w.paths}).LastErrorAbout(ctx, unit.Runtime, began); logged != "" {
			cause = cause.WithDetail("%v; containerd logs: %s", err, logged)
		}
		w.loaded.Set(agentapi.Found(cause))
	}
	return loop.Calm
}
