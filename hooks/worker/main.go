// Command worker is the program of the leadline-worker charm: every hook and action, and the agent.
package main

import (
	"leadline/charms/worker"
	"leadline/lib/base/layout"
	"leadline/lib/charm/unit"
	"leadline/lib/node/nodeagent"
)

func main() {
	if nodeagent.Called() {
		nodeagent.Main(layout.Worker)
	} else {
		unit.Main(layout.Worker, worker.Charm)
	}
}
