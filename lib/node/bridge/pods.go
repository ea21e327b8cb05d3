package bridge

import (
	"bytes"
	"cmp"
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
	"leadline/lib/base/family"
	"leadline/lib/base/layout"
	"leadline/lib/machine/podnet"
)

// addressFolder is where the plugin host-local keeps a file for each address that is taken.
const addressFolder = leaseFolder + "/leadline"

// ConfigFile implements podnet.Wiring.
func (Bridge) ConfigFile(paths layout.Paths) string { return paths.Host(configFile) }

// InspectPod implements podnet.Wiring.
func (Bridge) InspectPod(pod podnet.Pod) (podnet.Link, error) {
	inside, err := podnet.Within(pod.NetNS, func() (*netlink.Handle, error) { return netlink.NewHandle(unix.NETLINK_ROUTE) })
	if err != nil {
		return podnet.Link{}, err
	}
	defer inside.Close()
	devices, devicesErr := inside.LinkList()
	addrs, addrsErr := inside.AddrList(nil, netlink.FAMILY_ALL)
	routes, routesErr := inside.RouteList(nil, netlink.FAMILY_ALL)
	if err := errors.Join(devicesErr, addrsErr, routesErr); err != nil {
		return podnet.Link{}, err
	}
	var link podnet.Link
	var own *netlink.LinkAttrs
	for _, one := range devices {
		if attrs := one.Attrs(); attrs.Name == podnet.PodDevice && one.Type() == "veth" {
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
	}
	for _, addr := range pod.Addrs() {
		link.Inside = cmp.Or(link.Inside, inspectAddress(addr, addrs, routes))
		link.Outside = cmp.Or(link.Outside, inspectPort(own, addr))
	}
	return link, nil
}

// inspectAddress looks at one family inside a pod.
func inspectAddress(addr netip.Addr, addrs []netlink.Addr, routes []netlink.Route) string {
	f := family.Of(addr)
	named := family.Pick(f, "", "IPv6 ")
	switch {
	case !slices.ContainsFunc(addrs, func(a netlink.Addr) bool { return family.Addr(a.IP) == addr }):
		return "it had lost its " + named + "address"
	case !slices.ContainsFunc(routes, func(r netlink.Route) bool { return r.Family == f.AF() && (r.Dst == nil || r.Dst.IP.IsUnspecified()) }):
		return "it had no " + named + "default route"
	}
	return ""
}

// inspectPort looks at the machine's end of a pod's link.
func inspectPort(pod *netlink.LinkAttrs, addr netip.Addr) string {
	bridge, err := netlink.LinkByName(device)
	if err != nil {
		return device + " was gone"
	}
	switch port, err := netlink.LinkByIndex(pod.ParentIndex); {
	case err != nil, port.Attrs().MasterIndex != bridge.Attrs().Index:
		return "its link had left " + device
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
	bridge, err := netlink.LinkByName(device)
	if err != nil {
		return nil
	}
	all, _ := netlink.NeighList(bridge.Attrs().Index, family.Of(addr).AF())
	return slices.DeleteFunc(all, func(n netlink.Neigh) bool { return n.State&netlink.NUD_PERMANENT == 0 || !n.IP.Equal(addr.AsSlice()) })
}

// Rewire implements podnet.Wiring. It uses the configuration in effect if that is a copy of ours with more plugins.
func (b Bridge) Rewire(ctx context.Context, paths layout.Paths, pod podnet.Pod) error {
	network, err := libcni.NetworkConfFromFile(b.ConfigFile(paths))
	if err != nil {
		return err
	}
	if inEffect, err := podnet.InEffect(paths); err == nil && inEffect.Name == network.Name {
		network = inEffect
	}
	for _, addr := range pod.Addrs() {
		for _, entry := range pinnedNeighbours(addr) {
			err = errors.Join(err, netlink.NeighDel(&entry))
		}
		err = errors.Join(err, b.Release(paths, addr))
	}
	if err != nil {
		return err
	}
	return podnet.Reattach(ctx, paths, network, pod)
}

// Addresses implements podnet.Wiring.
func (Bridge) Addresses(paths layout.Paths) (map[netip.Addr]string, error) {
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
func (Bridge) Reserve(paths layout.Paths, addr netip.Addr, id string) error {
	return disk.Write(paths.Host(addressFolder, addr.String()), []byte(id+"\r\n"+podnet.PodDevice), disk.Private)
}

// Release implements podnet.Wiring.
func (Bridge) Release(paths layout.Paths, addr netip.Addr) error {
	return disk.Remove(paths.Host(addressFolder, addr.String()))
}
