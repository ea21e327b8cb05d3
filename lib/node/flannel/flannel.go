// Package flannel is the default tunnel: flannel's VXLAN back end, with the Kubernetes API as its store.
package flannel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/flannel-io/flannel/pkg/backend"
	"github.com/flannel-io/flannel/pkg/backend/vxlan"
	"github.com/flannel-io/flannel/pkg/subnet"
	flannelkube "github.com/flannel-io/flannel/pkg/subnet/kube"

	"leadline/lib/base/disk"
	"leadline/lib/base/family"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/machine/host"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
)

const (
	vni = 1
	// wrapping is what VXLAN adds to each packet, without the outer IP header.
	wrapping = 30
	// annotationPrefix begins the annotations in which flannel keeps a node's lease.
	annotationPrefix = "flannel.alpha.coreos.com"
)

// Tunnel implements podnet.Tunnel. Each family of pods' packets travels in the same family between nodes.
type Tunnel struct{}

func device(f family.Family) string { return family.Pick(f, "flannel.1", "flannel-v6.1") }

// Leases implements podnet.Tunnel.
func (Tunnel) Leases(annotations map[string]string) (leases podnet.Leases) {
	get := func(name string) string { return annotations[annotationPrefix+"/"+name] }
	for f, names := range [...]struct{ addr, data string }{{"public-ip", "backend-data"}, {"public-ipv6", "backend-v6-data"}} {
		lease := &leases[f]
		lease.Overridden = get(names.addr+"-overwrite") != ""
		if addr, err := netip.ParseAddr(get(names.addr)); err == nil && family.Of(addr) == family.Family(f) {
			lease.Addr = addr
		}
		var data struct {
			VNI     int
			VtepMAC string
		}
		if json.Unmarshal([]byte(get(names.data)), &data) == nil && data.VNI == vni && get("backend-type") == "vxlan" && get("kube-subnet-manager") == "true" {
			if mac, err := net.ParseMAC(data.VtepMAC); err == nil {
				lease.ID = mac.String()
			}
		}
	}
	return leases
}

// Annotations implements podnet.Tunnel.
func (Tunnel) Annotations() (keys []string) {
	for _, name := range []string{"public-ip", "public-ipv6", "backend-data", "backend-v6-data", "backend-type", "kube-subnet-manager"} {
		keys = append(keys, annotationPrefix+"/"+name)
	}
	return keys
}

// Lane implements podnet.Tunnel.
func (Tunnel) Lane(c podnet.Config, f family.Family) podnet.Lane {
	return podnet.Lane{
		Tunnel: podnet.VXLAN, Family: f, Device: device(f), Addr: family.Pick(f, c.Addr, c.Addr6), Port: probe.UDP(c.VXLANPort), Overhead: wrapping + f.Header(),
	}
}

// CheckPort names whatever else holds VXLAN's port on this machine.
func CheckPort(paths layout.Paths, port uint16) error {
	return host.Machine{Root: paths.Root}.CheckVXLANPort(port, device(family.IPv4), device(family.IPv6))
}

// Claim implements podnet.Tunnel. The main routing table is all that flannel needs.
func (Tunnel) Claim(podnet.Config) error { return nil }

// Start implements podnet.Tunnel.
func (Tunnel) Start(ctx context.Context, c podnet.Config, nodes podnet.Nodes) (podnet.Subnets, error) {
	carrier, mtu, err := underlay(c)
	if err == nil {
		err = CheckPort(c.Paths, c.VXLANPort)
	}
	if err != nil {
		return podnet.Subnets{}, err
	}
	manager, err := openManager(ctx, c, mtu)
	if err != nil {
		return podnet.Subnets{}, fmt.Errorf("cannot start flannel: %w", err)
	}
	own := nodes.AwaitSubnets(ctx)
	// flannel may ask an API server that hears of the subnets a moment later.
	var network backend.Network
	loop.NewBudget(time.Second).Until(ctx, func() bool {
		network, err = register(ctx, store{manager, c.Families(), nodes}, carrier, c)
		return err == nil
	})
	if err != nil {
		return own, fmt.Errorf("cannot start flannel: %w", err)
	}
	go network.Run(ctx)
	for _, f := range c.Families() {
		err = errors.Join(err, podnet.SetMTU(device(f), mtu))
	}
	return own, err
}

// Remove implements podnet.Tunnel.
func (Tunnel) Remove(layout.Paths) error {
	return podnet.RemoveDevices(device(family.IPv4), device(family.IPv6))
}

// underlay returns the interface that carries the tunnels, and the MTU of their devices.
func underlay(c podnet.Config) (*net.Interface, int, error) {
	carrier, mtu, err := c.Underlay()
	return carrier, mtu - wrapping - slices.Max(c.Families()).Header(), err
}

type flannelConfig struct {
	Network     netip.Prefix
	IPv6Network netip.Prefix `json:",omitzero"`
	EnableIPv6  bool         `json:",omitempty"`
	Backend     flannelBackend
}

type flannelBackend struct {
	Type string
	Port uint16
	MTU  int
}

func openManager(ctx context.Context, c podnet.Config, mtu int) (subnet.Manager, error) {
	// flannel takes its settings only from a file and its node's name only from the environment.
	file := c.Paths.Config("flannel.json")
	// It takes off what IPv4 needs, in either family. The type decides only whether its manager keeps a copy of every Node, and with "alloc" it keeps none.
	settings := flannelBackend{Type: "alloc", Port: c.VXLANPort, MTU: mtu + wrapping + family.IPv4.Header()}
	data, err := json.Marshal(flannelConfig{c.PodRange, c.PodRange6, c.PodRange6.IsValid(), settings})
	if err := errors.Join(err, disk.Write(file, data, disk.Private), os.Setenv("NODE_NAME", c.Node)); err != nil {
		return nil, err
	}
	return flannelkube.NewSubnetManager(ctx, "", c.Kubeconfig, annotationPrefix, file, false)
}

func register(ctx context.Context, store subnet.Manager, carrier *net.Interface, c podnet.Config) (_ backend.Network, err error) {
	// flannel writes to the map of its Node's annotations, which is nil if someone has removed them all.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its Node may have no annotations: %v", cause)
		}
	}()
	config, err := store.GetNetworkConfig(ctx)
	if err != nil {
		return nil, err
	}
	four, six := c.Addr.AsSlice(), c.Addr6.AsSlice()
	tunnels, err := vxlan.New(store, &backend.ExternalInterface{Iface: carrier, IfaceName: carrier.Name, IfaceAddr: four, ExtAddr: four, IfaceV6Addr: six, ExtV6Addr: six})
	if err != nil {
		return nil, err
	}
	return tunnels.RegisterNetwork(ctx, new(sync.WaitGroup), config)
}
