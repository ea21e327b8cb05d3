package nodeagent

import (
	"context"
	"os"
	"time"

	"leadline/lib/agent"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/base/reason"
	"leadline/lib/machine/supervisor"
	"leadline/lib/node"
	"leadline/lib/node/containerd"
)

// keepArchive imports the operator's images when it starts, and again whenever one of them is gone or damaged.
func (n *nodeAgent) keepArchive(archive agentapi.Archive) agent.Work {
	var verdict loop.Guarded[agentapi.Check]
	var imported []string
	client, runtime := containerd.Client{Paths: n.paths}, supervisor.Health{Socket: n.paths.Host(containerd.Socket)}
	keep := func(ctx context.Context) (err error) {
		if have, err := client.Imported(ctx, archive); err == nil && len(imported) > 0 && len(have) >= len(imported) {
			return nil
		}
		if info, missing := os.Stat(archive.File); missing == nil && info.Size() > 0 {
			if imported, err = client.Import(ctx, archive); err != nil {
				return err
			}
		}
		return client.Unpin(ctx, archive)
	}
	return agent.Work{
		Report: func(report *agentapi.Report) { report.Archive = verdict.Get() },
		Run: func(ctx context.Context) {
			loop.Repeat(ctx, func() time.Duration {
				err := keep(ctx)
				switch {
				case err == nil:
					verdict.Set(agentapi.Found())
				case !runtime.Passes(ctx):
					return loop.Busy // The hook tells why containerd is away.
				case len(verdict.Get().Causes) == 0:
					verdict.Set(agentapi.Found(reason.Blocked(node.CodeArchive, "cannot import the resource %s: %v", node.ImagesResource, err).
						WithFix("attach what docker save writes").WithDetail("%v", err)))
				}
				return imagePause
			})
		},
	}
}
