// Package node holds the steps that make a machine a Kubernetes node, behind
// the gate. Masters and workers share them.
package node

import (
	"context"
	"maps"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/pki"
	"leadline/lib/charm/unit"
	"leadline/lib/interfaces/cloudrel"
	"leadline/lib/interfaces/control"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/machine/host"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
	"leadline/lib/node/containerd"
	"leadline/lib/node/enrol"
)

// The node's programs.
const (
	Containerd = unit.Runtime
	Proxy      = "kube-proxy"
	Kubelet    = "kubelet"
)

// identity names the node's key, certificate and kubeconfig.
const identity = "node"

// Node is one node during one hook. The charm's own steps fill in the exported fields.
type Node struct {
	*unit.Unit
	Settings    Settings
	Cluster     control.Cluster
	Credentials control.Credentials
	// Servers are the masters, and Relation is where to complain about them.
	Servers  []juju.From[control.Server]
	Relation juju.Relation
	// MembersUnknown is set if some of the cluster's other units could not be read.
	MembersUnknown bool
	Cloud          cloudrel.Link
	// Signed is the leading master's own certificate, which it need not fetch.
	Signed pki.PEM

	// Member is set by Identify, with Others, the machine's other addresses.
	Member control.Registration
	Others []netip.Addr

	// Starting is set in the hook that first starts kubelet, which waits a little for what follows from that.
	Starting bool

	apiReachable bool
}

func (n *Node) machine() host.Machine { return host.Machine{Root: n.Root} }

func (n *Node) tls() pki.Files {
	return pki.Files{CA: n.Paths.Cert("ca"), Cert: n.Paths.Cert(identity), Key: n.Paths.Key(identity)}
}

// Client returns a client with the node's own identity.
func Client(u *unit.Unit) (*kube.Client, error) {
	return kube.Open(kube.KubeconfigFile(u.Paths, identity), kube.Timeout, u.Transport)
}

// Name returns the node's name: that in its certificate, or until it has one, the machine's.
func Name(u *unit.Unit) (string, error) {
	pem, err := pki.Read(u.Paths.Cert(identity))
	if err != nil {
		return "", err
	}
	if cert, err := pem.Certificate(); err == nil {
		return strings.TrimPrefix(cert.Subject.CommonName, enrol.UserPrefix), nil
	}
	hostname, err := os.ReadFile(u.Paths.Host("/proc/sys/kernel/hostname"))
	if err != nil {
		return "", err
	}
	return host.NodeName(strings.TrimSpace(string(hostname)))
}

// Identify is the step that works out what this node asks the master for.
func (n *Node) Identify(ctx context.Context) error {
	name, err := Name(n.Unit)
	if err != nil {
		return err
	}
	binding, err := n.Bind(ctx, control.Endpoint)
	if err != nil {
		return err
	}
	overlay, err := n.Bind(ctx, "overlay")
	if err != nil {
		return err
	}
	request, err := pki.EnsureRequest(n.Paths.Key(identity))
	if err != nil {
		return err
	}
	labels := map[string]string{"juju-application": n.Unit.Unit.Application()}
	if n.Zone != "" {
		labels[corev1.LabelTopologyZone] = n.Zone
	}
	maps.Copy(labels, n.Settings.labels)
	n.Others = binding.Others
	n.Member = control.Registration{
		Node: name, Addr: binding.Addr, Overlay: overlay.Addr, Request: request,
		Labels: labels, Taints: n.taints(), Version: n.Payload.Versions["kubernetes"], ReadsDirectory: true,
	}
	for _, image := range n.Payload.Images {
		n.Member.Images = append(n.Member.Images, path.Base(image.Ref))
	}
	return nil
}

// HostPlan returns what any node checks and keeps up on its machine. The
// cluster's part is left to CheckHost while the cluster is unknown.
func (n *Node) HostPlan() agentapi.HostPlan {
	const kubeletHealth, proxyMetrics, proxyHealth = 10248, 10249, 10256
	d := agentapi.HostPlan{
		Ports:      []uint16{kube.KubeletPort, kubeletHealth, proxyMetrics, proxyHealth, netip.MustParseAddrPort(agentapi.Balancer).Port()},
		Disks:      []string{n.Paths.Host(containerd.Root), n.Paths.Host(kubeletRoot)},
		Rivals:     []string{Containerd, Kubelet, Proxy, "k3s", "rke2", "kubelite"},
		Kubernetes: n.Member.Version,
		Sysctls:    n.Settings.sysctls,
		ClampPorts: []uint16{kube.APIPort, kube.KubeletPort},
		Inbound:    []probe.Port{probe.TCP(kube.KubeletPort)},
	}
	if cluster := n.Cluster; cluster.VXLANPort != 0 {
		d.Ranges = []agentapi.Range{{Option: "pod-cidr", Prefix: cluster.PodRange}, {Option: "service-cidr", Prefix: cluster.ServiceRange}}
		d.VXLANPort, d.MTU = cluster.VXLANPort, cluster.MTU
		d.Inbound = append(d.Inbound, probe.UDP(cluster.VXLANPort))
	}
	for _, server := range n.Servers {
		d.Members = append(d.Members, server.Value.Addr)
	}
	slices.SortFunc(d.Members, netip.Addr.Compare)
	return d
}

// Started returns a flags.Flag.Started for one of the unit's programs.
func (n *Node) Started(program string) func() bool {
	return func() bool { return n.Services.Started(program) }
}

// OverlayStarted is the flags.Flag.Started of RunOverlay.
func (n *Node) OverlayStarted() bool { return podnet.Configured(n.Paths) }
