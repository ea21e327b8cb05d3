package mesh

import (
	"strings"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/family"
	"leadline/lib/base/layout"
	"leadline/lib/kube"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
)

// Lane is a way between nodes with a Mesh of its own.
type Lane struct {
	podnet.Lane
	// Name tells its complaints from the other lanes'. The first lane has none, and proves the way back to kubelet's port too.
	Name string
	// Pinned is set for the tunnel to which the cluster moves. Its echoes keep to its device, whatever the routes say.
	Pinned bool
}

// Lanes returns those of a node.
func Lanes(plan agentapi.NodePlan, network podnet.Network) (lanes []Lane) {
	if plan.OwnCNI {
		// With no tunnel to carry a request for it, the way back is a lane by itself.
		lanes = []Lane{{Lane: podnet.Lane{Addr: plan.Address, Port: probe.TCP(kube.KubeletPort)}}}
		for _, port := range plan.CNIPorts {
			lanes = append(lanes, Lane{Lane: podnet.Lane{Addr: plan.Address, Port: port}, Name: "-" + strings.Replace(port.Name(), "/", "-", 1)})
		}
		return lanes
	}
	config, tunnels := plan.Network(layout.Paths{}), plan.Tunnels
	for _, f := range config.Families() {
		suffix := family.Pick(f, "", "-ipv6")
		lanes = append(lanes, Lane{Lane: network.Tunnels[tunnels.InUse()].Lane(config, f), Name: suffix})
		if tunnels.Moving() {
			lanes = append(lanes, Lane{Lane: network.Tunnels[tunnels.Goal].Lane(config, f), Name: "-" + strings.ToLower(string(tunnels.Goal)) + suffix, Pinned: true})
		}
	}
	return lanes
}

// Annotation returns the one that holds a Node's View of the lane.
func (l Lane) Annotation() string { return ViewAnnotation + l.Name }

// Bare reports whether it is a port that the operator's CNI needs, and no tunnel of ours.
func (l Lane) Bare() bool { return l.Tunnel == "" }

// First reports whether it proves the way back.
func (l Lane) First() bool { return l.Name == "" }

func (l Lane) echoPort() uint16 {
	if l.Pinned {
		return probe.PinnedEchoPort
	}
	return probe.EchoPort
}

// pin returns the device to which its echoes keep, if they keep to one.
func (l Lane) pin() string {
	if l.Pinned {
		return l.Device
	}
	return ""
}
