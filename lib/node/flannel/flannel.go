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
	"time"

	"github.com/flannel-io/flannel/pkg/backend"
	"github.com/flannel-io/flannel/pkg/backend/vxlan"
	"github.com/flannel-io/flannel/pkg/subnet"
	flannelkube "github.com/flannel-io/flannel/pkg/subnet/kube"
	"github.com/vishvananda/netlink"

	"leadline/lib/agent/agentapi"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/machine/host"
	"leadline/lib/machine/podnet"
)

// AnnotationPrefix begins the annotations in which flannel keeps a node's lease.
const AnnotationPrefix = "flannel.alpha.coreos.com"

// Overlay is one node's end of the pod network.
type Overlay struct {
	Node  agentapi.NodePlan
	Paths layout.Paths
	// Subnet is the node's share of the pod range, which Start fills in.
	Subnet netip.Prefix
}

// Start brings up the overlay, which then follows the other nodes until ctx
// ends. The device and its routes stay after that, so pods notice no restart.
// It awaits the subnet only once flannel has spent its second on reading the Nodes.
func (o *Overlay) Start(ctx context.Context, awaitSubnet func(context.Context) netip.Prefix) error {
	device, mtu, err := o.underlay()
	if err != nil {
		return err
	}
	if err := (host.Machine{Root: o.Paths.Root}).CheckVXLANPort(o.Node.VXLANPort, podnet.Device); err != nil {
		return err
	}
	store, err := o.openStore(ctx, mtu)
	if err != nil {
		return fmt.Errorf("cannot start flannel: %w", err)
	}
	o.Subnet = awaitSubnet(ctx)
	// flannel's watch of the Node may hear of the subnet a moment after the caller's.
	var network backend.Network
	loop.NewBudget(time.Second).Until(ctx, func() bool {
		network, err = o.register(ctx, store, device)
		return err == nil
	})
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
func (o *Overlay) underlay() (*net.Interface, int, error) {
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

func (o *Overlay) openStore(ctx context.Context, mtu int) (subnet.Manager, error) {
	// flannel takes its settings only from a file and its node's name only from the environment.
	file := o.Paths.Config("flannel.json")
	data, err := json.Marshal(flannelConfig{o.Node.PodRange, flannelBackend{Type: "vxlan", Port: o.Node.VXLANPort, MTU: mtu}})
	if err := errors.Join(err, disk.Write(file, data, disk.Private), os.Setenv("NODE_NAME", o.Node.Name)); err != nil {
		return nil, err
	}
	return flannelkube.NewSubnetManager(ctx, "", o.Node.Kubeconfig, AnnotationPrefix, file, false)
}

func (o *Overlay) register(ctx context.Context, store subnet.Manager, device *net.Interface) (backend.Network, error) {
	config, err := store.GetNetworkConfig(ctx)
	if err != nil {
		return nil, err
	}
	addr := net.IP(o.Node.Overlay.AsSlice())
	tunnels, err := vxlan.New(store, &backend.ExternalInterface{Iface: device, IfaceName: device.Name, IfaceAddr: addr, ExtAddr: addr})
	if err != nil {
		return nil, err
	}
	return tunnels.RegisterNetwork(ctx, new(sync.WaitGroup), config)
}
