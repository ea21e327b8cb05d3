package bridge

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/netip"
	"os"
	"reflect"
	"slices"

	"github.com/containernetworking/cni/libcni"

	"leadline/lib/base/disk"
	"leadline/lib/base/family"
	"leadline/lib/base/layout"
	"leadline/lib/base/repair"
	"leadline/lib/machine/podnet"
)

const (
	configFile = podnet.ConfigFolder + "/10-leadline.conflist"
	gateFile   = podnet.PluginFolder + "/" + podnet.GatePlugin
	// leaseFolder is emptied by a reboot, as the pods' namespaces are.
	leaseFolder = "/run/leadline/cni-leases"
)

type configList struct {
	Version string            `json:"cniVersion"`
	Name    string            `json:"name"`
	Plugins []json.RawMessage `json:"plugins"`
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
	Type string `json:"type"`
	// A pod gets an address from Subnet, and one from each list of Ranges.
	Subnet  netip.Prefix     `json:"subnet"`
	Ranges  [][]addressRange `json:"ranges,omitempty"`
	Routes  []route          `json:"routes"`
	DataDir string           `json:"dataDir"`
}

type addressRange struct {
	Subnet netip.Prefix `json:"subnet"`
}

type route struct {
	Destination netip.Prefix `json:"dst"`
}

func ownTypes() []string { return []string{"bridge", "portmap", podnet.GatePlugin} }

func ownPlugins(c podnet.Config, own podnet.Subnets, mtu int) []plugin {
	bridge := plugin{
		Type: "bridge", Bridge: device, MTU: mtu, DefaultGateway: true, ForceAddress: true, Hairpin: true,
		IPAM: &ipam{Type: "host-local", Subnet: own[family.IPv4], Routes: []route{{c.PodRange}}, DataDir: c.Paths.Host(leaseFolder)},
	}
	if six := own[family.IPv6]; six.IsValid() {
		bridge.IPAM.Ranges, bridge.IPAM.Routes = [][]addressRange{{{six}}}, append(bridge.IPAM.Routes, route{c.PodRange6})
		// It is how a pod that is wired anew asks for its second address.
		bridge.Capabilities = map[string]bool{"ips": true}
	}
	return []plugin{bridge, {Type: "portmap", Capabilities: map[string]bool{"portMappings": true}}, {Type: podnet.GatePlugin}}
}

func typeOf(text json.RawMessage) string {
	var p struct{ Type string }
	_ = json.Unmarshal(text, &p) // What is malformed has no type, and so no program.
	return p.Type
}

// configuration returns what the file is to hold. A plugin that someone has chained to ours, as a service mesh does, keeps its place for as long as its program is there.
func configuration(c podnet.Config, own podnet.Subnets, mtu int, have []byte) ([]byte, error) {
	var old configList
	if json.Unmarshal(have, &old) != nil || !slices.ContainsFunc(old.Plugins, func(text json.RawMessage) bool { return typeOf(text) == "bridge" }) {
		old.Plugins = nil // It is another network's, under our name.
	}
	list, due := configList{Version: "1.0.0", Name: "leadline"}, ownPlugins(c, own, mtu)
	place := func(count int) (err error) {
		for _, p := range due[:count] {
			text, failed := json.Marshal(p)
			list.Plugins, err = append(list.Plugins, text), errors.Join(err, failed)
		}
		due = due[count:]
		return err
	}
	var err error
	for _, text := range old.Plugins {
		if kind := typeOf(text); slices.Contains(ownTypes(), kind) {
			err = errors.Join(err, place(slices.IndexFunc(due, func(p plugin) bool { return p.Type == kind })+1))
		} else if podnet.HasPlugin(c.Paths, kind) {
			list.Plugins = append(list.Plugins, text)
		}
	}
	if err := errors.Join(err, place(len(due))); err != nil {
		return nil, err
	}
	return json.MarshalIndent(list, "", "  ")
}

// sameJSON ignores the layout, since an installer that adds its plugin writes the file in its own.
func sameJSON(a, b []byte) bool {
	var first, second any
	return bytes.Equal(a, b) || json.Unmarshal(a, &first) == nil && json.Unmarshal(b, &second) == nil && reflect.DeepEqual(first, second)
}

// Configure implements podnet.Bridge.
func (Bridge) Configure(c podnet.Config, own podnet.Subnets, mtu int) error {
	have, _ := os.ReadFile(c.Paths.Host(configFile)) // One that cannot be read is written anew.
	want, err := configuration(c, own, mtu, have)
	if err := errors.Join(err, placeGate(c.Paths), podnet.SetMTU(device, mtu)); err != nil || sameJSON(have, want) {
		return err
	}
	return disk.Write(c.Paths.Host(configFile), want, disk.Public)
}

// gatePlaced holds while the agent's own program is missing: a hook puts that back.
func gatePlaced(paths layout.Paths) bool {
	return disk.Placed(paths.Host(gateFile), paths.Agent()) || !disk.Exists(paths.Agent())
}

func placeGate(paths layout.Paths) error {
	if gatePlaced(paths) {
		return nil
	}
	return disk.PlaceCopy(paths.Host(gateFile), paths.Agent()) // An agent whose program has changed may be restarted.
}

// inspectConfig goes by the file's content. An operator may give it a stricter mode.
func inspectConfig(c podnet.Config, own podnet.Subnets, mtu int) *podnet.Damage {
	have, unread := os.ReadFile(c.Paths.Host(configFile))
	file := configFile
	if want, err := configuration(c, own, mtu, have); err != nil || sameJSON(have, want) {
		if file = gateFile; gatePlaced(c.Paths) {
			return nil
		}
		_, unread = os.Stat(c.Paths.Host(gateFile))
	}
	text := file + " was changed"
	if errors.Is(unread, os.ErrNotExist) {
		text = file + " was deleted"
	}
	return &podnet.Damage{Kind: repair.File, Subject: file, Text: text, Mend: func() error { return Bridge{}.Configure(c, own, mtu) }}
}

// Plain implements podnet.Wiring.
func (Bridge) Plain(paths layout.Paths) (*libcni.NetworkConfigList, error) {
	network, err := libcni.NetworkConfFromFile(paths.Host(configFile))
	if err == nil {
		network.Plugins = slices.DeleteFunc(network.Plugins, func(p *libcni.PluginConfig) bool { return !slices.Contains(ownTypes(), p.Network.Type) })
	}
	return network, err
}

// Configured implements podnet.Bridge.
func (Bridge) Configured(paths layout.Paths) bool { return disk.Exists(paths.Host(configFile)) }

// Remove implements podnet.Bridge.
func (Bridge) Remove(paths layout.Paths) error {
	return errors.Join(podnet.RemoveDevices(device), os.RemoveAll(paths.Host(leaseFolder)), disk.Remove(paths.Host(gateFile)), disk.Remove(paths.Host(configFile)))
}
