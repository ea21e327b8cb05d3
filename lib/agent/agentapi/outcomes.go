package agentapi

import (
	"net/netip"

	"leadline/lib/base/reason"
)

// PodPlan is what the agent needs to try real pods on its node.
type PodPlan struct {
	Node       string `json:"node"`
	Kubeconfig string `json:"kubeconfig"`
	// Image is that of the probe pods, and KubeletConfig the file that kubelet runs with.
	Image         string       `json:"image"`
	KubeletConfig string       `json:"kubelet-config"`
	PodRange      netip.Prefix `json:"pod-range"`
	APIService    netip.Addr   `json:"api-service"`
	DNSService    netip.Addr   `json:"dns-service"`
	Domain        string       `json:"domain"`
	// Ignored are the causes for which the node does not count as broken.
	Ignored []reason.Code `json:"ignored,omitempty"`
}

// NodeOutcomes is whether users' pods work on this node.
type NodeOutcomes struct {
	Pods Check `json:"pods,omitzero"`
	// Cordoned is set, and Taints lists those that keep pods off, as "key=value:Effect", if someone has closed the Node.
	Cordoned bool     `json:"cordoned,omitempty"`
	Taints   []string `json:"taints,omitempty"`
}

// ClusterPlan is what the leading master's agent needs to try the cluster. On any other unit it is zero.
type ClusterPlan struct {
	Image      string     `json:"image"`
	DNSService netip.Addr `json:"dns-service"`
	Domain     string     `json:"domain"`
}

// ClusterOutcomes is whether the cluster does what users ask of it.
type ClusterOutcomes struct {
	Work Check `json:"work,omitzero"`
	// Objects changes when one of the charm's objects in the API is deleted, or one of its workloads stops serving.
	Objects string `json:"objects,omitempty"`
}
