// Package control is the leadline-control interface between masters and workers.
//
// A change in the masters' data wakes every worker, so nothing there is about
// one worker. What the leading master answers to a worker goes through the API.
package control

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"leadline/lib/base/options"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/juju"
)

// Endpoint is the name of both ends.
const Endpoint = "kube-control"

const (
	// ClusterKey is in the masters' application data.
	ClusterKey juju.Key[Cluster] = "cluster"
	// ServerKey is in each master's data, here and among its peers.
	ServerKey juju.Key[Server] = "server"
	// RegistrationKey is in each worker's data, and in each master's among its peers.
	RegistrationKey juju.Key[Registration] = "member"
)

// Identity is what a cluster is given at its birth and keeps for life.
type Identity struct {
	Name         string       `json:"name"`
	PodRange     netip.Prefix `json:"pod-range"`
	NodeMask     int          `json:"node-mask"`
	ServiceRange netip.Prefix `json:"service-range"`
	Domain       string       `json:"domain"`
}

// APIService returns the address of the `kubernetes` Service.
func (id Identity) APIService() netip.Addr { return id.serviceAddress(1) }

// DNSService returns the address of the cluster's DNS Service.
func (id Identity) DNSService() netip.Addr { return id.serviceAddress(10) }

func (id Identity) serviceAddress(n int) netip.Addr {
	addr := id.ServiceRange.Addr()
	for range n {
		addr = addr.Next()
	}
	return addr
}

// Cluster is what every node must agree on.
type Cluster struct {
	Identity
	// CA holds those that count, and first the one that signs.
	CA        pki.PEM `json:"ca"`
	VXLANPort uint16  `json:"vxlan-port"`
	// MTU is the largest packet between nodes, or 0 to go by each one's interface.
	MTU int `json:"mtu,omitempty"`
	// NetworkPolicy is whether nodes enforce it.
	NetworkPolicy bool `json:"network-policy,omitempty"`
	// NodePorts is zero for Kubernetes' own range.
	NodePorts Ports `json:"node-ports,omitzero"`
	// APIAddress is the masters' virtual address, if they have one.
	APIAddress netip.Addr `json:"api-address,omitzero"`
	// Pool is whether nodes answer for the addresses of LoadBalancer Services, and Ingress whether they run the ingress.
	Pool    bool `json:"pool,omitempty"`
	Ingress bool `json:"ingress,omitempty"`
	// Epoch counts the times that all certificates were rotated.
	Epoch int `json:"epoch,omitempty"`
	// Step counts the phases of all rotations. While Rolling, a node takes it only in its turn.
	Step    int  `json:"step,omitempty"`
	Rolling bool `json:"rolling,omitempty"`
	// Bridge is the word of the CA before for the one that signs.
	Bridge pki.PEM `json:"bridge,omitempty"`
	// Secret holds the Credentials.
	Secret juju.SecretID `json:"secret,omitempty"`
}

// Ports is an inclusive range.
type Ports struct {
	First uint16 `json:"first"`
	Last  uint16 `json:"last"`
}

func (p Ports) String() string { return fmt.Sprintf("%d-%d", p.First, p.Last) }

// NodePortRange returns the ports of NodePort Services.
func (c Cluster) NodePortRange() Ports { return cmp.Or(c.NodePorts, Ports{First: 30000, Last: 32767}) }

// Validate implements the check that stored.Decode runs.
func (c Cluster) Validate() error {
	if !c.PodRange.Addr().Is4() || !c.ServiceRange.Addr().Is4() || c.VXLANPort == 0 {
		return errors.New("no IPv4 ranges, or no overlay port")
	}
	_, err := c.CA.Certificate()
	return err
}

// Credentials are what all nodes share.
type Credentials struct {
	// Token can read the nodes' certificates, and do nothing else.
	Token string `json:"token"`
	// ProbeKey signs echo packets.
	ProbeKey string `json:"probe-key"`
}

// Server is a master's API server.
type Server struct {
	Addr netip.Addr `json:"address"`
	// Others are the machine's other addresses.
	Others []netip.Addr `json:"others,omitempty"`
	// Listening is whether the API server runs, ready or not.
	Listening bool `json:"listening,omitempty"`
	// Paused is set while the operator may take the machine down.
	Paused bool `json:"paused,omitempty"`
	// Cause is why it is not ready.
	Cause *reason.Reason `json:"cause,omitempty"`
}

// Validate implements the check that stored.Decode runs.
func (s Server) Validate() error {
	if s.Listening && !s.Addr.Is4() {
		return errors.New("no IPv4 address")
	}
	return nil
}

// Registration is a unit's wish to be a node, with how it is doing.
type Registration struct {
	Node    string            `json:"node"`
	Addr    netip.Addr        `json:"address"`
	Overlay netip.Addr        `json:"overlay"`
	Request pki.PEM           `json:"request"`
	Labels  map[string]string `json:"labels,omitempty"`
	Taints  []options.Taint   `json:"taints,omitempty"`
	// Version is the Kubernetes release that its kubelet runs, or will.
	Version string `json:"version"`
	// Images are those in its payload, as NAME:TAG.
	Images []string `json:"images,omitempty"`
	// ReadsDirectory is whether it enforces NetworkPolicy without the right to list all pods.
	ReadsDirectory bool `json:"reads-directory,omitempty"`
	// AliasesDNS is whether a NetworkPolicy that names the DNS pods' old port admits them on 53 there.
	AliasesDNS bool `json:"aliases-dns,omitempty"`
	// NameServers is a digest of those that its kubelet gives to pods, if it has any.
	NameServers string `json:"name-servers,omitempty"`
	// Rotates is whether its charm takes part in rotations.
	Rotates bool `json:"rotates,omitempty"`
	// Step is the one that the node has taken, and nil while it has no certificate. PlaneStep is that of a master's control plane.
	Step      *int `json:"step,omitempty"`
	PlaneStep int  `json:"plane-step,omitempty"`
	// Volumes is nil while the unit cannot tell which local volumes it holds.
	Volumes *Volumes `json:"volumes,omitempty"`
	// Cause is why the unit is not active, and Since is when that last changed. An older charm gives no time.
	Cause *reason.Reason `json:"cause,omitempty"`
	Since time.Time      `json:"since,omitzero"`
}

// HasOtherBuild reports whether the node has an image under another tag.
func (m Registration) HasOtherBuild(ref string) bool {
	ref = path.Base(ref)
	name, _, _ := strings.Cut(ref, ":")
	return slices.ContainsFunc(m.Images, func(own string) bool { return own != ref && strings.HasPrefix(own, name+":") })
}

// Validate implements the check that stored.Decode runs.
func (m Registration) Validate() error {
	if len(validation.IsDNS1123Subdomain(m.Node)) > 0 {
		return fmt.Errorf("%q is no node name", m.Node)
	}
	if !m.Addr.Is4() || !m.Overlay.Is4() {
		return errors.New("no IPv4 address")
	}
	_, err := m.Request.Request()
	return err
}
