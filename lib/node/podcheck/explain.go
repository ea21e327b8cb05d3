package podcheck

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"leadline/lib/base/reason"
	"leadline/lib/kube/probes"
	"leadline/lib/machine/diagnose"
	"leadline/lib/machine/podnet"
)

// explainer returns the cause of a failure, or nil if it knows of none.
type explainer func(context.Context, failure) *reason.Reason

// explain returns the first cause that is found, or else the failure as it was seen, at the given level.
func (c *Checker) explain(ctx context.Context, f failure, level reason.Level) *reason.Reason {
	seen := strings.TrimSpace(fmt.Sprintf("The pod %s: %s: %v\n%s", f.role.On(c.Node.Node), f.step, f.err, f.evidence))
	for _, explain := range []explainer{c.readOnly, missingProgram, c.brokenCNI, c.foreignCNI, c.otherNameServer, c.clusterDNS, c.hostFirewall} {
		if cause := explain(ctx, f); cause != nil {
			return cause.Under(f.family).WithDetail("%s", strings.TrimSpace(seen+"\n"+cause.Detail))
		}
	}
	return reason.Blocked(cmp.Or(f.code, diagnose.CodePodsFailing), "%s: %v", f.step, f.err).Under(f.family).At(level).WithDetail("%s", seen)
}

// foreignCNI blames another's configuration for what fails in a pod that it has set up, and works in an older one.
func (c *Checker) foreignCNI(_ context.Context, f failure) *reason.Reason {
	file := podnet.ForeignFile(c.Paths, c.Wiring)
	failedToStart := !f.pod.Addr.IsValid()
	switch {
	case file == "", f.question != nil, failedToStart && !strings.Contains(f.evidence, "network"):
		return nil
	case failedToStart, !c.PodRange.Contains(f.pod.Addr), f.role == probes.Starter && c.Serving():
		return ForeignCNI(file, f.step)
	}
	return nil
}

// ForeignCNI names the configuration file under which something fails.
func ForeignCNI(file, failure string) *reason.Reason {
	return reason.Blocked(diagnose.CodeForeignCNI, "%s is in effect, and %s", file, failure).WithFix("remove it")
}

func (c *Checker) hostFirewall(ctx context.Context, f failure) *reason.Reason {
	if len(f.packets) == 0 {
		return nil
	}
	rules, err := c.Firewall(ctx)
	if err != nil {
		slog.Warn("cannot read the firewall", "error", err)
		return nil
	}
	for _, packet := range f.packets {
		traffic := "traffic to pods"
		if slices.Contains(f.pod.Addrs(), packet.From) {
			traffic = "pods' traffic"
		}
		if cause := diagnose.Rule(traffic, packet.Direction, rules.Judge(packet)); cause != nil {
			return cause
		}
	}
	return diagnose.Untranslated(rules)
}
