// Package node holds the steps that make a machine a Kubernetes node, behind
// the gate. Masters and workers share them.
package node

import (
	"context"
	"maps"
	"net/netip"
	"os"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/charm/unit"
	"leadline/lib/interfaces/control"
	"leadline/lib/kube"
	"leadline/lib/machine/host"
	"leadline/lib/node/enrol"
	"leadline/lib/release/payload"
)

// The node's programs.
const (
	Containerd = unit.Runtime
	Proxy      = "kube-proxy"
	Kubelet    = "kubelet"
)

// identity names the node's key, certificate and kubeconfig.
const identity = "node"

// Node is a master's or a worker's unit. It keeps nothing: each step takes what earlier ones have made.
type Node struct{ *unit.Unit }

// Self is what a node knows of itself.
type Self struct {
	Name string
	// Addr is where its programs listen, Overlay where its pods' traffic leaves, and Others are the machine's other addresses.
	Addr, Overlay netip.Addr
	Others        []netip.Addr
	// Addr6 and Overlay6 are the IPv6 addresses beside the first two, if there are any.
	Addr6, Overlay6 netip.Addr
	Payload         *payload.Payload
	Settings        Settings

	request pki.PEM
}

// Version returns its Kubernetes release.
func (s Self) Version() string { return s.Payload.Versions["kubernetes"] }

// Cluster is what a node knows of its cluster.
type Cluster struct {
	control.Cluster
	Credentials control.Credentials
	Masters     Masters
}

func (n Node) machine() host.Machine { return host.Machine{Root: n.Root} }

func (n Node) tls() pki.Files {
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

// Identify is the step that works out the node's name, addresses and key.
func (n Node) Identify(ctx context.Context, payloads unit.Payloads, settings Settings) (Self, error) {
	name, err := Name(n.Unit)
	if err != nil {
		return Self{}, err
	}
	binding, err := n.Bind(ctx, control.Endpoint)
	if err != nil {
		return Self{}, err
	}
	overlay, err := n.Bind(ctx, "overlay")
	if err != nil {
		return Self{}, err
	}
	request, err := pki.EnsureRequest(n.Paths.Key(identity))
	if err != nil {
		return Self{}, err
	}
	return Self{
		Name: name, Addr: binding.Addr, Overlay: overlay.Addr, Others: binding.Others, Addr6: host.IPv6Beside(binding.Addr), Overlay6: host.IPv6Beside(overlay.Addr),
		Payload: payloads.Active, Settings: settings, request: request,
	}, nil
}

// Registration returns what the node asks the leading master for.
func (n Node) Registration(ctx context.Context, self Self, volumes *control.Volumes, cause *reason.Reason) control.Registration {
	r := control.Registration{
		Node: self.Name, Addr: self.Addr, Overlay: self.Overlay, Request: self.request, Home: n.home(),
		Labels: map[string]string{"juju-application": n.Unit.Unit.Application()}, Taints: n.Taints(self),
		Version: self.Version(), ReadsDirectory: true, Volumes: volumes, Cause: cause, Since: n.Since(cause),
		AliasesDNS: true, NameServers: n.NameServers(), Rotates: true, Step: n.stepReached(),
		Addr6: self.Addr6, Connected: disk.Exists(agentapi.ConnectedMark(n.Paths)),
	}
	r.Tunnels, r.Moved = n.Tunnels(ctx)
	if n.Zone != "" {
		r.Labels[corev1.LabelTopologyZone] = n.Zone
	}
	maps.Copy(r.Labels, self.Settings.labels)
	for _, image := range self.Payload.Images {
		r.Images = append(r.Images, path.Base(image.Ref))
	}
	return r
}
