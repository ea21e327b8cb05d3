// Package cloudintegrator is the leadline-cloud-integrator charm: it finds the
// rule that a cloud's firewall lacks, and brings the cloud's load balancers.
package cloudintegrator

import (
	"context"

	actions "leadline/actions/cloud-integrator"
	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/cloud"
	"leadline/lib/cloud/integrator"
	"leadline/lib/interfaces/cloudrel"
)

// Charm returns the charm for one hook or action.
func Charm(u *unit.Unit, open cloud.Opener, wake Alarm) unit.Charm {
	s := &steps{Integrator: integrator.Integrator{Unit: u, Open: open}, alarm: wake}
	return unit.Charm{
		Graph: func(g *flags.Graph) unit.Conclusion {
			credentialsRead := flags.Do(g, "credentials.read", s.ReadCredentials)
			membersKnown := flags.Do(g, "members.known", s.ReadRoster)
			cloudSurveyed := flags.Do(g, "cloud.surveyed", s.onLeader(s.survey), credentialsRead, membersKnown)
			flags.Do(g, "cluster.related", s.requireCluster)
			flags.Do(g, "repair.current", s.onLeader(s.followMembers), cloudSurveyed)
			flags.Do(g, "firewall.open", s.onLeader(s.checkFirewall), cloudSurveyed)
			flags.Do(g, "machines.found", s.onLeader(s.checkMachines), cloudSurveyed)
			flags.Do(g, "controller.offered", s.onLeader(s.prepareController), cloudSurveyed)
			var summary string
			if cloudSurveyed.Cause() == nil {
				summary = s.summary()
			}
			return unit.Conclusion{Summary: summary, Publish: func(ctx context.Context, cause *reason.Reason) error {
				return s.publish(ctx, cause, credentialsRead.Cause(), g.Noted())
			}}
		},
		Actions:        actions.Actions(open),
		CachedEndpoint: cloudrel.Endpoint,
		Leave:          s.leave,
	}
}
