// Command etcd is the program of the leadline-etcd charm: every hook and action, and the agent.
package main

import (
	"leadline/charms/etcd"
	"leadline/lib/agent"
	"leadline/lib/agent/agentapi"
	"leadline/lib/base/layout"
	"leadline/lib/charm/unit"
	"leadline/lib/etcd/etcdunit"
)

func main() {
	if agent.Called() {
		agent.Main(layout.Etcd, agent.Jobs{agentapi.Serve: etcd.Serve})
	} else {
		unit.Main(layout.Etcd, func(u *unit.Unit) unit.Charm { return etcd.Charm(etcdunit.New(u)) })
	}
}
