package flannel

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/repair"
	"leadline/lib/machine/podnet"
)

const (
	configFile = podnet.ConfigFolder + "/10-leadline.conflist"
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

func configuration(paths layout.Paths, podRange, subnet netip.Prefix, mtu int) ([]byte, error) {
	return json.MarshalIndent(configList{Version: "1.0.0", Name: "leadline", Plugins: []plugin{
		{
			Type: "bridge", Bridge: bridgeDevice, MTU: mtu, DefaultGateway: true, ForceAddress: true, Hairpin: true,
			IPAM: &ipam{Type: "host-local", Subnet: subnet, Routes: []route{{podRange}}, DataDir: paths.Host(leaseFolder)},
		},
		{Type: "portmap", Capabilities: map[string]bool{"portMappings": true}},
		{Type: podnet.GatePlugin},
	}}, "", "  ")
}

// Configure writes the CNI configuration for a node's subnet.
func Configure(paths layout.Paths, podRange, subnet netip.Prefix, mtu int) error {
	data, err := configuration(paths, podRange, subnet, mtu)
	if err != nil {
		return err
	}
	if err := placeGate(paths); err != nil {
		return err
	}
	return disk.Write(paths.Host(configFile), data, disk.Public)
}

const gateFile = podnet.PluginFolder + "/" + podnet.GatePlugin

func placeGate(paths layout.Paths) error {
	if disk.Placed(paths.Host(gateFile), paths.Agent()) {
		return nil
	}
	return disk.Place(paths.Host(gateFile), paths.Agent())
}

// inspectConfig goes by the file's content. An operator may give it a stricter mode.
func inspectConfig(c podnet.Config, subnet netip.Prefix, mtu int) *podnet.Damage {
	if !disk.Placed(c.Paths.Host(gateFile), c.Paths.Agent()) && disk.Exists(c.Paths.Agent()) {
		return &podnet.Damage{Kind: repair.File, Subject: gateFile, Text: gateFile + " was changed", Mend: func() error { return placeGate(c.Paths) }}
	}
	want, err := configuration(c.Paths, c.PodRange, subnet, mtu)
	have, unread := os.ReadFile(c.Paths.Host(configFile))
	if err != nil || bytes.Equal(have, want) {
		return nil
	}
	text := configFile + " was changed"
	if errors.Is(unread, os.ErrNotExist) {
		text = configFile + " was deleted"
	}
	return &podnet.Damage{Kind: repair.File, Subject: configFile, Text: text, Mend: func() error { return Configure(c.Paths, c.PodRange, subnet, mtu) }}
}

// Configured implements podnet.Network.
func (Network) Configured(paths layout.Paths) bool { return disk.Exists(paths.Host(configFile)) }

// Remove implements podnet.Network.
func (n Network) Remove(paths layout.Paths) error {
	if !n.Configured(paths) {
		return nil // Devices of these names are then another installation's.
	}
	var err error
	for _, name := range []string{tunnelDevice, bridgeDevice} {
		if link, missing := netlink.LinkByName(name); missing == nil {
			err = errors.Join(err, netlink.LinkDel(link))
		}
	}
	return errors.Join(err, os.RemoveAll(paths.Host(leaseFolder)), disk.Remove(paths.Host(configFile)), disk.Remove(paths.Host(gateFile)))
}
