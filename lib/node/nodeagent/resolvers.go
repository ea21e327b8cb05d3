package nodeagent

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"leadline/lib/agent"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/loop"
	"leadline/lib/machine/host"
)

// watchResolvers changes the report when the machine's resolvers change. That
// wakes the charm, which passes them on to kubelet and tells the leading master.
func (n *nodeAgent) watchResolvers() agent.Work {
	var digest loop.Guarded[string]
	look := func() time.Duration {
		conf, _ := host.Machine{Root: n.paths.Root}.Resolvers()
		digest.Set(fmt.Sprintf("%.8x", sha256.Sum256(conf)))
		return loop.Calm
	}
	look() // The first report has it too, or the second would wake the charm for nothing.
	return agent.Work{
		Run:    func(ctx context.Context) { loop.Repeat(ctx, look) },
		Report: func(report *agentapi.Report) { report.Resolvers = digest.Get() },
	}
}
