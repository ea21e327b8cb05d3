// Package cloudintegrator is the leadline-cloud-integrator charm: it finds the
// rule that a cloud's firewall lacks, and brings the cloud's load balancers.
package cloudintegrator

import (
	"cmp"

	actions "leadline/actions/cloud-integrator"
	"leadline/lib/base/flags"
	"leadline/lib/charm/unit"
	"leadline/lib/cloud"
	"leadline/lib/cloud/integrator"
	"leadline/lib/interfaces/cloudrel"
)

// charm is one unit. It keeps nothing: each step takes what earlier ones have made.
type charm struct {
	integrator.Integrator
	alarm Alarm
}

// Charm returns the charm for one hook or action.
func Charm(u *unit.Unit, open cloud.Opener, wake Alarm) unit.Charm {
	c := charm{integrator.Integrator{Unit: u, Open: open}, wake}
	return unit.Charm{Graph: c.graph, Actions: actions.Actions(open), CachedEndpoint: cloudrel.Endpoint, Leave: c.leave}
}

// graph is the whole charm. Only the leader talks to the cloud: on any other unit the survey is nil.
func (c charm) graph(g *flags.Graph) unit.Conclusion {
	credentials := flags.Add(g, "credentials.read", c.ReadCredentials)
	members := flags.Add(g, "members.known", c.ReadMembers)
	surveyed := flags.Add2(g, "cloud.surveyed", c.survey, credentials, members)
	flags.Do(g, "cluster.related", c.RequireCluster)
	repaired := flags.Add1(g, "repair.current", followMembers, surveyed)
	// A repair that has failed holds nothing back.
	latest := flags.Part(flags.Maybe(repaired), func(s flags.Optional[*integrator.Survey]) *integrator.Survey { return s.Value })
	flags.Do1(g, "firewall.open", check((*integrator.Survey).Gap), latest, surveyed)
	flags.Do1(g, "machines.found", check((*integrator.Survey).Strays), latest, surveyed)
	controller := flags.Add1(g, "controller.offered", c.prepareController, latest, surveyed)

	o := outcome{c, credentials.Cause(), members.Value(), members.Cause() != nil, cmp.Or(repaired.Value(), surveyed.Value()), controller.Value(), g.Noted()}
	return unit.Conclusion{Summary: o.summary(), Publish: o.publish}
}
