// Command cloud-integrator is the leadline-cloud-integrator charm: it finds the
// rule that a cloud's firewall lacks, and brings the cloud's load balancers.
package main

import (
	actions "leadline/actions/cloud-integrator"
	"leadline/lib/cloud"
	"leadline/lib/cloud/integrator"
	"leadline/lib/cloudrel"
	"leadline/lib/flags"
	"leadline/lib/layout"
	"leadline/lib/unit"
)

func main() {
	unit.Main(layout.Integrator, func(u *unit.Unit) unit.Charm { return charm(u, openProvider, systemdTimer{unit: u.Unit}) })
}

func charm(u *unit.Unit, open cloud.Opener, wake alarm) unit.Charm {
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
