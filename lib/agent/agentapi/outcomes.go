package agentapi

import (
	"net/netip"

	"leadline/lib/base/layout"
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
	PodRange6     netip.Prefix `json:"pod-range6,omitzero"`
	DNSService6   netip.Addr   `json:"dns-service6,omitzero"`
	// OwnCNI is set if the operator's CNI connects the pods, and NoProxy if the node runs no kube-proxy.
	OwnCNI  bool `json:"own-cni,omitempty"`
	NoProxy bool `json:"no-proxy,omitempty"`
	// Ignored are the causes for which the node does not count as broken.
	Ignored []reason.Code `json:"ignored,omitempty"`
}

// NodeOutcomes is whether users' pods work on this node.
type NodeOutcomes struct {
	Pods Check `json:"pods,omitzero"`
	// CNI is whether the operator's own is installed and has connected a pod.
	CNI Check `json:"cni,omitzero"`
	// Cordoned is set, and Taints lists those that keep pods off, as "key=value:Effect", if someone has closed the Node.
	Cordoned bool     `json:"cordoned,omitempty"`
	Taints   []string `json:"taints,omitempty"`
}

// ClusterPlan is what the leading master's agent needs to try the cluster. On any other unit it is zero.
type ClusterPlan struct {
	Image      string     `json:"image"`
	DNSService netip.Addr `json:"dns-service"`
	Domain     string     `json:"domain"`
	// Echoes6 is set if there is a Service to lead to the masters' responders.
	Echoes6 bool `json:"echoes6,omitempty"`
}

// ClusterOutcomes is whether the cluster does what users ask of it.
type ClusterOutcomes struct {
	Work Check `json:"work,omitzero"`
	// Objects changes when one of the charm's objects in the API is deleted, or one of its workloads stops serving.
	Objects string `json:"objects,omitempty"`
}

// ConnectedMark returns the file that is there once the operator's CNI has connected a pod on this node.
func ConnectedMark(paths layout.Paths) string { return paths.State("cni-connected") }
