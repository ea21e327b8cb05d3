package flannel

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/containernetworking/cni/libcni"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/machine/podnet"
)

// addressFolder is where the plugin host-local keeps a file for each address that is taken.
const addressFolder = leaseFolder + "/leadline"

// ConfigFile implements podnet.Wiring.
func (Network) ConfigFile(paths layout.Paths) string { return paths.Host(configFile) }

// InspectPod implements podnet.Wiring.
func (Network) InspectPod(pod podnet.Pod) (podnet.Link, error) {
	inside, err := podnet.Within(pod.NetNS, func() (*netlink.Handle, error) { return netlink.NewHandle(unix.NETLINK_ROUTE) })
	if err != nil {
		return podnet.Link{}, err
	}
	defer inside.Close()
	devices, devicesErr := inside.LinkList()
	addrs, addrsErr := inside.AddrList(nil, netlink.FAMILY_V4)
	routes, routesErr := inside.RouteList(nil, netlink.FAMILY_V4)
	if err := errors.Join(devicesErr, addrsErr, routesErr); err != nil {
		return podnet.Link{}, err
	}
	var link podnet.Link
	var own *netlink.LinkAttrs
	for _, device := range devices {
		if attrs := device.Attrs(); attrs.Name == podnet.PodDevice && device.Type() == "veth" {
			own = attrs
		} else if attrs.Flags&net.FlagUp != 0 && attrs.Flags&net.FlagLoopback == 0 {
			link.Extended = true
		}
	}
	switch {
	case own == nil && link.Extended:
		return link, nil // It goes by another name.
	case own == nil:
		link.Outside = "its link was gone"
		return link, nil
	case own.Flags&net.FlagUp == 0:
		link.Inside = "its link was down"
	case !slices.ContainsFunc(addrs, func(a netlink.Addr) bool { return a.IP.Equal(pod.Addr.AsSlice()) }):
		link.Inside = "it had lost its address"
	case !slices.ContainsFunc(routes, func(r netlink.Route) bool { return r.Dst == nil || r.Dst.IP.IsUnspecified() }):
		link.Inside = "it had no default route"
	}
	link.Outside = inspectPort(own, pod.Addr)
	return link, nil
}

// inspectPort looks at the machine's end of a pod's link.
func inspectPort(pod *netlink.LinkAttrs, addr netip.Addr) string {
	bridge, err := netlink.LinkByName(bridgeDevice)
	if err != nil {
		return bridgeDevice + " was gone"
	}
	switch port, err := netlink.LinkByIndex(pod.ParentIndex); {
	case err != nil, port.Attrs().MasterIndex != bridge.Attrs().Index:
		return "its link had left " + bridgeDevice
	case port.Attrs().Flags&net.FlagUp == 0:
		return "its link was down"
	case port.Attrs().MTU < pod.MTU:
		return "its link had too small an MTU"
	}
	if slices.ContainsFunc(pinnedNeighbours(addr), func(n netlink.Neigh) bool { return !bytes.Equal(n.HardwareAddr, pod.HardwareAddr) }) {
		return "the machine had a wrong neighbour entry for it"
	}
	return ""
}

// pinnedNeighbours returns the bridge's entries for an address that the kernel would never correct.
func pinnedNeighbours(addr netip.Addr) []netlink.Neigh {
	bridge, err := netlink.LinkByName(bridgeDevice)
	if err != nil {
		return nil
	}
	all, _ := netlink.NeighList(bridge.Attrs().Index, netlink.FAMILY_V4)
	return slices.DeleteFunc(all, func(n netlink.Neigh) bool { return n.State&netlink.NUD_PERMANENT == 0 || !n.IP.Equal(addr.AsSlice()) })
}

// Rewire implements podnet.Wiring. It uses the configuration in effect if that is a copy of ours with more plugins.
func (n Network) Rewire(ctx context.Context, paths layout.Paths, pod podnet.Pod) error {
	network, err := libcni.NetworkConfFromFile(n.ConfigFile(paths))
	if err != nil {
		return err
	}
	if inEffect, err := podnet.InEffect(paths); err == nil && inEffect.Name == network.Name {
		network = inEffect
	}
	for _, entry := range pinnedNeighbours(pod.Addr) {
		err = errors.Join(err, netlink.NeighDel(&entry))
	}
	if err := errors.Join(err, n.Release(paths, pod.Addr)); err != nil {
		return err
	}
	return podnet.Reattach(ctx, paths, network, pod)
}

// Addresses implements podnet.Wiring.
func (Network) Addresses(paths layout.Paths) (map[netip.Addr]string, error) {
	files, err := os.ReadDir(paths.Host(addressFolder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	taken := map[netip.Addr]string{}
	for _, file := range files {
		if addr, err := netip.ParseAddr(file.Name()); err == nil {
			taken[addr] = holder(paths, addr)
		}
	}
	return taken, err
}

// holder returns the ID of the pod that has an address, which is the first line of its file.
func holder(paths layout.Paths, addr netip.Addr) string {
	text, _ := os.ReadFile(paths.Host(addressFolder, addr.String()))
	id, _, _ := strings.Cut(string(text), "\n")
	return strings.TrimSpace(id)
}

// Reserve implements podnet.Wiring.
func (Network) Reserve(paths layout.Paths, pod podnet.Pod) error {
	return disk.Write(paths.Host(addressFolder, pod.Addr.String()), []byte(pod.ID+"\r\n"+podnet.PodDevice), disk.Private)
}

// Release implements podnet.Wiring.
func (Network) Release(paths layout.Paths, addr netip.Addr) error {
	return disk.Remove(paths.Host(addressFolder, addr.String()))
}
