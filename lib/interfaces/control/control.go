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
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"leadline/lib/base/family"
	"leadline/lib/base/options"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/juju"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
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
	// PodRange6 and ServiceRange6 are set in a dual-stack cluster.
	PodRange6     netip.Prefix `json:"pod-range6,omitzero"`
	ServiceRange6 netip.Prefix `json:"service-range6,omitzero"`
	// OwnCNI is set if the operator's CNI takes the place of the built-in network.
	OwnCNI bool `json:"own-cni,omitempty"`
}

// DualStack reports whether pods and Services have IPv6 too.
func (id Identity) DualStack() bool { return id.PodRange6.IsValid() }

// PodRanges returns those of both families.
func (id Identity) PodRanges() options.Ranges {
	return options.Ranges{IPv4: id.PodRange, IPv6: id.PodRange6}
}

// ServiceRanges returns those of both families.
func (id Identity) ServiceRanges() options.Ranges {
	return options.Ranges{IPv4: id.ServiceRange, IPv6: id.ServiceRange6}
}

// NodeAddresses returns those of a machine's that its Node has.
func (id Identity) NodeAddresses(four, six netip.Addr) []string {
	if !id.DualStack() {
		return family.Texts(four)
	}
	return family.Texts(four, six)
}

// NodeMask6 returns the length of each node's IPv6 subnet. It is 64 where Kubernetes can
// divide the range so, and otherwise leaves room for as many nodes as the IPv4 range has.
func (id Identity) NodeMask6() int {
	const usual, mostSubnetBits = 64, 16
	return min(max(usual, id.PodRange6.Bits()+id.NodeMask-id.PodRange.Bits()), id.PodRange6.Bits()+mostSubnetBits)
}

// APIService returns the address of the `kubernetes` Service.
func (id Identity) APIService() netip.Addr { return nth(id.ServiceRange, 1) }

// DNSService returns the address of the cluster's DNS Service.
func (id Identity) DNSService() netip.Addr { return nth(id.ServiceRange, 10) }

// DNSService6 returns its IPv6 address.
func (id Identity) DNSService6() netip.Addr { return nth(id.ServiceRange6, 10) }

// EchoService6 returns the address of the Service with which the gate tries IPv6. In IPv4 it is the API's.
func (id Identity) EchoService6() netip.Addr { return nth(id.ServiceRange6, 2) }

func nth(of netip.Prefix, n int) netip.Addr {
	if !of.IsValid() {
		return netip.Addr{}
	}
	addr := of.Addr()
	for range n {
		addr = addr.Next()
	}
	return addr
}

// Cluster is what every node must agree on.
type Cluster struct {
	Identity
	// CA holds those that count, and first the one that signs.
	CA pki.PEM `json:"ca"`
	// VXLANPort is 0 under the operator's own CNI, for which a charm that knows of none refuses the cluster.
	VXLANPort uint16         `json:"vxlan-port"`
	Tunnels   podnet.Tunnels `json:"tunnels,omitzero"`
	// CNIPorts are what that CNI needs between nodes, and NoProxy is set if it takes the place of kube-proxy too.
	CNIPorts []probe.Port `json:"cni-ports,omitempty"`
	NoProxy  bool         `json:"no-proxy,omitempty"`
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
	if !c.PodRange.Addr().Is4() || !c.ServiceRange.Addr().Is4() || c.VXLANPort == 0 && !c.OwnCNI {
		return errors.New("no IPv4 ranges, or no overlay port")
	}
	if kinds := []podnet.Kind{"", podnet.VXLAN, podnet.WireGuard}; !slices.Contains(kinds, c.Tunnels.Carrier) || !slices.Contains(kinds, c.Tunnels.Goal) {
		return errors.New("an unknown tunnel")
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

var homeName = regexp.MustCompile(`^[a-z0-9-]+\.[a-z0-9-]+/[0-9]+$`)

// Registration is a unit's wish to be a node, with how it is doing.
type Registration struct {
	Node    string            `json:"node"`
	Addr    netip.Addr        `json:"address"`
	Overlay netip.Addr        `json:"overlay"`
	Request pki.PEM           `json:"request"`
	Labels  map[string]string `json:"labels,omitempty"`
	Taints  []options.Taint   `json:"taints,omitempty"`
	// Home is the unit's own name with its model's, since Juju tells another model neither.
	Home juju.UnitName `json:"home,omitempty"`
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
	// Addr6 is the IPv6 address beside Addr, if the machine has one.
	Addr6 netip.Addr `json:"address6,omitzero"`
	// Tunnels are those that it runs, and Moved is whether it has finished their present phase.
	Tunnels podnet.Tunnels `json:"tunnels,omitzero"`
	Moved   bool           `json:"moved,omitempty"`
	// Connected is whether the operator's own CNI has connected a pod there.
	Connected bool `json:"connected,omitempty"`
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
	if m.Home != "" && !homeName.MatchString(string(m.Home)) {
		return fmt.Errorf("%q is no unit of a model", m.Home)
	}
	_, err := m.Request.Request()
	return err
}
