// Package agentapi is what hooks and the agent say to each other. Hooks keep a Plan
// on disk, which the agent carries out between hooks and across reboots, and
// read its Report. Each hook leaves a Verdict that says when to wake the charm.
package agentapi

import (
	"net/netip"
	"time"

	"leadline/lib/base/flags"
	"leadline/lib/base/layout"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/juju"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
)

// Job is what the agent's program is started for.
type Job string

// Flag returns the argument that selects the job.
func (j Job) Flag() string { return "--job=" + string(j) }

const (
	// Serve carries out the Plan.
	Serve Job = "serve"
	// Fetch carries out the FetchPlan, and ends when there is nothing more to fetch.
	Fetch Job = "fetch"
)

// Plan is what the agent is to do. Each field belongs to one flag, and stays as it is in a
// hook where that flag's step does not run.
type Plan struct {
	Unit juju.UnitName `json:"unit"`
	Host HostPlan      `json:"host,omitzero"`
	// StandIns are ports to listen on until their program starts.
	StandIns []StandIn `json:"stand-ins,omitempty"`
	// Paths are the servers to probe, by the name of their group.
	Paths   map[string][]probe.Target `json:"paths,omitempty"`
	Images  []Image                   `json:"images,omitempty"`
	Node    NodePlan                  `json:"node,omitzero"`
	Policy  Policy                    `json:"policy,omitzero"`
	Metrics Metrics                   `json:"metrics,omitzero"`
	Pods    PodPlan                   `json:"pods,omitzero"`
	Cluster ClusterPlan               `json:"cluster,omitzero"`
	Archive Archive                   `json:"archive,omitzero"`
	Address AddressPlan               `json:"address,omitzero"`
	Pool    PoolPlan                  `json:"pool,omitzero"`
	Etcd    EtcdPlan                  `json:"etcd,omitzero"`
	// Forwarders are asked by the leading master's agent alone.
	Forwarders []Forwarders `json:"forwarders,omitempty"`
}

// Image is one to keep in containerd.
type Image struct {
	Ref  string `json:"ref"`
	File string `json:"file"`
	// SHA256 is that of the file.
	SHA256 string `json:"sha256"`
}

// MetricsPath is where the agent serves its own metrics.
const MetricsPath = "/metrics"

// Metrics is where to serve metrics without TLS, and whose to pass on.
type Metrics struct {
	Address string          `json:"address"`
	Sources []MetricsSource `json:"sources,omitempty"`
}

// MetricsSource is a program's metrics, with the credentials that open them.
type MetricsSource struct {
	Name string    `json:"name"`
	URL  string    `json:"url"`
	TLS  pki.Files `json:"tls"`
}

// Path returns where the agent passes them on.
func (s MetricsSource) Path() string { return MetricsPath + "/" + s.Name }

// Policy is what the agent needs to look for network policies, and to enforce them.
type Policy struct {
	Enforce      bool         `json:"enforce,omitempty"`
	Node         string       `json:"node"`
	Kubeconfig   string       `json:"kubeconfig"`
	ServiceRange netip.Prefix `json:"service-range"`
	// ServiceRange6 is set in a dual-stack cluster, as is each field whose name ends in 6.
	ServiceRange6 netip.Prefix `json:"service-range6,omitzero"`
	// Optional is set if pods may start while policies cannot be enforced.
	Optional bool `json:"optional,omitempty"`
	// NodePorts is as in "30000-32767". An earlier charm's plan has none.
	NodePorts string `json:"node-ports,omitempty"`
}

// APIGroup is the group of Paths over which the agent balances at Balancer.
const APIGroup = "api"

// Balancer is where a node's programs reach the Kubernetes API.
const Balancer = "127.0.0.1:6444"

// EtcdBalancer is where a master's API server reaches etcd.
const EtcdBalancer = "127.0.0.1:6446"

// EtcdPlan is the members over which the agent balances at EtcdBalancer, and the files with which it checks them.
type EtcdPlan struct {
	Members []netip.AddrPort `json:"members"`
	TLS     pki.Files        `json:"tls"`
}

