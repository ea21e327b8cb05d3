// Package cloudintegrator is the leadline-cloud-integrator charm: it finds the
// rule that a cloud's firewall lacks, and brings the cloud's load balancers.
package cloudintegrator

import (
	actions "leadline/actions/cloud-integrator"
	"leadline/lib/base/flags"
	"leadline/lib/charm/unit"
	"leadline/lib/cloud"
	"leadline/lib/cloud/integrator"
	"leadline/lib/interfaces/cloudrel"
)

// Charm returns the charm for one hook or action.
func Charm(u *unit.Unit, open cloud.Opener, wake Alarm) unit.Charm {
	s := &steps{Integrator: integrator.Integrator{Unit: u, Open: open}, alarm: wake}
	return unit.Charm{
		Graph: flags.Graph{
			{Name: "credentials.read", Step: s.ReadCredentials},
			{Name: "members.known", Step: s.ReadRoster},
			{Name: "cloud.surveyed", Step: s.onLeader(s.survey), Needs: flags.Of("credentials.read", "members.known")},
			{Name: "cluster.related", Step: s.requireCluster},
			{Name: "repair.current", Step: s.onLeader(s.followMembers), Needs: flags.Of("cloud.surveyed")},
			{Name: "firewall.open", Step: s.onLeader(s.checkFirewall), Needs: flags.Of("cloud.surveyed")},
			{Name: "machines.found", Step: s.onLeader(s.checkMachines), Needs: flags.Of("cloud.surveyed")},
			{Name: "controller.offered", Step: s.onLeader(s.prepareController), Needs: flags.Of("cloud.surveyed")},
		},
		Actions:        actions.Actions(open),
		CachedEndpoint: cloudrel.Endpoint,
		Summary:        s.summary,
		Version:        func() string { return "" },
		Publish:        s.publish,
		Leave:          s.leave,
	}
}
