package upgrade

import (
	"cmp"
	"context"

	"leadline/lib/base/flags"
	"leadline/lib/base/reason"
	"leadline/lib/charm/install"
	"leadline/lib/charm/unit"
)

// Base is the flags with which every charm that has a payload begins.
type Base struct {
	// Payloads are as an upgrade has left them.
	Payloads flags.Flag[unit.Payloads]
	// Agent is up while the unit's agent runs, and Fits if its release may join the cluster.
	Agent, Fits flags.Fact

	installed flags.Flag[unit.Payloads]
}

// Begin adds a graph's first flags.
func (u *Upgrader) Begin(g *flags.Graph) (b Base) {
	b.installed = flags.Add(g, "payload.installed", install.Step(u.Unit, u.Endpoints))
	b.Agent = flags.Do1(g, "agent.running", u.RunAgent, b.installed)
	b.Payloads = flags.Add1(g, "payload.swapped", func(ctx context.Context, payloads unit.Payloads) (unit.Payloads, error) {
		err := u.swap(ctx, &payloads)
		return payloads, flags.Usable(err) // Whichever payload is active serves.
	}, b.installed)
	b.Fits = flags.Do1(g, "version.fits", u.checkSkew, b.Payloads)
	return b
}

// Settle adds the flag that judges an upgrade: a release is healthy if the vital
// flags are up. It returns the version that the unit runs.
func (u *Upgrader) Settle(g *flags.Graph, b Base, vital ...flags.Any) (version string) {
	flags.Do3(g, "upgrade.settled", func(ctx context.Context, swapped, installed flags.Optional[unit.Payloads], failure *reason.Reason) error {
		// A unit with no payload yet still tells of the one that it awaits.
		return u.review(ctx, cmp.Or(swapped.Value, installed.Value), failure)
	}, flags.Maybe(b.Payloads), flags.Maybe(b.installed), flags.Cause(g, vital...))
	return u.VersionOf(b.Payloads.Value().Active, u.Program)
}