// HostPlan is what to check on the machine, and what to keep in repair.
type HostPlan struct {
	// Ports are TCP ports that no other program may hold.
	Ports []uint16 `json:"ports,omitempty"`
	// Disks are folders that need free space.
	Disks []string `json:"disks,omitempty"`
	// Rivals are programs that must not run from another installation.
	Rivals []string `json:"rivals,omitempty"`
	// Kubernetes is the release that the kernel must suit; empty if this is no node.
	Kubernetes string `json:"kubernetes,omitempty"`
	// OnCgroupV1 is set if its kubelet is told to run on cgroup v1.
	OnCgroupV1 bool `json:"on-cgroup-v1,omitempty"`
	// Ranges must not overlap the machine's networks.
	Ranges []Range `json:"ranges,omitempty"`
	// VXLANPort is set on a node that runs VXLAN.
	VXLANPort uint16            `json:"vxlan-port,omitempty"`
	Sysctls   map[string]string `json:"sysctls,omitempty"`
	// MTU, if set, is the largest packet that connections to ClampPorts may use.
	MTU        int      `json:"mtu,omitempty"`
	ClampPorts []uint16 `json:"clamp-ports,omitempty"`

	// Inbound are the ports that Members must reach. On a node every other node is a member too.
	Inbound []probe.Port `json:"inbound,omitempty"`
	Members []netip.Addr `json:"members,omitempty"`
	// NodePorts, on a node, are its first and its last.
	NodePorts [2]uint16 `json:"node-ports,omitzero"`
	// OpenFirewall is whether the operator asked to have them opened.
	OpenFirewall bool `json:"open-firewall,omitempty"`
}

// Range is an address range with the option that sets it.
type Range struct {
	Option string       `json:"option"`
	Prefix netip.Prefix `json:"prefix"`
}

// StandIn is a TCP port that the agent answers on, with TLS if given a certificate.
type StandIn struct {
	Port uint16    `json:"port"`
	TLS  pki.Files `json:"tls,omitzero"`
}

// NodePlan is what the agent needs to run the overlay and to prove it.
type NodePlan struct {
	Name       string       `json:"name"`
	Kubeconfig string       `json:"kubeconfig"`
	TLS        pki.Files    `json:"tls"`
	Address    netip.Addr   `json:"address"`
	Overlay    netip.Addr   `json:"overlay"`
	PodRange   netip.Prefix `json:"pod-range"`
	// APIService is the address of the `kubernetes` Service.
	APIService netip.Addr `json:"api-service"`
	VXLANPort  uint16     `json:"vxlan-port"`
	MTU        int        `json:"mtu,omitempty"`
	ProbeKey   string     `json:"probe-key"`

	Tunnels   podnet.Tunnels `json:"tunnels,omitzero"`
	Overlay6  netip.Addr     `json:"overlay6,omitzero"`
	PodRange6 netip.Prefix   `json:"pod-range6,omitzero"`
	// EchoService6 is the address of the Service that leads to the masters' responders.
	EchoService6 netip.Addr `json:"echo-service6,omitzero"`
	// OwnCNI is set if the operator's CNI takes the place of the overlay. It needs CNIPorts.
	OwnCNI   bool         `json:"own-cni,omitempty"`
	CNIPorts []probe.Port `json:"cni-ports,omitempty"`
}

// Network returns the settings of the built-in pod network.
func (p NodePlan) Network(paths layout.Paths) podnet.Config {
	return podnet.Config{
		Paths: paths, Node: p.Name, Kubeconfig: p.Kubeconfig, Addr: p.Overlay, Addr6: p.Overlay6,
		PodRange: p.PodRange, PodRange6: p.PodRange6, VXLANPort: p.VXLANPort, Tunnels: p.Tunnels, MTU: p.MTU,
	}
}

// Verdict is the outcome of the last hook.
type Verdict struct {
	Flags   flags.Report `json:"flags"`
	Status  juju.Status  `json:"status"`
	Version string       `json:"version,omitempty"`
	// Cause is why the unit is not active, and Since is when that last changed.
	Cause *reason.Reason `json:"cause,omitempty"`
	Since time.Time      `json:"since,omitzero"`
	// Retry asks to be woken soon, and less often the longer nothing changes.
	Retry bool `json:"retry,omitempty"`
	// WakeAt asks to be woken then.
	WakeAt time.Time `json:"wake-at,omitzero"`
}

// WakeEvent is the name of the hook that the agent runs.
const WakeEvent = "leadline-wake"

// WakeCommand returns the command line that runs it.
func WakeCommand(unit juju.UnitName) []string {
	return []string{"juju-exec", string(unit), "JUJU_DISPATCH_PATH=hooks/" + WakeEvent + " ./dispatch"}
}
