package master

import (
	"cmp"
	"context"

	"leadline/lib/addons"
	"leadline/lib/addons/builtin"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/base/repair"
	"leadline/lib/kube/probes"
	"leadline/lib/machine/diagnose"
	"leadline/lib/node"
)

// The sets that are no add-on's.
const (
	enrolmentSet = "enrolment"
	probesSet    = "probes"
)

// keepProbes has the leader's agent, and no other's, make the probe pods and try the cluster.
func (m master) keepProbes(ctx context.Context, c cluster, ready flags.Optional[api]) error {
	var plan agentapi.ClusterPlan
	var applied error
	if c.leader {
		if !ready.Known {
			return nil // The plan stays as it is.
		}
		plan = agentapi.ClusterPlan{Image: c.self.ProbeImage(), DNSService: c.DNSService(), Domain: c.Domain, Echoes6: c.DualStack() && !c.OwnCNI}
		objects := probes.Objects()
		if plan.Echoes6 {
			objects = append(objects, probes.EchoService(c.EchoService6()))
		}
		applied = ready.Value.sets.Apply(ctx, addons.Set{Name: probesSet, Typed: objects})
	}
	_, err := m.UpdatePlan(ctx, func(p *agentapi.Plan) { p.Cluster = plan })
	return cmp.Or(err, applied)
}

// tryCluster reports, on the leader, whether the cluster does what users ask of it.
func (m master) tryCluster(ctx context.Context, a api) error {
	if !a.leader {
		return nil
	}
	report, err := m.Report(ctx)
	if err != nil {
		return err
	}
	return m.mend(ctx, a, m.Outcome(report.Cluster.Work, "trying a Deployment and a Service"))
}

// tryOwnPods is a worker's step. The leader also answers for the DNS that fails them.
func (m master) tryOwnPods(ctx context.Context, started node.Started, a api) error {
	err := m.TryPods(ctx, started)
	if cause := reason.Of(err); a.leader && cause != nil && cause.Code == diagnose.CodeDNSFailing {
		return m.mend(ctx, a, err)
	}
	return err
}

// mend puts back the objects on which a failed outcome depends.
func (master) mend(ctx context.Context, a api, failure error) error {
	cause := reason.Of(failure)
	if cause == nil {
		return nil
	}
	sets := map[reason.Code]string{
		diagnose.CodeDNSFailing:     builtin.DNS,
		diagnose.CodeClaimPending:   builtin.Storage,
		diagnose.CodeAPIService:     builtin.Metrics,
		diagnose.CodeRoleMissing:    enrolmentSet,
		diagnose.CodeClusterFailing: probesSet,
	}
	return restore(ctx, a, sets[cause.Code], cause)
}

// restore undoes edits to a set that fails. An edited ConfigMap is someone's work, so that is named and left.
func restore(ctx context.Context, a api, set string, cause *reason.Reason) error {
	if err := a.sets.Restore(ctx, set); err != nil {
		return cause.WithDetail("%s\nIts objects cannot be put back: %v", cause.Detail, err)
	}
	if edited := a.sets.EditedConfigMap(ctx, set); edited != nil && cause.Level != reason.LevelNote {
		return reason.Blocked(addons.CodeEdited, "ConfigMap %s/%s was edited, and %s", edited.Namespace, edited.Name, cause.Summary).
			WithFix("undo that, or delete it").WithDetail("%s\n%s", cause, cause.Detail)
	}
	return cause
}

func (m master) recordMended(object, damage string) {
	repair.Log{Paths: m.Paths}.Record(repair.Object, object, "%s was %s, and was put back", object, damage)
}
