// Package flannel is the built-in pod network: flannel's VXLAN back end,
// with the Kubernetes API as its store, and the CNI configuration that uses it.
package flannel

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

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
	"leadline/lib/machine/host"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
)

const (
	tunnelDevice = "flannel.1"
	bridgeDevice = "cni0"
	vni          = 1
	// overhead is what VXLAN adds to each packet.
	overhead = 50
	// annotationPrefix begins the annotations in which flannel keeps a node's lease.
	annotationPrefix = "flannel.alpha.coreos.com"
)

// Network implements podnet.Network.
type Network struct{}

// Lease implements podnet.Network.
func (Network) Lease(annotations map[string]string) podnet.Lease {
	get := func(name string) string { return annotations[annotationPrefix+"/"+name] }
	lease := podnet.Lease{Overridden: get("public-ip-overwrite") != ""}
	lease.Addr, _ = netip.ParseAddr(get("public-ip"))
	var data struct {
		VNI     int
		VtepMAC string
	}
	if json.Unmarshal([]byte(get("backend-data")), &data) == nil && data.VNI == vni && get("backend-type") == "vxlan" && get("kube-subnet-manager") == "true" {
		if mac, err := net.ParseMAC(data.VtepMAC); err == nil {
			lease.MAC = mac.String()
		}
	}
	return lease
}

// Traffic implements podnet.Network.
func (Network) Traffic(port uint16) podnet.Traffic {
	return podnet.Traffic{Port: probe.UDP(port), Overhead: overhead}
}

// CheckPort implements podnet.Network.
func (Network) CheckPort(paths layout.Paths, port uint16) error {
	return host.Machine{Root: paths.Root}.CheckVXLANPort(port, tunnelDevice)
}

// Devices implements podnet.Network.
func (Network) Devices() (tunnel, bridge string) { return tunnelDevice, bridgeDevice }

// Start implements podnet.Network. It awaits the subnet only once flannel has spent its second on reading the Nodes.
func (n Network) Start(ctx context.Context, c podnet.Config, awaitSubnet func(context.Context) netip.Prefix) (netip.Prefix, error) {
	device, mtu, err := underlay(c)
	if err == nil {
		err = n.CheckPort(c.Paths, c.Port)
	}
	if err != nil {
		return netip.Prefix{}, err
	}
	store, err := openStore(ctx, c, mtu)
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("cannot start flannel: %w", err)
	}
	own := awaitSubnet(ctx)
	// flannel's watch of the Node may hear of the subnet a moment after the caller's.
	var network backend.Network
	loop.NewBudget(time.Second).Until(ctx, func() bool {
		network, err = register(ctx, store, device, c.Addr.AsSlice())
		return err == nil
	})
	if err != nil {
		return own, fmt.Errorf("cannot start flannel: %w", err)
	}
	go network.Run(ctx)

	// flannel and the bridge plugin set the MTU only on a device that they create.
	for _, name := range []string{tunnelDevice, bridgeDevice} {
		if link, err := netlink.LinkByName(name); err == nil && link.Attrs().MTU != network.MTU() {
			if err := netlink.LinkSetMTU(link, network.MTU()); err != nil {
				return own, fmt.Errorf("cannot set the MTU of %s: %w", name, err)
			}
		}
	}
	return own, Configure(c.Paths, c.PodRange, own, network.MTU())
}

// underlay returns the interface that carries the tunnels, and the largest packet to send on it.
func underlay(c podnet.Config) (*net.Interface, int, error) {
	device, err := host.InterfaceOf(c.Addr)
	if err != nil {
		return nil, 0, err
	}
	if c.MTU > 0 {
		return device, min(device.MTU, c.MTU), nil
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

func openStore(ctx context.Context, c podnet.Config, mtu int) (subnet.Manager, error) {
	// flannel takes its settings only from a file and its node's name only from the environment.
	file := c.Paths.Config("flannel.json")
	data, err := json.Marshal(flannelConfig{c.PodRange, flannelBackend{Type: "vxlan", Port: c.Port, MTU: mtu}})
	if err := errors.Join(err, disk.Write(file, data, disk.Private), os.Setenv("NODE_NAME", c.Node)); err != nil {
		return nil, err
	}
	return flannelkube.NewSubnetManager(ctx, "", c.Kubeconfig, annotationPrefix, file, false)
}

func register(ctx context.Context, store subnet.Manager, device *net.Interface, addr net.IP) (_ backend.Network, err error) {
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
	tunnels, err := vxlan.New(store, &backend.ExternalInterface{Iface: device, IfaceName: device.Name, IfaceAddr: addr, ExtAddr: addr})
	if err != nil {
		return nil, err
	}
	return tunnels.RegisterNetwork(ctx, new(sync.WaitGroup), config)
}
