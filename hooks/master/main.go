// Command master is the program of the leadline-master charm: every hook and action, and the agent.
package main

import (
	"leadline/charms/master"
	"leadline/lib/base/layout"
	"leadline/lib/charm/unit"
	"leadline/lib/controlplane"
	"leadline/lib/controlplane/ownership"
	"leadline/lib/node/nodeagent"
)

func main() {
	if nodeagent.Called() {
		nodeagent.Main(layout.Master, controlplane.ServeWebhooks, master.GuardData)
	} else {
		unit.Main(layout.Master, func(u *unit.Unit) unit.Charm { return master.Charm(u, ownership.Dial) })
	}
}
