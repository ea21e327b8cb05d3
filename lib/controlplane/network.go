package controlplane

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"leadline/lib/base/family"
	"leadline/lib/base/options"
	"leadline/lib/charm/unit"
	"leadline/lib/interfaces/control"
	"leadline/lib/kube"
	"leadline/lib/machine/podnet"
	"leadline/lib/machine/probe"
)

// Network is what the options say of the pods' network.
type Network struct {
	// Tunnel is the kind that the built-in network is to use.
	Tunnel                   podnet.Kind
	VXLANPort, WireGuardPort uint16
	MTU                      int
	// CNIPorts are what the operator's own CNI needs between nodes.
	CNIPorts               []probe.Port
	NoProxy, NetworkPolicy bool

	cniHasPolicy bool
}

// Two values of the option cni. The others are presets.
const builtInCNI, customCNI = "built-in", "custom"

// cniPresets returns what each needs with its default settings, by its own manual. Each enforces NetworkPolicy itself.
func cniPresets() map[string][]probe.Port {
	const bgp, calicoVXLAN, ciliumVXLAN, ciliumHealth = 179, 4789, 8472, 4240
	return map[string][]probe.Port{
		"calico":       {probe.TCP(bgp), probe.IPIP()},
		"calico-vxlan": {probe.UDP(calicoVXLAN)},
		"cilium":       {probe.UDP(ciliumVXLAN), probe.TCP(ciliumHealth)},
	}
}

// cniKind is as much of the option cni as is fixed for a cluster's life.
func cniKind(id control.Identity) string {
	if id.OwnCNI {
		return "your own CNI"
	}
	return builtInCNI
}

func (o Options) parseNetwork(p *unit.Parser, id control.Identity) (n Network, ownCNI bool) {
	const lastPort, usualWireGuardPort = 65535, 51820
	n = Network{
		Tunnel: podnet.VXLAN, NetworkPolicy: o.NetworkPolicy, NoProxy: o.Proxy != nil && !*o.Proxy,
		VXLANPort:     uint16(p.Between("vxlan-port", o.VXLANPort, 1, lastPort)),
		WireGuardPort: uint16(p.Between("wireguard-port", cmp.Or(o.WireGuardPort, usualWireGuardPort), 1, lastPort)),
		CNIPorts:      unit.Option(p, "cni-ports", o.CNIPorts, parseCNIPorts),
	}
	if o.MTU != 0 {
		// IPv6 needs packets of 1280 bytes, inside the tunnel too.
		const leastMTU, leastDualStackMTU, mostMTU = 1280, 1350, 65535
		n.MTU = p.Between("mtu", o.MTU, family.Pick(family.Of(id.PodRange6.Addr()), leastMTU, leastDualStackMTU), mostMTU)
	}
	name := cmp.Or(strings.ToLower(options.Trim(o.CNI)), builtInCNI)
	preset, isPreset := cniPresets()[name]
	if n.cniHasPolicy, ownCNI = isPreset, name != builtInCNI; len(n.CNIPorts) == 0 {
		n.CNIPorts = preset
	}
	if o.WireGuard {
		n.Tunnel = podnet.WireGuard
	}
	switch {
	case ownCNI && !isPreset && name != customCNI:
		names := slices.Concat([]string{builtInCNI}, slices.Sorted(maps.Keys(cniPresets())))
		p.Check("cni", fmt.Errorf("%.20q is not %s or %s", o.CNI, strings.Join(names, ", "), customCNI))
	case ownCNI && o.WireGuard:
		p.Check("enable-wireguard", errors.New("it is for the built-in network; use your CNI's own encryption"))
	case !ownCNI && len(n.CNIPorts) > 0:
		p.Check("cni-ports", errors.New("it is for your own CNI; set option cni too"))
	case !ownCNI && n.NoProxy:
		p.Check("enable-kube-proxy", errors.New("the built-in network needs kube-proxy"))
	case o.WireGuard && n.WireGuardPort == n.VXLANPort:
		p.Check("wireguard-port", fmt.Errorf("%d is vxlan-port too", n.VXLANPort))
	}
	return n, ownCNI
}

func parseCNIPorts(text string) (ports []probe.Port, err error) {
	// Each has its own probes, every few seconds.
	const most = 8
	items, err := options.List(text)
	if len(items) > most {
		return nil, fmt.Errorf("it has %d entries, and %d is the most", len(items), most)
	}
	for _, item := range items {
		port, err := probe.ParsePort(item)
		if err != nil {
			return nil, err
		}
		// kubelet's is proven anyway.
		if !slices.Contains(ports, port) && port != probe.TCP(kube.KubeletPort) {
			ports = append(ports, port)
		}
	}
	return ports, err
}

// checkIPv6 vets the second ranges of a dual-stack cluster.
func checkIPv6(p *unit.Parser, id control.Identity) {
	// The first is Kubernetes' own limit before 1.33.
	const leastServiceBits, mostServiceBits = 108, 124
	pods, services := id.PodRange6, id.ServiceRange6
	switch mostPodBits := 128 - (32 - id.PodRange.Bits()); {
	case !pods.IsValid() && !services.IsValid():
	case !pods.IsValid():
		p.Check("pod-cidr", errors.New("service-cidr has an IPv6 range, so add one here, such as fd00:10:244::/56"))
	case !services.IsValid():
		p.Check("service-cidr", errors.New("pod-cidr has an IPv6 range, so add one here, such as fd00:10:96::/112"))
	case !pods.Addr().IsGlobalUnicast() || pods.Bits() > mostPodBits:
		p.Check("pod-cidr", fmt.Errorf("%s is not a unicast range of /%d or larger", pods, mostPodBits))
	case !services.Addr().IsGlobalUnicast() || services.Bits() < leastServiceBits || services.Bits() > mostServiceBits:
		p.Check("service-cidr", fmt.Errorf("%s is not a unicast range from /%d to /%d", services, leastServiceBits, mostServiceBits))
	case pods.Overlaps(services):
		p.Check("pod-cidr", fmt.Errorf("%s overlaps service-cidr %s: choose another range", pods, services))
	}
}
