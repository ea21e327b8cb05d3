// Package overlay runs the pod network on one node: flannel's VXLAN back end,
// with the Kubernetes API as its store, and the CNI configuration that uses it.
package overlay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"

	"github.com/flannel-io/flannel/pkg/backend"
	"github.com/flannel-io/flannel/pkg/backend/vxlan"
	flannelkube "github.com/flannel-io/flannel/pkg/subnet/kube"
	"github.com/vishvananda/netlink"

	"leadline/lib/disk"
	"leadline/lib/duty"
	"leadline/lib/host"
	"leadline/lib/layout"
	"leadline/lib/podnet"
)

// AnnotationPrefix begins the annotations in which flannel keeps a node's lease.
const AnnotationPrefix = "flannel.alpha.coreos.com"

// Overlay is one node's end of the pod network.
type Overlay struct {
	Node  duty.Node
	Paths layout.Paths
	// Subnet is the node's share of the pod range.
	Subnet netip.Prefix
}

// Start brings up the overlay, which then follows the other nodes until ctx
// ends. The device and its routes stay after that, so pods notice no restart.
func (o Overlay) Start(ctx context.Context) error {
	device, mtu, err := o.underlay()
	if err != nil {
		return err
	}
	if err := (host.Machine{Root: o.Paths.Root}).CheckVXLANPort(o.Node.VXLANPort, podnet.Device); err != nil {
		return err
	}
	network, err := o.register(ctx, device, mtu)
	if err != nil {
		return fmt.Errorf("cannot start flannel: %w", err)
	}
	go network.Run(ctx)

	// flannel and the bridge plugin set the MTU only on a device that they create.
	for _, name := range []string{podnet.Device, podnet.Bridge} {
		if link, err := netlink.LinkByName(name); err == nil && link.Attrs().MTU != network.MTU() {
			if err := netlink.LinkSetMTU(link, network.MTU()); err != nil {
				return fmt.Errorf("cannot set the MTU of %s: %w", name, err)
			}
		}
	}
	return podnet.Configure(o.Paths, o.Node.PodRange, o.Subnet, network.MTU())
}

// underlay returns the interface that carries the tunnels, and the largest packet to send on it.
func (o Overlay) underlay() (*net.Interface, int, error) {
	device, err := host.InterfaceOf(o.Node.Overlay)
	if err != nil {
		return nil, 0, err
	}
	if o.Node.MTU > 0 {
		return device, min(device.MTU, o.Node.MTU), nil
	}
	return device, device.MTU, nil
}

type flannelConfig struct {
	Network netip.Prefix
	Backend flannelBackend
}

type flannelBackend struct {
	Type string
	Port uint16
	MTU  int
}

func (o Overlay) register(ctx context.Context, device *net.Interface, mtu int) (backend.Network, error) {
	// flannel takes its settings only from a file and its node's name only from the environment.
	file := o.Paths.Config("flannel.json")
	data, err := json.Marshal(flannelConfig{o.Node.PodRange, flannelBackend{Type: "vxlan", Port: o.Node.VXLANPort, MTU: mtu}})
	if err := errors.Join(err, disk.Write(file, data, disk.Private), os.Setenv("NODE_NAME", o.Node.Name)); err != nil {
		return nil, err
	}
	manager, err := flannelkube.NewSubnetManager(ctx, "", o.Node.Kubeconfig, AnnotationPrefix, file, false)
	if err != nil {
		return nil, err
	}
	config, err := manager.GetNetworkConfig(ctx)
	if err != nil {
		return nil, err
	}
	addr := net.IP(o.Node.Overlay.AsSlice())
	tunnels, err := vxlan.New(manager, &backend.ExternalInterface{Iface: device, IfaceName: device.Name, IfaceAddr: addr, ExtAddr: addr})
	if err != nil {
		return nil, err
	}
	return tunnels.RegisterNetwork(ctx, new(sync.WaitGroup), config)
}
