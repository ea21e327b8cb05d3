package node

import (
	"leadline/lib/base/flags"
	"leadline/lib/charm/upgrade"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/release/registry"
)

// Premises are the flags that a master and a worker each reach in their own way.
type Premises struct {
	upgrade.Base
	Self    flags.Flag[Self]
	Cluster flags.Flag[Cluster]
	Cloud   flags.Flag[cloudrel.Link]
	// Registries are the masters' options for images.
	Registries flags.Flag[registry.Set]
	// Host is up if the machine can be a node, and Master if an API server is ready.
	Host, Master flags.Any
	// Network is ReachAPI's.
	Network flags.Flag[bool]
}

// Joined is the flags of a node that its charm goes on from.
type Joined struct {
	Enrolled flags.Any
	Started  flags.Flag[Started]
	Ready    flags.Fact
	// Vital are those by which an upgrade is judged.
	Vital []flags.Any
}

// Join adds the flags that make a machine a node. The one that starts kubelet gets the name started.
func (n Node) Join(g *flags.Graph, p Premises, started string) Joined {
	enrolled := flags.Add3(g, "node.enrolled", n.enrol, p.Self, p.Cluster, flags.Maybe(p.Network),
		flags.Gate(n.Enrolled, p.Fits, p.Host, p.Master, p.Network))
	ownRuntime := flags.Gate(n.HasStarted(Containerd), p.Host)
	// It comes first since containerd reads the logins as it starts, but a registry that fails holds nothing back.
	flags.Do1(g, "registries.set", n.useRegistries, p.Registries, ownRuntime)
	flags.Do2(g, "runtime.prepared", n.prepareRuntime, p.Payloads, flags.Maybe(p.Cluster), p.Agent, p.Host)
	runtime := flags.Do2(g, "runtime.running", n.runRuntime, p.Payloads, p.Cluster, p.Agent, ownRuntime)
	overlay := flags.Do1(g, "overlay.running", n.runOverlay, enrolled, p.Agent,
		flags.Gate(n.hasNetwork, p.Host))
	partners := flags.Do1(g, "partners.reachable", n.provePartners, enrolled, overlay)
	cni := flags.Do1(g, "cni.available", n.provePods, enrolled, partners)
	images := flags.Do(g, "images.loaded", n.awaitImages, runtime, enrolled)
	policy := flags.Do1(g, "policy.enforced", n.enforcePolicy, enrolled, overlay)
	kubelet := flags.Add2(g, started, n.runKubelet, enrolled, p.Cloud, p.Agent,
		flags.Gate(n.HasStarted(Kubelet), p.Fits, p.Host, p.Master, p.Network, cni, images, policy))
	connected := flags.Do1(g, "cni.connected", n.awaitCNI, kubelet)
	ready := flags.Do1(g, "node.ready", n.awaitReady, kubelet, connected)
	flags.Do(g, "images.imported", n.importImages, runtime, p.Agent)
	flags.Do1(g, "overlay.moved", n.proveMove, enrolled, overlay)
	return Joined{Enrolled: enrolled, Started: kubelet, Ready: ready, Vital: []flags.Any{runtime, overlay, images, cni, kubelet, ready}}
}

// HasStarted returns the test of a gate that holds back one of the unit's programs.
func (n Node) HasStarted(program string) func() bool {
	return func() bool { return n.Services.Started(program) }
}
