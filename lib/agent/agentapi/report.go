package agentapi

import (
	"net/netip"
	"time"

	"leadline/lib/base/reason"
	"leadline/lib/machine/probe"
)

// Report is what the agent has found. It wakes the charm whenever this changes.
type Report struct {
	// Host holds every fault of the machine.
	Host []*reason.Reason `json:"host,omitempty"`
	// Paths follow the order of the plan's targets.
	Paths map[string][]probe.Observation `json:"paths,omitempty"`
	// Healthy says which of the unit's programs pass their health check.
	Healthy map[string]bool `json:"healthy,omitempty"`
	// Images is whether containerd has the plan's images.
	Images   Check           `json:"images,omitzero"`
	Node     NodeReport      `json:"node,omitzero"`
	Policy   PolicyReport    `json:"policy,omitzero"`
	Outcomes NodeOutcomes    `json:"outcomes,omitzero"`
	Cluster  ClusterOutcomes `json:"cluster,omitzero"`
	// Archive is whether containerd has the operator's images.
	Archive Check         `json:"archive,omitzero"`
	Address AddressReport `json:"address,omitzero"`
	Pool    PoolReport    `json:"pool,omitzero"`
	// Forwarders is whether they answer, and AddonPods whether the pods of the operator's add-ons start.
	Forwarders Check `json:"forwarders,omitzero"`
	AddonPods  Check `json:"addon-pods,omitzero"`
	// Resolvers changes with the machine's name servers and search list.
	Resolvers string `json:"resolvers,omitempty"`
	// Upkeep is what the agent has found of the unit's own files and programs.
	Upkeep UpkeepReport `json:"upkeep,omitzero"`
}

// News returns the report without what a hook of its own brings anyway.
func (r Report) News() Report {
	r.Node.Verdicts = nil
	return r
}

// PolicyReport is whether the cluster has a NetworkPolicy, and what keeps this node from enforcing it.
type PolicyReport struct {
	// Pending is set until the agent has found out.
	Pending bool   `json:"pending,omitempty"`
	Exists  bool   `json:"exists,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// NodeReport is the state of the pod network and of the Node.
type NodeReport struct {
	// Overlay is whether the pod network runs here.
	Overlay Check `json:"overlay,omitzero"`
	// Partners is whether packets pass between this node and others.
	Partners Check `json:"partners,omitzero"`
	// Pods is whether a pod's network works.
	Pods Check `json:"pods,omitzero"`
	// Move is whether the tunnel to which the cluster moves works here, and Moved whether this node has finished the move's present phase.
	Move  Check `json:"move,omitzero"`
	Moved bool  `json:"moved,omitempty"`
	// Ready is the Node's own Ready condition.
	Ready bool `json:"ready,omitempty"`
	// Order is the Node's order to upgrade, if it has one.
	Order string `json:"order,omitempty"`
	// Step is that of a rotation for which it has had its turn.
	Step string `json:"step,omitempty"`
	// NotReady, on a master, names the units whose kubelet has gone silent or unwell.
	NotReady []string `json:"not-ready,omitempty"`
	// Verdicts, on a master, is what each worker says on its Node, by unit.
	Verdicts map[string]Said `json:"verdicts,omitempty"`
}

// Said is a unit's level, which is empty if it is active, and since when by its own clock.
type Said struct {
	Level reason.Level `json:"level,omitempty"`
	Since time.Time    `json:"since"`
}

// Check is a verdict that may not have been reached yet.
type Check struct {
	Known bool `json:"known,omitempty"`
	// Causes is empty when all is well.
	Causes []*reason.Reason `json:"causes,omitempty"`
}

// Found returns a known check with the causes that are not nil.
func Found(causes ...*reason.Reason) Check {
	check := Check{Known: true}
	for _, cause := range causes {
		if cause != nil {
			check.Causes = append(check.Causes, cause)
		}
	}
	return check
}

// Probe is one row of a survey: what a probe made just now saw.
type Probe struct {
	From string     `json:"from"`
	To   string     `json:"to"`
	Addr netip.Addr `json:"address"`
	// Port is of the form "6443/tcp". For pods' IPv6 packets it is such as "4789/udp, IPv6".
	Port string `json:"port"`
	// Result is the name of a probe.Outcome.
	Result string `json:"result"`
	Detail string `json:"detail,omitempty"`
}
