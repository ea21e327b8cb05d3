// Package podnet is the CNI side of a node: its configuration, its devices, and
// a throw-away network namespace with which to try them.
package podnet

import (
	"encoding/json"
	"errors"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
)

const (
	// Device is the overlay's VXLAN device.
	Device = "flannel.1"
	// Bridge joins a node's pods.
	Bridge = "cni0"
	// Overhead is what VXLAN adds to each packet.
	Overhead = 50

	// ConfigFolder is the stock place, where other CNI software looks.
	ConfigFolder = "/etc/cni/net.d"
	// PluginFolder is the stock place too.
	PluginFolder = "/opt/cni/bin"

	configFile = ConfigFolder + "/10-leadline.conflist"
	// leaseFolder is emptied by a reboot, as the pods' namespaces are.
	leaseFolder = "/run/leadline/cni-leases"
)

type configList struct {
	Version string   `json:"cniVersion"`
	Name    string   `json:"name"`
	Plugins []plugin `json:"plugins"`
}

type plugin struct {
	Type           string          `json:"type"`
	Bridge         string          `json:"bridge,omitempty"`
	MTU            int             `json:"mtu,omitempty"`
	DefaultGateway bool            `json:"isDefaultGateway,omitempty"`
	ForceAddress   bool            `json:"forceAddress,omitempty"`
	Hairpin        bool            `json:"hairpinMode,omitempty"`
	IPAM           *ipam           `json:"ipam,omitempty"`
	Capabilities   map[string]bool `json:"capabilities,omitempty"`
}

type ipam struct {
	Type    string       `json:"type"`
	Subnet  netip.Prefix `json:"subnet"`
	Routes  []route      `json:"routes"`
	DataDir string       `json:"dataDir"`
}

type route struct {
	Destination netip.Prefix `json:"dst"`
}

// Configure writes the CNI configuration for a node's subnet.
func Configure(paths layout.Paths, podRange, subnet netip.Prefix, mtu int) error {
	data, err := json.MarshalIndent(configList{Version: "1.0.0", Name: "leadline", Plugins: []plugin{
		{
			Type: "bridge", Bridge: Bridge, MTU: mtu, DefaultGateway: true, ForceAddress: true, Hairpin: true,
			IPAM: &ipam{Type: "host-local", Subnet: subnet, Routes: []route{{podRange}}, DataDir: paths.Host(leaseFolder)},
		},
		{Type: "portmap", Capabilities: map[string]bool{"portMappings": true}},
	}}, "", "  ")
	if err != nil {
		return err
	}
	return disk.Write(paths.Host(configFile), data, disk.Public)
}

// Configured reports whether Configure has run, as it does when the overlay first comes up.
func Configured(paths layout.Paths) bool { return disk.Exists(paths.Host(configFile)) }

// Remove takes the pod network from the machine.
func Remove(paths layout.Paths) error {
	if !Configured(paths) {
		return nil // Devices of these names are then another installation's.
	}
	var err error
	for _, name := range []string{Device, Bridge} {
		if link, missing := netlink.LinkByName(name); missing == nil {
			err = errors.Join(err, netlink.LinkDel(link))
		}
	}
	return errors.Join(err, os.RemoveAll(paths.Host(leaseFolder)), disk.Remove(paths.Host(configFile)))
}
