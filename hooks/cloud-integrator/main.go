// Command cloud-integrator is the program of the leadline-cloud-integrator charm: every hook and action.
package main

import (
	cloudintegrator "leadline/charms/cloud-integrator"
	"leadline/lib/base/layout"
	"leadline/lib/charm/unit"
)

func main() {
	unit.Main(layout.Integrator, func(u *unit.Unit) unit.Charm {
		return cloudintegrator.Charm(u, openProvider, cloudintegrator.SystemdTimer{Unit: u.Unit})
	})
}
