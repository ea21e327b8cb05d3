package juju

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
)

// Address is one of the machine's addresses in an endpoint's space.
type Address struct {
	Interface string
	Addr      netip.Addr
	// Floating is set on one that has no network of its own, and lies in that of another: a virtual address, which may move.
	Floating bool
}

// Addresses returns the IPv4 addresses that an endpoint is bound to, the one
// that Juju prefers first.
func (h *Hook) Addresses(ctx context.Context, endpoint string) ([]Address, error) {
	network, err := query[struct {
		Interfaces []struct {
			Name      string `json:"interface-name"`
			Addresses []struct {
				Value string `json:"value"`
				CIDR  string `json:"cidr"`
			} `json:"addresses"`
		} `json:"bind-addresses"`
		Ingress []string `json:"ingress-addresses"`
	}](ctx, h, "network-get", endpoint)
	if saidAny(err, "no network config found") {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var networks []netip.Prefix
	for _, device := range network.Interfaces {
		for _, bound := range device.Addresses {
			if prefix, err := netip.ParsePrefix(bound.CIDR); err == nil && !prefix.IsSingleIP() {
				networks = append(networks, prefix)
			}
		}
	}
	var addresses []Address
	for _, device := range network.Interfaces {
		for _, bound := range device.Addresses {
			addr, err := netip.ParseAddr(bound.Value)
			if err != nil || !addr.Is4() {
				continue
			}
			at := len(addresses)
			if len(network.Ingress) > 0 && bound.Value == network.Ingress[0] {
				at = 0
			}
			floating := bound.CIDR == bound.Value+"/32" && slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(addr) })
			addresses = slices.Insert(addresses, at, Address{Interface: device.Name, Addr: addr, Floating: floating})
		}
	}
	return addresses, nil
}

// PublicAddress returns the address or name by which the machine is known outside.
func (h *Hook) PublicAddress(ctx context.Context) (string, error) {
	return query[string](ctx, h, "unit-get", "public-address")
}

// PortRange is what `juju expose` opens, such as "6443/tcp" or "30000-32767/udp".
type PortRange string

// TCP returns the range that holds one TCP port.
func TCP(port uint16) PortRange { return Ports(port, port, "tcp") }

// Ports returns a range as Juju prints it.
func Ports(first, last uint16, protocol string) PortRange {
	if first == last {
		return PortRange(fmt.Sprintf("%d/%s", first, protocol))
	}
	return PortRange(fmt.Sprintf("%d-%d/%s", first, last, protocol))
}

// SetPorts makes these the unit's only open ports.
func (h *Hook) SetPorts(ctx context.Context, want ...PortRange) error {
	open, err := query[[]PortRange](ctx, h, "opened-ports")
	if err != nil {
		return err
	}
	// Closing comes first, because Juju refuses ranges that overlap.
	for _, change := range []struct {
		command     string
		these, keep []PortRange
	}{{"close-port", open, want}, {"open-port", want, open}} {
		for _, port := range change.these {
			if slices.Contains(change.keep, port) {
				continue
			}
			h.forget("opened-ports")
			if err := h.do(ctx, change.command, string(port)); err != nil {
				return err
			}
		}
	}
	return nil
}
