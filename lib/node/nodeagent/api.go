package nodeagent

import (
	"context"
	"log/slog"
	"time"

	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/kube"
)

// withAPI returns work that starts when the API is ready, and afresh after each
// outage, since an informer would go on backing off for up to a minute.
func (n *nodeAgent) withAPI(work func(context.Context)) func(context.Context) {
	return func(ctx context.Context) {
		var task loop.Task
		defer task.Stop()
		wasReady := false
		loop.Repeat(ctx, func() time.Duration {
			ready := n.apiReady()
			if ready && !wasReady {
				task.Replace(ctx, work)
			}
			if wasReady = ready; ready {
				return loop.Busy
			}
			return loop.Busy / 4
		})
	}
}

// adminClient returns a master's client, which can watch. On a worker it returns nil.
func adminClient(paths layout.Paths) *kube.Client {
	if paths.Role != layout.Master {
		return nil
	}
	client, err := kube.Open(kube.KubeconfigFile(paths, "admin"), 0, nil)
	if err != nil {
		slog.Error("cannot act as the master", "error", err)
		return nil
	}
	return client
}
