package master

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/reason"
	"leadline/lib/interfaces/control"
	"leadline/lib/node"
	"leadline/lib/node/enrol"
)

// levelOf returns a worker's, which is empty if it is active. While hooks queue up here, its Node has newer word than its relation data.
func levelOf(worker enrol.Applicant, report agentapi.NodeReport) reason.Level {
	said := report.Verdicts[string(worker.Name())]
	switch {
	case !worker.Since.IsZero() && said.Since.After(worker.Since):
		return said.Level
	case worker.Cause != nil:
		return worker.Cause.Level
	}
	return ""
}

// countWorkers sums the workers up for the status.
func (m master) countWorkers(ctx context.Context, known members, self node.Self) (summary string, err error) {
	report, err := m.Report(ctx)
	if err != nil {
		return "", err
	}
	total, ready := 0, 0
	for _, relation := range known.workerRelations {
		units, err := relation.Units(ctx)
		if err != nil {
			return "", err
		}
		total += len(units)
	}
	var trouble string
	var blocked bool
	for _, other := range known.others {
		switch level := levelOf(other, report.Node); {
		case other.Master:
		case level == reason.LevelBlocked && !blocked:
			trouble, blocked = fmt.Sprintf("; %s is blocked", other.Name()), true
		case level == reason.LevelMaintenance:
			trouble = cmp.Or(trouble, fmt.Sprintf("; %s is in maintenance", other.Name()))
		case level != "":
			trouble = cmp.Or(trouble, fmt.Sprintf("; %s is waiting", other.Name()))
		case slices.Contains(report.Node.NotReady, string(other.Name())):
			trouble = cmp.Or(trouble, fmt.Sprintf("; the node of %s is not ready", other.Name()))
		default:
			ready++
		}
	}
	summary = fmt.Sprintf("%d of %d workers ready%s", ready, total, trouble)
	if len(known.workerRelations) > 0 {
		return summary, nil
	}
	// With no taint to keep pods off it, a master alone is a cluster.
	if node.TakesPods(m.Taints(self)) {
		return "API ready; pods run on the masters", nil
	}
	_, err = m.Require(ctx, control.Endpoint, "kubernetes-worker")
	return summary, err
}
