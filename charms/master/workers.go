package master

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/reason"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/node"
	"leadline/lib/node/enrol"
)

// isBlocked follows a blocked worker's name in the summary.
const isBlocked = " is blocked"

// statusesPastQueue returns the workers' statuses as the controller has them now, while hooks queue up here. Juju tells
// of changed data only after all joins, and repeats the old data until then; and a worker that is cut off from the API
// cannot mark its Node. The controller reads every unit for this, so a single worker's hooks do not ask.
func (m master) statusesPastQueue(ctx context.Context) map[juju.UnitName]juju.GoalUnit {
	// A fault that was learned this way must not drop out of the summary before its own hook has come.
	if !m.InCrowd() || len(m.ChangedUnits()) <= 1 && !strings.Contains(m.Last.Status.Message, isBlocked) {
		return nil
	}
	goal, _ := m.Goal(ctx) // Without it, the summary is only later.
	return goal.Relations[control.Endpoint]
}

// levelOf returns a worker's, which is empty if it is active. While hooks queue up here, its status and its Node have newer word than its relation data.
func levelOf(worker enrol.Applicant, status juju.GoalUnit, report agentapi.NodeReport) reason.Level {
	said := report.Verdicts[string(worker.Name())]
	switch {
	case juju.State(status.Status) == juju.Blocked:
		return reason.LevelBlocked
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
	statuses, ready := m.statusesPastQueue(ctx), 0
	var trouble string
	var blocked bool
	for _, other := range known.others {
		switch level := levelOf(other, statuses[other.Unit], report.Node); {
		case other.Master:
		case level == reason.LevelBlocked && !blocked:
			trouble, blocked = fmt.Sprintf("; %s%s", other.Name(), isBlocked), true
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
	summary = fmt.Sprintf("%d of %d workers ready%s", ready, len(known.workers), trouble)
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
